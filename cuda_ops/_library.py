"""Calling the kernels of a built library."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cuda_ops._toolchains import INSTRUCTION_SETS, KernelError

DTYPES = (torch.float32, torch.float16, torch.bfloat16)  # in the order of interface.h
MAX_CUDA_ELEMENTS = 2**31 - 1


def fields(integers: str, floats: str = "") -> list[tuple[str, Any]]:
    """For the `ctypes.Structure` of a kernel's arguments."""
    whole: list[tuple[str, Any]] = [(name, ctypes.c_int64) for name in integers.split()]
    return whole + [(name, ctypes.c_double) for name in floats.split()]


def dense(x: Tensor) -> Tensor:
    """x without gaps: contiguous or channels-last, whichever it is nearer to."""
    if x.ndim == 4 and x.stride(1) == 1 and x.shape[1] > 1:
        return x.contiguous(memory_format=torch.channels_last)
    return x.contiguous()


class _Place(ctypes.Structure):
    _fields_ = (("handle", ctypes.c_void_p), ("number", ctypes.c_int64))


class Library:
    def __init__(self, file: Path, target: str, device: torch.device) -> None:
        self.target, self.device = target, device
        self._library = ctypes.CDLL(str(file))

    @property
    def is_cuda(self) -> bool:
        return self.target not in INSTRUCTION_SETS

    @property
    def lanes(self) -> int:
        return INSTRUCTION_SETS[self.target][0]

    def call(self, name: str, arguments: Any, *buffers: Tensor | None) -> None:
        """The caller answers for the buffers' types, sizes and layouts."""
        kernel = getattr(self._library, name)
        kernel.restype = ctypes.c_char_p
        addresses = [None if buffer is None else buffer.data_ptr() for buffer in buffers]
        given = ctypes.byref(arguments), (ctypes.c_void_p * len(buffers))(*addresses)
        if self.is_cuda:
            with torch.cuda.device(self.device):
                place = _Place(torch.cuda.current_stream().cuda_stream, self.device.index)
                failure = kernel(*given, ctypes.byref(place))
        else:
            failure = kernel(*given, ctypes.byref(_Place(thread_pool(), torch.get_num_threads())))
        if failure:
            raise KernelError(f"{name} failed: {failure.decode()}")


@cache
def thread_pool() -> int | None:
    """The entry to torch's OpenMP threads, which GNU's, LLVM's and Intel's runtimes all have."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return entry and ctypes.cast(entry, ctypes.c_void_p).value
