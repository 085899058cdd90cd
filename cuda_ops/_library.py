"""Call the kernels of a built library through ctypes."""

import ctypes
import struct
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cuda_ops._toolchains import INSTRUCTION_SETS, KernelError
from cuda_ops.threads import openmp_entry

DTYPES = (torch.float32, torch.float16, torch.bfloat16)  # in the order of interface.h
MAX_CUDA_ELEMENTS = 2**31 - 1
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
_LAUNCH_INFO = struct.Struct("Pq")


def struct_fields(integers: str, floats: str = "") -> list[tuple[str, Any]]:
    """Return the `_fields_` of the `ctypes.Structure` that holds a kernel's arguments."""
    fields: list[tuple[str, Any]] = [(name, ctypes.c_int64) for name in integers.split()]
    return fields + [(name, ctypes.c_double) for name in floats.split()]


def make_dense(x: Tensor) -> Tensor:
    """Return x as contiguous or channels-last, whichever is closer to its current layout."""
    if x.ndim == 4 and x.stride(1) == 1 and x.shape[1] > 1:
        return x.contiguous(memory_format=torch.channels_last)
    return x.contiguous()


class Library:
    def __init__(self, file: Path, target: str, device: torch.device) -> None:
        self.target, self.device = target, device
        self.is_cuda = target not in INSTRUCTION_SETS
        self._library = ctypes.CDLL(str(file))
        self._kernels: dict[str, Any] = {}

    @property
    def lanes(self) -> int:
        return INSTRUCTION_SETS[self.target][0]

    def call(self, name: str, arguments: Any, *buffers: Tensor | None) -> None:
        """Launch a kernel. The caller must ensure the buffers' types, sizes and layouts."""
        if name not in self._kernels:
            self._kernels[name] = _KERNEL((name, self._library))
        kernel = self._kernels[name]
        addresses = [0 if buffer is None else buffer.data_ptr() for buffer in buffers]
        pointers = ctypes.addressof(arguments), struct.pack(f"{len(buffers)}P", *addresses)
        if self.is_cuda:
            with torch.cuda.device(self.device):
                stream = torch.cuda.current_stream().cuda_stream
                failure = kernel(*pointers, _LAUNCH_INFO.pack(stream, self.device.index))
        else:
            failure = kernel(
                *pointers, _LAUNCH_INFO.pack(openmp_entry() or 0, torch.get_num_threads())
            )
        if failure:
            raise KernelError(f"{name} failed: {failure.decode()}")
