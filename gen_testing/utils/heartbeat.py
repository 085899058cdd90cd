"""Print a line on stderr whenever a command has been silent for a few seconds."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

SILENCE_SECONDS = 4.0


@dataclass
class _State:
    last_output: float = 0
    activity: str = ""
    is_paused: bool = False


_state = _State()


def record_output() -> None:
    _state.last_output = time.monotonic()


def set_activity(text: str) -> None:
    """Say what is being done, for the next of those lines."""
    _state.activity = text


@contextmanager
def paused() -> Iterator[None]:
    """For while a progress bar is shown, or a server waits."""
    before, _state.is_paused = _state.is_paused, True
    try:
        yield
    finally:
        record_output()
        _state.is_paused = before


@contextmanager
def heartbeat() -> Iterator[None]:
    began, stopped = time.monotonic(), threading.Event()

    def watch() -> None:
        while not stopped.wait(min(SILENCE_SECONDS / 8, 1)):
            now = time.monotonic()
            if not _state.is_paused and now - _state.last_output >= SILENCE_SECONDS:
                record_output()
                elapsed, activity = timedelta(seconds=round(now - began)), _state.activity
                sys.stderr.write(f"Still working after {elapsed}{activity and ': '}{activity}\n")

    record_output()
    set_activity("")
    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
