"""Progress on stderr: a bar in a terminal, and otherwise lines that grow rarer with time.

The work only records where it is, through `progress` and `set_activity`. One thread, which
`reporting` starts, decides when that is worth a line.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from gen_testing.utils.formatting import printable_line

MIN_PAUSE_SECONDS = 4.0
_MAX_PAUSE_SECONDS = 540  # some CI services end a job that is silent for ten minutes
_PAUSE_SHARE = 0.4  # of the time that the command has run
_REPEAT_FACTOR = 4  # a line without news waits so many pauses
_START_SECONDS = 30

Update = Callable[[int, str], None]


@dataclass(eq=False)
class _Count:
    """How far one piece of work is."""

    unit: str
    total: int
    done: int
    began: float
    estimate: str = ""
    status: str = ""
    first: int | None = None  # what was done at `began`, once there has been an update
    was_printed: bool = False

    def update(self, done: int, status: str) -> None:
        now = time.monotonic()
        if self.first is None:
            self.first = self.done
            if now - self.began < _START_SECONDS:  # the time to start up would spoil the estimate
                self.began = now
                self.first = done
        self.estimate = ""
        if self.first < done < self.total:
            left = (now - self.began) / (done - self.first) * (self.total - done)
            self.estimate = f", about {_format_time(left)} left"
        self.done = done
        self.status = status

    def describe(self) -> str:
        text = f"{self.done:,}/{self.total:,} {self.unit}{self.estimate}"
        return f"{text}; {self.status}" if self.status else text


@dataclass
class _Reporter:
    """What a command is doing, and what it has said."""

    began: float
    last_time: float
    last_line: str = ""
    activity: str = ""
    counts: list[_Count] = field(default_factory=list)  # the outermost is first
    is_paused: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def print_if_due(self) -> None:
        with self.lock:
            count = self.counts[0] if self.counts else None
            if count:
                line = count.describe()
                is_news = count.first is not None
            else:
                line = self.activity or "Still working"
                is_news = bool(self.activity)
            pause = max(_PAUSE_SHARE * (self.last_time - self.began), MIN_PAUSE_SECONDS)
            if not is_news or line == self.last_line:
                pause *= _REPEAT_FACTOR
            silence = time.monotonic() - self.last_time
            if not self.is_paused and silence >= min(pause, _MAX_PAUSE_SECONDS):
                self._print(line)
                if count:
                    count.was_printed = True

    def end(self, count: _Count) -> None:
        """If a log has shown this work half done, show that it is complete."""
        with self.lock:
            self.counts.remove(count)
            self.activity = ""
            is_complete = count.done == count.total
            if count.was_printed and is_complete and count.describe() != self.last_line:
                self._print(count.describe())

    def _print(self, line: str) -> None:
        self.last_time = time.monotonic()
        self.last_line = line
        elapsed = _format_time(self.last_time - self.began)
        sys.stderr.write(f"[{elapsed}] {printable_line(line)}\n")


_reporter: _Reporter | None = None


@contextmanager
def reporting() -> Iterator[_Reporter]:
    """Print a line now and then within this block. An inner block keeps the outer one's pace."""
    global _reporter
    if _reporter:
        yield _reporter
        return
    now = time.monotonic()
    reporter = _reporter = _Reporter(began=now, last_time=now)
    stopped = threading.Event()

    def watch() -> None:
        while not stopped.wait(min(MIN_PAUSE_SECONDS / 8, 0.5)):
            reporter.print_if_due()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield reporter
    finally:
        _reporter = None
        stopped.set()
        thread.join()


def set_activity(text: str) -> None:
    """Say what is being done, such as "fitting the referee", where it cannot be counted."""
    if _reporter:
        _reporter.activity = text[:1].upper() + text[1:]


@contextmanager
def paused() -> Iterator[None]:
    """Print no line within this block, as while a bar is shown or a server waits."""
    with reporting() as reporter:
        before = reporter.is_paused
        reporter.is_paused = True
        try:
            yield
        finally:
            reporter.activity = ""
            reporter.last_time = time.monotonic()
            reporter.is_paused = before


@contextmanager
def progress(unit: str, total: int, done: int = 0, *, show: bool = True) -> Iterator[Update]:
    """Yield a function that takes the amount done so far and a remark."""
    if not show:
        yield lambda _done, _status: None
    elif sys.stderr.isatty():
        with paused(), _open_bar(unit, total, done) as update:
            yield update
    else:
        count = _Count(unit, total, done, time.monotonic())
        with reporting() as reporter:
            reporter.counts.append(count)
            try:
                yield count.update
            finally:
                reporter.end(count)


@contextmanager
def _open_bar(unit: str, total: int, done: int) -> Iterator[Update]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn("line"),
        bars.BarColumn(bar_width=24),
        bars.MofNCompleteColumn(),
        bars.TextColumn(unit),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda now, text: bar.update(task, completed=now, description=printable_line(text))


def _format_time(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
