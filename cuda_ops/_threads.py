"""Running on torch's own threads. Any other pool would fight them for the cores while they spin."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

import torch

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Launch = ctypes.CFUNCTYPE(None, _Work, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def thread_pool() -> int | None:
    """The entry to torch's OpenMP threads, which GNU's, LLVM's and Intel's runtimes all have."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return entry and ctypes.cast(entry, ctypes.c_void_p).value


def shared_map(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`map`, for a function that spends its time outside Python."""
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []
    waiting = enumerate(items)

    def work(_: object) -> None:
        try:
            for number, item in waiting:
                if errors:
                    break
                results[number] = function(item)
        except BaseException as error:  # C cannot pass it on, not even Ctrl-C
            errors.append(error)

    pool, threads = thread_pool(), torch.get_num_threads()
    if pool and min(threads, len(items)) > 1:
        _Launch(pool)(_Work(work), None, threads, 0)
    work(None)
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(items))]
