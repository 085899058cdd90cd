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

from cuda_ops._dispatch import SETTING, describe


def announce(device: str = "cpu") -> None:
    place = torch.device(device)
    name = torch.cuda.get_device_name(place) if place.type == "cuda" else platform.machine()
    print(
        f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, {describe(place)}"
    )


@contextmanager
def on_path(name: str) -> Iterator[None]:
    with mock.patch.dict(os.environ, {SETTING: name}):
        yield


def in_turns(
    rivals: Mapping[str, Callable[[], object]], turns: int = 5, least: float = 0.2
) -> dict[str, float]:
    """The median seconds a call. Each turn warms up, and then lasts `least` seconds or more."""
    found: dict[str, list[float]] = {name: [] for name in rivals}
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    for _ in range(turns):
        for name, call in rivals.items():
            time.sleep(least / 2)  # for the last rival's threads to stop spinning
            call()
            wait()
            calls, began = 0, time.perf_counter()
            while not calls or time.perf_counter() - began < least:
                call()
                wait()
                calls += 1
            found[name].append((time.perf_counter() - began) / calls)
    return {name: statistics.median(seconds) for name, seconds in found.items()}


def peak_bytes(*arguments: str) -> int:
    """The largest resident size of `python ARGUMENTS`. It starts from this process's size."""
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def verdict(missed: list[str]) -> int:
    print(f"Missed: {', '.join(missed)}." if missed else "All targets are met.")
    return 1 if missed else 0
