"""`gen-testing study`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.commands import study as command


@click.command()
@click.argument("config")
@click.option("--out", metavar="DIR", help="[default: studies/<config>]")
@options.listed("--seeds", metavar="0-99", help="In place of the config's.")
@options.override_preflight
@options.device
@options.engine
@options.alexnet
@options.offline
@options.as_json
def study(as_json: bool, **arguments: Any) -> None:
    """Search several data sets on the same seeds, and write one report.

    CONFIG is the preset `paper`, or a file like it. The same command again resumes.

    \b
    Example:
      gen-testing study paper --out studies/paper
    """
    result = command.study(**arguments)
    options.print_result(result, as_json)
