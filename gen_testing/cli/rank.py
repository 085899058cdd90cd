"""`gen-testing rank`"""

from typing import Any

import click

from gen_testing.analysis.ranking.checkpoints import SELECTIONS
from gen_testing.analysis.ranking.ranking import METHODS
from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.feed_options import feed_options
from gen_testing.commands import rank as command


@click.command()
@click.argument("images", metavar="RUN|IMAGES")
@options.classifier
@feed_options()
@click.option("--checkpoints", metavar="DIR", help="Those of the classifier's training.")
@options.config
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    help="[default: ncip with checkpoints, else deepgini]",
)
@click.option("--referee", metavar="text[:MODEL]", help="Order by the text referee's doubt.")
@options.describe
@click.option(
    "--select",
    type=click.Choice(SELECTIONS, case_sensitive=False),
    default=SELECTIONS[0],
    show_default=True,
    help="How the checkpoints are chosen.",
)
@click.option("--count", default=30, show_default=True, metavar="N", help="How many are chosen.")
@click.option("--unlabelled", is_flag=True, help="The folders are no classes.")
@click.option("--out", metavar="FILE", help="Write the whole ranking as CSV.")
@options.override_preflight
@options.device
@options.as_json
@read_options
def rank(as_json: bool, read_keys: dict[str, Any], **arguments: Any) -> None:
    """Order images, or a run's candidates, so that likely errors come first.

    \b
    Examples:
      gen-testing rank photos --checkpoints training/photos --out ranking.csv
      gen-testing rank new-photos --classifier timm:resnet18.a1_in1k --referee text
      gen-testing rank runs/mnist
    """
    options.print_result(command.rank(**arguments, **read_keys), as_json)
