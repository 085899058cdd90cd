"""Run a function in a subprocess and talk to it over a pipe. It exits when its parent does.

The workers of `concurrent.futures` and loky outlive a killed parent, and their death goes unnoticed
while a process that they forked lives.
"""

import math
import os
import pickle
import pkgutil
import platform
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from gen_testing.errors import InputError
from gen_testing.utils.allocator import collect_rarely

EXIT_SECONDS = 5  # how long a failing process may take to exit after its pipe closes


def require_posix(what: str, alternative: str = "") -> None:
    """Raise on Windows, which lacks the descriptor passing and process groups of `Child`."""
    if platform.system() == "Windows":
        raise InputError(f"{what} needs Linux or macOS. On Windows, run it in WSL{alternative}.")


class ChildEndedError(Exception):
    """The subprocess ended before it answered. `code` is negative for a signal."""

    def __init__(self, code: int) -> None:
        signal_name = signal.strsignal(-code) if code < 0 else None
        super().__init__(signal_name or f"exit code {code}")
        self.code = code


class Child:
    """A fresh Python process that runs one function, which answers each request on a pipe.

    `multiprocessing` would run the caller's script again, and a fork would hang in OpenMP.
    """

    def __init__(
        self, serve: Callable[[Connection], None], environment: Mapping[str, str], output: int
    ) -> None:
        """Start `serve(connection)`. Its stdout and stderr go to the file descriptor `output`."""
        self._connection, theirs = Pipe()
        self._is_closed = False
        name = f"{serve.__module__}:{serve.__name__}"
        code = f"from {__name__} import run_child; run_child({name!r}, {theirs.fileno()})"
        paths = {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **paths, **environment},
                start_new_session=True,  # so that Ctrl-C reaches only the parent
            )

    def ask(self, request: object, timeout: float = math.inf) -> Any:
        """Return the answer. On TimeoutError or ChildEndedError the process has been closed."""
        try:
            # `send` would put tensors in shared memory instead of copying them.
            self._connection.send_bytes(pickle.dumps(request))
            deadline = time.monotonic() + timeout
            while (left := deadline - time.monotonic()) > 0:
                if self._connection.poll(min(left, 1)):
                    return self._connection.recv()
                if self._process.poll() is not None:  # its own fork may hold the pipe open
                    raise EOFError
        except (EOFError, OSError):
            raise ChildEndedError(self.close(EXIT_SECONDS)) from None
        self.close()
        raise TimeoutError

    def kill(self) -> None:
        """Kill the process and everything that it started. Any thread may call this."""
        if not self._is_closed:  # after that, the process id may have been reused
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self, grace: float = 0) -> int:
        """Wait up to `grace` seconds, kill it, and return its exit code (negative for a signal)."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self.kill()
        self._is_closed = True
        with self._process, self._connection:
            return self._process.wait()


def run_child(name: str, descriptor: int) -> None:
    """Call the function "module:name" here, and kill the process group when the parent exits."""

    def end_with_parent() -> None:
        os.read(0, 1)  # nothing is ever written
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    collect_rarely()
    serve = pkgutil.resolve_name(name)
    with suppress(EOFError, ConnectionError):
        serve(Connection(descriptor))
