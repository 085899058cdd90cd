"""Offer the runs that lie near, when a command is given none."""

import sys

import click

from gen_testing.cli.output import echo
from gen_testing.runs.finding import find_runs
from gen_testing.utils import progress
from gen_testing.utils.formatting import printable_line, quote_path

_MAX_OFFERED = 20
_HOW_TO_MAKE = """No run is named, and there is none in this folder or in runs/. Make one first:

    gen-testing generate --out runs/first                    # the bundled MNIST classifier
    gen-testing scan --classifier model.onnx --data photos   # your own"""


class _NoRunError(click.ClickException):
    exit_code = 2


def choose_run(command: str, *, may_ask: bool) -> str:
    """Ask for a run in a terminal. Elsewhere, end with the `command` for each run."""
    runs = find_runs(_MAX_OFFERED)
    if not runs:
        raise _NoRunError(_HOW_TO_MAKE)
    if not (may_ask and sys.stdin and sys.stdin.isatty()):
        lines = [f"    {command} {quote_path(run.folder)}   # {run.description}" for run in runs]
        listed = "\n".join(map(printable_line, lines))
        raise _NoRunError(f"No run is named. Choose one of these:\n\n{listed}")
    for number, run in enumerate(runs, 1):
        echo(printable_line(f"{number:2}  {run.folder}: {run.description}"), err=True)
    with progress.paused():
        chosen = click.prompt("Which run", 1, type=click.IntRange(1, len(runs)), err=True)
    return str(runs[chosen - 1].folder)
