"""Detect and interrupt a call to a user's model that hangs."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from gen_testing.errors import InputError
from gen_testing.utils.log import note

DEFAULT_TIMEOUT = 300.0
_NOTE_SECONDS = 30
_GRACE_TICKS = 10  # for an interruption to take effect

_calls: dict[int, list[str]] = {}  # by thread: a new list for each call, with the model's name
_cancellations: dict[int, threading.Event] = {}  # by thread
on_stuck: Callable[[str], None] = note  # a process that gen-testing owns exits instead


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, let this thread's next `track_call` raise, and so end its work."""
    _cancellations[threading.get_ident()] = event
    try:
        yield
    finally:
        del _cancellations[threading.get_ident()]


@contextmanager
def track_call(name: str) -> Iterator[None]:
    cancellation = _cancellations.get(threading.get_ident())
    if cancellation and cancellation.is_set():
        raise CancelledError
    _calls[threading.get_ident()] = [name]
    try:
        yield
    finally:
        _calls.pop(threading.get_ident(), None)


@contextmanager
def enforce_timeout(timeout: float, on_tick: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Raise InputError if a `track_call` block of this thread outlasts `timeout` (0: no limit)."""
    if not isinstance(timeout, int | float) or not (timeout == 0 or 0.1 <= timeout <= 1e6):
        raise InputError(f"timeout is {timeout!r}. Give 0.1 to 1,000,000 seconds, or 0 for none.")
    watchdog = _Watchdog(timeout, on_tick)
    if timeout:
        on_tick()  # the first call may keep the thread from ever ticking
        threading.Thread(target=watchdog.run, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        if watchdog.message:
            raise InputError(watchdog.message) from None
        raise
    finally:
        watchdog.stopped.set()


class _Watchdog:
    def __init__(self, timeout: float, on_tick: Callable[[], object]) -> None:
        self._timeout = timeout
        self._on_tick = on_tick
        self._thread = threading.get_ident()
        self._can_interrupt = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            and hasattr(signal, "pthread_kill")
        )
        self.stopped = threading.Event()
        self.message = ""

    def run(self) -> None:
        """Time calls by counting ticks, so that Ctrl-Z or system sleep does not count as a hang."""
        tick = min(self._timeout / 4, 0.5)
        call = None
        ticks = 0
        has_said = False  # once is enough, since a slow model is slow on every batch
        while not self.stopped.wait(tick):
            self._on_tick()
            before = call
            call = _calls.get(self._thread)
            ticks = ticks + 1 if call is before else 0
            if call and ticks * tick >= self._timeout:
                self._interrupt(call, tick)
                ticks = 0
            if call and ticks * tick == _NOTE_SECONDS and not has_said:
                has_said = True
                note(f"Waiting for the classifier {call[0]}, for up to {self._timeout:g} s.")

    def _interrupt(self, call: list[str], tick: float) -> None:
        self.message = (
            f"The classifier {call[0]} gave no answer within {self._timeout:g} s. What was "
            "committed is intact. Run the command again; if it is only slow, raise --timeout."
        )
        if self._can_interrupt:
            signal.pthread_kill(self._thread, signal.SIGINT)
            self.stopped.wait(_GRACE_TICKS * tick)
        if _calls.get(self._thread) is call:  # it is stuck outside Python
            on_stuck(self.message)
        elif not self.stopped.is_set():  # the model has swallowed the interruption, and gone on
            self.message = ""
