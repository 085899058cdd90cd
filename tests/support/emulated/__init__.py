"""The kernels' own source in a process of its own, under AddressSanitizer.

The CUDA ones run there on an emulated grid.
"""

import ctypes
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import torch

from cuda_ops import _toolchains
from cuda_ops._build import build
from cuda_ops._toolchains import INSTRUCTION_SETS, SOURCES, KernelError

HERE = Path(__file__).parent
CHECKS = ("-fsanitize=address,signed-integer-overflow", "-fno-sanitize-recover=all")


class Sanitised:
    """Stands in for a `Library`."""

    device = torch.device("cpu")

    def __init__(self, process, target):
        self._process, self.target = process, target
        self.is_cuda = target not in INSTRUCTION_SETS
        self.lanes = None if self.is_cuda else INSTRUCTION_SETS[target][0]

    def call(self, name, arguments, *buffers):
        sent = [b"" if t is None else ctypes.string_at(t.data_ptr(), _extent(t)) for t in buffers]
        parts = [name.encode() + b"\0", bytes(arguments), *sent]
        request = b"".join(struct.pack("q", len(part)) + part for part in parts)
        self._process.stdin.write(struct.pack("q", len(parts)) + request)
        self._process.stdin.flush()
        failure, *returned = (self._part() for _ in range(1 + len(buffers)))
        for tensor, before, after in zip(buffers, sent, returned, strict=True):
            if after != before:
                ctypes.memmove(tensor.data_ptr(), after, len(after))
        if failure:
            raise KernelError(failure.decode())

    def _part(self):
        size = self._process.stdout.read(8)
        assert size, self._process.stderr.read().decode()
        return self._process.stdout.read(*struct.unpack("q", size))


def _extent(tensor):
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


@contextmanager
def sanitised(target, folder, sources=None):
    """`target` is "CUDA" or an instruction set."""
    if target == "CUDA":
        plain = _toolchains.for_cpu("portable")
        flags = ("-std=c++17", f"-I{HERE}", f"-I{SOURCES / 'cuda'}", "-x", "c++")
        sources = (*(sources or sorted(SOURCES.glob("cuda/*.cu"))), HERE / "grid.cpp")
    else:
        plain = _toolchains.for_cpu(target)
        flags, sources = plain.flags, plain.sources
    toolchain = plain._replace(
        flags=(*flags, "-O0", *CHECKS),
        sources=(*sources, HERE / "host.cpp"),
        link_flags=(*CHECKS, "-rdynamic", "-lgomp", "-ldl"),
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0", "OMP_WAIT_POLICY": "passive"}
    with subprocess.Popen([build(toolchain, folder)], env=environment, **pipes) as process:
        yield Sanitised(process, target)
