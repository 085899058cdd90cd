"""Writes our networks in the layout of NVIDIA's pickles, to try shapes that no sample has."""

import pickle
import sys
import types
from collections import OrderedDict
from unittest import mock

import numpy as np


def _reconstruct_persistent_obj(meta):
    raise AssertionError("the loader must not call what the file names")


_reconstruct_persistent_obj.__module__ = "torch_utils.persistence"


class Persistent:
    def __init__(self, state):
        self.state = state

    def __reduce__(self):
        meta = {"class_name": "Layer", "module_src": "raise SystemExit", "state": self.state}
        return _reconstruct_persistent_obj, (meta,)


def persistent(generator):
    def convert(module, name):
        state = {key: value for key, value in vars(module).items() if type(value) in (int, bool)}
        state["_parameters"] = OrderedDict(module.named_parameters(recurse=False))
        state["_buffers"] = OrderedDict(module.named_buffers(recurse=False))
        state["_modules"] = OrderedDict((n, convert(m, n)) for n, m in module.named_children())
        for ours, theirs in (("clamp", "conv_clamp"), ("act", "activation")):
            if hasattr(module, ours):
                state[theirs] = getattr(module, ours)
        if hasattr(module, "rate"):
            state["bias_gain"] = np.float64(module.rate)
        if name.startswith("b"):
            state |= {"resolution": int(name[1:]), "architecture": generator._spec.architecture}
        return Persistent(state)

    return convert(generator, "")


def dumps(content):
    persistence = types.ModuleType("torch_utils.persistence")
    persistence._reconstruct_persistent_obj = _reconstruct_persistent_obj
    modules = {"torch_utils": types.ModuleType("torch_utils"), persistence.__name__: persistence}
    with mock.patch.dict(sys.modules, modules):
        return pickle.dumps(content, protocol=4)


def write(path, generator):
    path.write_bytes(dumps({"G": None, "G_ema": persistent(generator), "augment_pipe": None}))
    return path
