"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LINE_SECONDS = 10

Update = Callable[[int, str], None]


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(unit: str, total: int, done: int = 0, *, show: bool = True) -> Iterator[Update]:
    """Yield a function that takes the amount done so far and a remark."""
    if not show:
        yield lambda _done, _remark: None
    elif not sys.stderr.isatty():
        yield _lines(unit, total, done)
    else:
        columns = (
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TextColumn(unit),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.description}", markup=False),
        )
        with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as bar:
            task = bar.add_task("", total=total, completed=done)
            yield lambda now, remark: bar.update(task, completed=now, description=remark)


def _lines(unit: str, total: int, start: int) -> Update:
    began = time.monotonic()
    due = began + _LINE_SECONDS / 4

    def update(done: int, remark: str) -> None:
        nonlocal due
        now = time.monotonic()
        if done > start and (now >= due or done == total):
            due = now + _LINE_SECONDS
            left = timedelta(seconds=round((now - began) / (done - start) * (total - done)))
            estimate = f", about {left} left" if done < total else ""
            note(f"{done:,}/{total:,} {unit}{estimate}; {remark}")

    return update
