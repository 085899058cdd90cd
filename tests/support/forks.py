"""Processes that start in milliseconds, from one that has done the slow imports."""

import multiprocessing
import os
import runpy
import sys

_PRELOADED = [
    "tests",
    "gen_testing.classifiers.onnx_adapter",
    "gen_testing.cli",
    "gen_testing.reports.charts",
    "gen_testing.reports.page",
    "gen_testing.search.engines.payload",
    "gen_testing.search.runner",
    "gen_testing.training.generator",
    "gen_testing.training.referee",
    "gen_testing.validation.panel.app",
    "gen_testing.workloads.generated.workload",
    "onnx",
    "torch._dynamo",
    "torch.onnx",
    "uvicorn",
]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_PRELOADED)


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
    if log:
        descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(descriptor, stream.fileno())
    function(*arguments)


def command(*arguments):
    from gen_testing.cli import main

    main(list(map(str, arguments)))


def script(*arguments):
    sys.argv = list(map(str, arguments))
    runpy.run_path(sys.argv[0], run_name="__main__")
