"""Choose the device that models run on, and get repeatable results from it.

Every model runs in its own dtype, without TF32 or autocast. torch has two sets of switches for
that: `allow_tf32` with `set_float32_matmul_precision`, and from 2.9 on `fp32_precision`. Reading
the older ones raises if the two disagree, and a user's model file may have set either. So both are
set, and both restored.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch.backends import cuda, cudnn, mkldnn

from cuda_ops._dispatch import describe
from cuda_ops._toolchains import KernelError
from cuda_ops.threads import even_slices, parallel_map
from gen_testing.errors import InputError

_T = TypeVar("_T")

_OPERATIONS: list[Any] = (
    [cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]  # type: ignore[attr-defined]
    if hasattr(torch.backends, "fp32_precision")
    else []
)
# The switches belong to the process, so the first thread to enter saves and the last one restores.
_lock = threading.Lock()
_restorers: list[Callable[[], None]] = []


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


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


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


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in full precision with deterministic cuDNN, then restore the caller's settings."""
    with _lock:
        _restorers.append(_restorers[0] if _restorers else _save_switches())
        _set_switches()
    try:
        with ExitStack() as stack:
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(kind, enabled=False))
            yield
    finally:
        with _lock:
            restore = _restorers.pop()
            if _restorers:
                _set_switches()  # a model may have changed them while it ran
            else:
                restore()


def _set_switches() -> None:
    cudnn.deterministic = True
    cudnn.benchmark = False
    cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    for operation in _OPERATIONS:
        operation.fp32_precision = "ieee"


def _save_switches() -> Callable[[], None]:
    """Return a function that restores the switches. Reading them may change some."""
    deterministic = cudnn.deterministic
    benchmark = cudnn.benchmark
    precisions = [operation.fp32_precision for operation in _OPERATIONS]
    try:
        allow_tf32 = cudnn.allow_tf32
        matmul_precision = torch.get_float32_matmul_precision()
    except RuntimeError:  # the two sets disagree
        for operation in _OPERATIONS:
            operation.fp32_precision = "ieee"
        matmul_precision = torch.get_float32_matmul_precision()
        allow_tf32 = True
        with suppress(RuntimeError):  # reading it raises if it is True
            allow_tf32 = cudnn.allow_tf32

    def restore() -> None:
        cudnn.deterministic = deterministic
        cudnn.benchmark = benchmark
        cudnn.allow_tf32 = allow_tf32
        torch.set_float32_matmul_precision(matmul_precision)
        for operation, precision in zip(_OPERATIONS, precisions, strict=True):
            operation.fp32_precision = "none"  # inherit it from the backend, if that gives the same
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision

    return restore
