"""Run each runtime in its own process, so that a crash or a hang can be reported as a result."""

import pickle
import subprocess
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.crosschecking.runtimes import Run, Runtime
from gen_testing.errors import one_line
from gen_testing.utils.subprocesses import EXIT_SECONDS, Child, describe_exit

_START_SECONDS = 120  # for Python to start; not counted against the runtime


class RunResult(NamedTuple):
    status: Literal["ok", "skipped", "crash", "hang"]
    outputs: tuple[NDArray[Any], ...] = ()
    detail: str = ""


class RuntimeWorker:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._child: Child | None = None

    def run(self, runtime: Runtime, model: Any, batches: list[NDArray[Any]]) -> RunResult:
        """Return each output, concatenated over batches. The timeout is per load and per batch."""
        self._child = self._child or self._start()
        connection, parts = self._child.connection, []
        try:
            # `send` would put tensors in shared memory instead of copying them.
            connection.send_bytes(pickle.dumps((runtime, model)))
            for batch in (None, *batches):
                if batch is not None:
                    connection.send(batch)
                if not connection.poll(self._timeout):
                    self.close()
                    return RunResult("hang", detail=f"no answer within {self._timeout:g} s")
                result: RunResult = connection.recv()
                if result.status != "ok":
                    return result
                parts.append(result.outputs)
        except (EOFError, OSError):
            code, self._child = self._child.close(EXIT_SECONDS), None
            return RunResult("crash", detail=f"its process ended: {describe_exit(code)}")
        joined = zip(*parts[1:], strict=True)
        return RunResult(
            "ok", tuple(np.concatenate(list(map(np.atleast_1d, own))) for own in joined)
        )

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    @staticmethod
    def _start() -> Child:
        child = Child(serve, {"OMP_WAIT_POLICY": "passive"}, subprocess.DEVNULL)
        if child.connection.poll(_START_SECONDS):
            with suppress(EOFError):
                child.connection.recv()
        return child


def serve(connection: Connection) -> None:
    connection.send("ready")
    run = None
    while content := connection.recv_bytes():
        result, run = _handle(content, run)
        connection.send(result)


def _handle(content: bytes, run: Run | None) -> tuple[RunResult, Run | None]:
    try:
        request = pickle.loads(content)  # from the process that started this one
    except Exception as error:
        return RunResult("skipped", detail=f"it cannot be unpickled ({one_line(error)})"), None
    try:
        if isinstance(request, tuple):
            return RunResult("ok"), request[0](request[1])
        assert run is not None
        return RunResult("ok", tuple(map(np.asarray, run(request)))), run
    except Exception as error:  # each runtime raises its own
        kind, text = type(error).__name__, one_line(error)
        if (
            kind in ("UnsupportedError", "ModuleNotFoundError")
            or "InvalidCxxCompiler" in kind + text
        ):
            return RunResult("skipped", detail=text), None
        return RunResult("crash", detail=f"{kind}: {text}"), None
