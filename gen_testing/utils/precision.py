"""Run every model in its own dtype, without TF32 or autocast.

torch has two sets of switches for TF32 and bfloat16 products: `allow_tf32` with
`set_float32_matmul_precision`, and from 2.9 on `fp32_precision`. Reading the older ones raises if
the two disagree, and a user's model file may have set either. So both are set, and both restored.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

_OPERATIONS: list[Any] = (
    [cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]  # type: ignore[attr-defined]
    if hasattr(torch.backends, "fp32_precision")
    else []
)
# The switches belong to the process, so the first thread to enter saves and the last one restores.
_lock = threading.Lock()
_restorers: list[Callable[[], None]] = []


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
    cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32 = True, False, False
    torch.set_float32_matmul_precision("highest")
    for operation in _OPERATIONS:
        operation.fp32_precision = "ieee"


def _save_switches() -> Callable[[], None]:
    """Return a function that restores the switches. Reading them may change some."""
    deterministic, benchmark = cudnn.deterministic, cudnn.benchmark
    precisions = [operation.fp32_precision for operation in _OPERATIONS]
    try:
        allow_tf32, matmul_precision = cudnn.allow_tf32, torch.get_float32_matmul_precision()
    except RuntimeError:  # the two sets disagree
        for operation in _OPERATIONS:
            operation.fp32_precision = "ieee"
        allow_tf32, matmul_precision = True, torch.get_float32_matmul_precision()
        with suppress(RuntimeError):  # which it raises if it is True
            allow_tf32 = cudnn.allow_tf32

    def restore() -> None:
        cudnn.deterministic, cudnn.benchmark = deterministic, benchmark
        cudnn.allow_tf32 = allow_tf32
        torch.set_float32_matmul_precision(matmul_precision)
        for operation, precision in zip(_OPERATIONS, precisions, strict=True):
            operation.fp32_precision = "none"  # inherit it from the backend, if that gives the same
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision

    return restore
