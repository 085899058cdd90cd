"""Processes that start in milliseconds, from one that has done the slow imports."""

import multiprocessing
import os
import resource
import runpy
import signal
import subprocess
import sys
from contextlib import nullcontext, suppress

from gen_testing.utils import subprocesses

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


def fork(function, *arguments, folder=".", log=None):
    """With this process's environment. What it prints goes to `log`."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    place = os.path.realpath(folder), log and os.path.realpath(log), dict(os.environ)
    process = _CONTEXT.Process(target=_enter, args=(*place, function, arguments), daemon=True)
    process.start()
    return process


def _enter(folder, log, environment, function, arguments):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even if this process ignores it
    if log:
        descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(descriptor, stream.fileno())
    function(*arguments)


def command(*arguments):
    from gen_testing.cli import main

    main(list(map(str, arguments)))


def command_with_file_limit(size, *arguments):
    """As on a disk that is full once a file has `size` bytes."""
    sys.dont_write_bytecode = True  # Python would keep a file that was cut off
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    command(*arguments)


def script(*arguments):
    sys.argv = list(map(str, arguments))
    runpy.run_path(sys.argv[0], run_name="__main__")


class Child(subprocesses.Child):
    """A worker that is forked. Like a fresh one, it has nothing of the process that asks for it."""

    def __init__(self, serve, environment, output):
        self._connection, theirs = multiprocessing.Pipe()
        self._is_closed = False
        log = os.devnull if output == subprocess.DEVNULL else None
        with theirs:
            self._process = _AsPopen(fork(_serve, serve, theirs, environment, log=log))

    def kill(self):
        super().kill()
        self._process.fork.kill()  # it may not have its own group yet


def _serve(serve, connection, environment):
    os.setsid()
    os.environ.update(environment)
    with suppress(EOFError, ConnectionError):
        serve(connection)


class _AsPopen(nullcontext):
    def __init__(self, fork):
        super().__init__()
        self.fork = fork
        self.pid = fork.pid

    def poll(self):
        return self.fork.exitcode

    def wait(self, timeout=None):
        self.fork.join(timeout)
        return self.fork.exitcode
