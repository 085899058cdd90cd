"""`gen-testing export`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.commands import export as exporting


@click.command()
@options.runs
@click.option("--out", metavar="SUITE", required=True, help="A new folder, or a suite to add to.")
@click.option(
    "--include",
    type=click.Choice(exporting.INCLUDES, case_sensitive=False),
    help="valid: what people confirmed, or you labelled. estimated: also what the referee accepts. "
    "all: also what nobody has checked.  [default: valid; for training, estimated]",
)
@click.option("--relabelled", is_flag=True, help="Add images in which people saw a third class.")
@click.option(
    "--min-stability",
    type=float,
    default=0,
    metavar="0-1",
    help="Only what stays wrong under this share of small shifts and rotations, such as 0.8.",
)
@click.option(
    "--for-training",
    is_flag=True,
    help="In place of a suite, copy all field photos that have a sure label into class folders.",
)
@options.as_json
def export(runs: tuple[str, ...], as_json: bool, **rest: Any) -> None:
    """Keep faults as a regression suite, or field photos for training.

    \b
    Examples:
      gen-testing export runs/mnist --out suite
      gen-testing export runs/field --for-training --out field-training
    """
    options.print_result(exporting.export(*runs, **rest), as_json)
