"""Each runtime in a process of its own, so that its crash or hang is only a result."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.crosschecking.runtimes import Run, Runtime
from gen_testing.errors import one_line

_START_SECONDS = 120  # for Python itself, which is not the runtime's time


class Answer(NamedTuple):
    status: Literal["ok", "skipped", "crash", "hang"]
    outputs: tuple[NDArray[Any], ...] = ()
    detail: str = ""


class Worker:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run(self, runtime: Runtime, model: Any, batches: list[NDArray[Any]]) -> Answer:
        """Each output, joined over the batches. Loading and every batch have the timeout."""
        process, line = self._running = self._running or self._start()
        parts = []
        try:
            line.send_bytes(pickle.dumps((runtime, model)))  # `send` would share tensors instead
            for batch in (None, *batches):
                if batch is not None:
                    line.send(batch)
                if not line.poll(self._timeout):
                    self.close()
                    return Answer("hang", detail=f"no answer within {self._timeout:g} s")
                answer: Answer = line.recv()
                if answer.status != "ok":
                    return answer
                parts.append(answer.outputs)
        except (EOFError, OSError):
            code = process.wait()
            self.close()
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return Answer("crash", detail=f"its process ended: {cause}")
        joined = zip(*parts[1:], strict=True)
        return Answer("ok", tuple(np.concatenate(list(map(np.atleast_1d, own))) for own in joined))

    def close(self) -> None:
        if self._running:
            (process, line), self._running = self._running, None
            line.close()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any compiler that it has started
            process.wait()

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        code = f"from {__name__} import serve; serve({theirs.fileno()})"
        paths = os.pathsep.join(path or "." for path in sys.path)
        with theirs, tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [sys.executable, "-c", code],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": paths, "OMP_WAIT_POLICY": "passive"},
                start_new_session=True,
            )
        ours.poll(_START_SECONDS)
        with suppress(EOFError):
            ours.recv()
        return process, ours


def serve(descriptor: int) -> None:
    line, run = Connection(descriptor), None
    line.send("ready")
    with suppress(EOFError):
        while content := line.recv_bytes():
            answer, run = _answer(content, run)
            line.send(answer)


def _answer(content: bytes, run: Run | None) -> tuple[Answer, Run | None]:
    try:
        request = pickle.loads(content)  # from the process that started this one
    except Exception as error:
        return Answer("skipped", detail=f"it cannot be handed over ({one_line(error)})"), None
    try:
        if isinstance(request, tuple):
            return Answer("ok"), request[0](request[1])
        assert run is not None
        return Answer("ok", tuple(map(np.asarray, run(request)))), run
    except Exception as error:  # each runtime raises its own
        kind, text = type(error).__name__, one_line(error)
        if (
            kind in ("UnsupportedError", "ModuleNotFoundError")
            or "InvalidCxxCompiler" in kind + text
        ):
            return Answer("skipped", detail=text), None
        return Answer("crash", detail=f"{kind}: {text}"), None
