"""Choose the device that models run on, and get repeatable results from it."""

from collections.abc import Callable
from typing import TypeVar

import torch

from cuda_ops._dispatch import describe
from cuda_ops._toolchains import KernelError
from gen_testing.errors import InputError
from gen_testing.utils.precision import full_precision
from gen_testing.utils.threads import even_slices, parallel_map

_T = TypeVar("_T")


def choose_device(name: str | None) -> torch.device:
    """Return the named device, or else a CUDA GPU if there is one, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name.lower() not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name.lower())


def describe_kernels(device: torch.device) -> str:
    """Describe whether the device uses the compiled kernels, building them if necessary."""
    try:
        return describe(device)
    except KernelError as error:
        raise InputError(str(error)) from error


def map_slices(
    function: Callable[[slice], _T], count: int, max_size: int, device: torch.device
) -> list[_T]:
    """Apply `function` to slices of a batch, with the same result for any number of threads."""
    with full_precision():
        if device.type == "cpu":
            return parallel_map(function, even_slices(count, max_size))
        return [function(slice(count))]
