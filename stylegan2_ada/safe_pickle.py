"""Read NVIDIA's pickles as plain data.

Such a file carries the source of each layer, and NVIDIA's loader executes it. Here every
global that the file may name is replaced by a stand-in that only builds data; no module is
imported on the file's behalf, and any other global is refused.
"""

import io
import pickle
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stylegan2_ada.errors import CheckpointError


@dataclass(slots=True)
class Layer:
    """What a pickled module knew about itself: its class's name and its `__dict__`."""

    class_name: str
    state: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        for group in ("_modules", "_parameters", "_buffers"):
            if name in self.state.get(group, ()):
                return self.state[group][name]
        return self.state[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


class _Dict(dict[Any, Any]):
    """EasyDict and OrderedDict."""

    def __setstate__(self, state: object) -> None:
        pass


class _Inert:
    """A NumPy dtype or array: keeps its arguments, does nothing."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        pass


def _layer(meta: dict[str, Any]) -> Layer:
    return Layer(str(meta["class_name"]), dict(meta["state"]))


def _scalar(dtype: _Inert, content: bytes) -> object:
    code = dtype.arguments[0]
    if isinstance(code, str) and re.fullmatch(r"[biuf][1248]", code):
        return np.frombuffer(content, dtype=f"<{code}").item()
    return None


def _storage(content: bytes) -> Tensor:
    """torch's own version of this function unpickles `content` without restriction."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            storage = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise _RefusedError("something other than numbers inside a tensor") from error
        if not isinstance(storage, torch.storage.TypedStorage):
            raise _RefusedError("something other than numbers inside a tensor")
        return torch.empty(0, dtype=storage.dtype).set_(storage.untyped())


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_: object) -> Tensor:
    view = Tensor.as_strided(storage, size, stride, offset)
    if view.numel() > storage.numel():
        raise ValueError("a tensor is larger than its data")
    return view


def _parameter(tensor: Tensor, *_: object) -> Tensor:
    return tensor


_STAND_INS: dict[str, Any] = {
    "builtins.set": set,
    "collections.OrderedDict": _Dict,
    "dnnlib.util.EasyDict": _Dict,
    "numpy.dtype": _Inert,
    "numpy.ndarray": _Inert,
    "numpy.core.multiarray._reconstruct": _Inert,
    "numpy._core.multiarray._reconstruct": _Inert,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.storage._load_from_bytes": _storage,
    "torch_utils.persistence._reconstruct_persistent_obj": _layer,
}


class _RefusedError(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}")
        if stand_in is None:
            raise _RefusedError(f"{module}.{name}"[:200])
        # A fresh copy each time, since a pickle can set attributes on whatever it is handed.
        if isinstance(stand_in, type):
            return type(name, (stand_in,), {})
        return lambda *arguments: stand_in(*arguments)


def read_pickle(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return _Unpickler(file).load()
    except _RefusedError as refused:
        if str(refused) == "dnnlib.tflib.network.Network":
            raise CheckpointError(
                f"{path} is a TensorFlow-era StyleGAN pickle. Convert it with legacy.py from "
                "NVIDIA's stylegan2-ada-pytorch, and use the result."
            ) from None
        raise CheckpointError(
            f"{path} asks for {str(refused)!r}, which is not on the list of what a StyleGAN2 "
            "checkpoint may hold. None of its code was run. Use a .pkl as NVIDIA's training "
            "code writes it."
        ) from None
    except Exception as error:  # damaged pickles fail with almost any type
        raise CheckpointError(
            f"{path} is truncated, damaged or not a StyleGAN2 pickle "
            f"({str(error)[:200] or type(error).__name__}). Copy or download it again."
        ) from error
