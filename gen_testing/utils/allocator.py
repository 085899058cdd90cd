"""Tune the C allocator and the garbage collector, in processes that gen-testing owns."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Have glibc reuse a batch's buffers for the next batch.

    By default it hands them back to the system, and every layer then waits for fresh pages.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def collect_rarely() -> None:
    """Look for garbage less often. Importing torch makes a million objects, and hardly any."""
    gc.set_threshold(500_000)
