"""Timing rivals in turns, so that a busy moment hits them alike."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from unittest import mock

import torch

from cuda_ops._dispatch import MODE_VARIABLE, describe


def print_hardware(device: str = "cpu") -> None:
    place = torch.device(device)
    name = torch.cuda.get_device_name(place) if place.type == "cuda" else platform.machine()
    print(
        f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, {describe(place)}"
    )


@contextmanager
def kernel_mode(name: str) -> Iterator[None]:
    with mock.patch.dict(os.environ, {MODE_VARIABLE: name}):
        yield


def time_interleaved(
    calls_by_name: Mapping[str, Callable[[], object]], rounds: int = 5, min_seconds: float = 0.2
) -> dict[str, float]:
    """The median seconds a call. Each turn warms up, and then lasts at least `min_seconds`."""
    timings: dict[str, list[float]] = {name: [] for name in calls_by_name}
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    for _ in range(rounds):
        for name, call in calls_by_name.items():
            time.sleep(min_seconds / 2)  # for the last rival's threads to stop spinning
            call()
            wait()
            calls, began = 0, time.perf_counter()
            while not calls or time.perf_counter() - began < min_seconds:
                call()
                wait()
                calls += 1
            timings[name].append((time.perf_counter() - began) / calls)
    return {name: statistics.median(seconds) for name, seconds in timings.items()}


def peak_bytes(*arguments: str) -> int:
    """The largest resident size of `python ARGUMENTS`. It starts from this process's size."""
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def report_targets(missed: list[str]) -> int:
    print(f"Missed: {', '.join(missed)}." if missed else "All targets are met.")
    return 1 if missed else 0
