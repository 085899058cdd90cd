"""Choose the compiler and the flags that build the kernels for a device."""

import os
import platform
import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

SOURCES = Path(__file__).with_name("csrc")
# name -> (floats in a vector, flags)
INSTRUCTION_SETS = {
    "AVX-512": (16, "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512"),
    "AVX2": (8, "-mavx2 -mfma"),
    "portable": (4, ""),
}
_CPU_FLAGS = (
    "-std=c++17 -O3 -fPIC -fvisibility=hidden -ffp-contract=fast -fno-math-errno -fno-trapping-math"
)
_CUDA_FLAGS = "-std=c++17 -O3 -Xcompiler -fPIC -Xcompiler -fvisibility=hidden"


class KernelError(RuntimeError):
    """The compiled kernels cannot be built, loaded or trusted."""


class Toolchain(NamedTuple):
    target: str
    compiler: tuple[str, ...]
    flags: tuple[str, ...]
    sources: tuple[Path, ...]
    link_flags: tuple[str, ...] = ("-shared",)


def instruction_set() -> str:
    """Return the widest instruction set that torch detects on this processor."""
    found = torch.backends.cpu.get_cpu_capability()
    return {"AVX512": "AVX-512", "AVX2": "AVX2"}.get(found, "portable")


def for_cpu(instructions: str) -> Toolchain:
    _refuse_windows()
    named = shlex.split(os.environ.get("CXX", ""))
    for name, *rest in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if compiler := shutil.which(name):
            flags = f"{_CPU_FLAGS} {INSTRUCTION_SETS[instructions][1]}".split()
            sources = sorted(SOURCES.glob("cpu/*.cpp"), key=lambda file: -file.stat().st_size)
            return Toolchain(instructions, (compiler, *rest), tuple(flags), tuple(sources))
    raise KernelError(
        f"CXX names {named[0]}, which is not found"
        if named
        else "there is no C++ compiler; install g++ or clang"
    )


def for_cuda(architectures: Sequence[str]) -> Toolchain:
    """Return the nvcc toolchain for compute capabilities such as "86"."""
    _refuse_windows()
    nvcc = find_nvcc()
    codes = (f"-gencode=arch=compute_{name},code=sm_{name}" for name in architectures)
    return Toolchain(
        "CUDA " + ", ".join(f"sm_{name}" for name in architectures),
        (str(nvcc),),
        (*_CUDA_FLAGS.split(), *codes),
        tuple(sorted(SOURCES.glob("cuda/*.cu"))),
        ("-shared", f"-L{nvcc.parents[1] / 'lib'}"),  # where pip puts the runtime
    )


def _refuse_windows() -> None:
    if platform.system() == "Windows":
        raise KernelError("they are not written for Windows; WSL has them")


def find_nvcc() -> Path:
    home = os.environ.get("CUDA_HOME")
    from_pip = map(str, Path(sysconfig.get_path("platlib")).glob("nvidia/cu*/bin/nvcc"))
    for name in [
        *([f"{home}/bin/nvcc"] if home else []),
        *from_pip,
        "nvcc",
        "/usr/local/cuda/bin/nvcc",
    ]:
        if found := shutil.which(name):
            return Path(found)
    raise KernelError("there is no nvcc; install the CUDA toolkit, or set CUDA_HOME")
