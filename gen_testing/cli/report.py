"""`gen-testing report`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.commands import report as command


@click.command()
@options.runs
@click.option(
    "--out",
    metavar="FILE.html",
    help="[default: RUN/report.html; for several runs, comparison.html in the first]",
)
@click.option("--tables", metavar="DIR", help="Also write the tables as CSV and LaTeX.")
@options.origin("Whose votes count.  [default: the first of these that has any]")
@options.alexnet
@options.offline
@options.as_json
def report(runs: tuple[str, ...], as_json: bool, **rest: Any) -> None:
    """Summarise one or more runs, and write an HTML page.

    \b
    Examples:
      gen-testing report runs/mnist
      gen-testing report runs/mnist runs/sweep --out comparison.html
    """
    result = command.report(*runs, **rest)
    options.print_result(result, as_json)
