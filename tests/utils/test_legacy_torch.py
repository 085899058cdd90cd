"""Files that torch.save wrote before PyTorch 1.6."""

import argparse
import collections
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from gen_testing.classifiers.state_dicts import read_state_dict
from gen_testing.errors import InputError


def save_old(content):
    torch.save(content, "old.pth", _use_new_zipfile_serialization=False)
    return Path("old.pth")


def test_a_training_checkpoint_gives_its_tensors():
    shared = torch.arange(12.0)
    weights = torch.nn.BatchNorm2d(3).state_dict() | {
        "transposed": shared.reshape(3, 4).T,
        "slice": shared[5:9],
        "parameter": torch.nn.Parameter(torch.tensor([0.5, 2])),
        "half": torch.tensor([1.5], dtype=torch.bfloat16),
        "mask": torch.tensor([True, False]),
        "empty": torch.empty(0),
    }
    others = {
        "args": argparse.Namespace(rate=torch.ones(1)),
        "best": np.float64(0.9),
        "history": collections.defaultdict(list, loss=[1.0]),
        "recent": collections.deque([1, 2]),
    }
    found = read_state_dict(save_old(others | {"state_dict": weights}))
    torch.testing.assert_close(found, dict(weights), rtol=0, atol=0)


def test_no_code_in_the_file_is_run():
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    assert read_state_dict(save_old({"w": torch.ones(1), "x": MakesAFolder()})).keys() == {"w"}
    assert not Path("made").exists()


def test_a_file_cut_anywhere_is_refused():
    file = save_old({"a": torch.ones(9), "b": torch.ones(3)})
    content = file.read_bytes()
    for size in range(0, len(content), 7):
        file.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"old\.pth is damaged"):
            read_state_dict(file)


def test_a_whole_model_is_refused():
    with pytest.raises(InputError, match=r"model\.state_dict"):
        read_state_dict(save_old(torch.nn.Linear(2, 2)))


def test_a_dict_that_contains_itself_is_read():
    content = {"w": torch.ones(1)}
    content["model"] = content
    assert read_state_dict(save_old(content)).keys() == {"w"}
