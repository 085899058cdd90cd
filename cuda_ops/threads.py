"""Run work on torch's OpenMP threads. A second pool would compete with them while they spin."""

import ctypes
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Launch = ctypes.CFUNCTYPE(None, _Work, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def _find_symbol(name: str) -> Any:
    return getattr(ctypes.CDLL(torch._C.__file__), name, None)


@cache
def openmp_entry() -> int | None:
    """Return the address of torch's `GOMP_parallel`, which GNU, LLVM and Intel all provide."""
    entry = _find_symbol("GOMP_parallel")
    return entry and ctypes.cast(entry, ctypes.c_void_p).value


@contextmanager
def single_threaded_matmul() -> Iterator[None]:
    """Limit this thread's matrix products to one thread, as MKL's rounding depends on the count."""
    torch.get_num_threads()  # or a new thread's lazy setup would overwrite the limit
    limit = _find_symbol("MKL_Set_Num_Threads_Local") or (lambda _: 0)
    before = limit(1)
    try:
        yield
    finally:
        limit(before)


def limit_to_one_core() -> None:
    """Let torch use no further threads for this one. `torch.set_num_threads` would affect all."""
    torch.get_num_threads()  # or a new thread's lazy setup would overwrite the limit
    for name in ("omp_set_num_threads", "MKL_Set_Num_Threads_Local"):
        limit = _find_symbol(name)
        if limit:
            limit(1)


@contextmanager
def _catching_interrupts(errors: list[BaseException]) -> Iterator[None]:
    """Add to `errors` a Ctrl-C that lands on entry to a C callback, which Python would print."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = sys.unraisablehook

    def catch(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            errors.append(unraisable.exc_value)
        else:
            before(unraisable)

    sys.unraisablehook = catch
    try:
        yield
    finally:
        sys.unraisablehook = before


def even_slices(count: int, max_size: int) -> list[slice]:
    """Split into one slice or an even number of them, independently of the thread count."""
    parts = 1 if count <= max_size // 4 else 2 * math.ceil(count / (2 * max_size))
    return [slice(count * n // parts, count * (n + 1) // parts) for n in range(parts)]


def parallel_map(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Apply a function that releases the GIL to each item, in parallel.

    Within each call torch has one thread, so no result depends on how many there are.
    """
    if not (pool := openmp_entry()):
        return list(map(function, items))
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []
    waiting = enumerate(items)

    def work(_: object) -> None:
        try:
            with single_threaded_matmul():
                _find_symbol("omp_set_num_threads")(1)  # lasts as long as this region
                for number, item in waiting:
                    if not errors:
                        results[number] = function(item)
        except BaseException as error:  # C cannot pass it on, not even Ctrl-C
            errors.append(error)

    with _catching_interrupts(errors):
        _Launch(pool)(_Work(work), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(items))]
