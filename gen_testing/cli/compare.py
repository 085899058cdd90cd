"""`gen-testing compare`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.feed_options import feed_options
from gen_testing.commands import compare as command
from gen_testing.errors import InputError


@click.command()
@click.argument("models", metavar="MODEL MODEL...", nargs=-1, required=True)
@click.option(
    "--config",
    metavar="NAME|FILE",
    help="For the generator, the referee and the preprocessing.  [default: mnist, or none with "
    "--data or --field]",
)
@click.option(
    "--data",
    metavar="PATH",
    help="Labelled photos to compare on. With a generator, real images beside the stress sample.",
)
@options.field
@options.generator
@options.referee
@options.describe
@options.listed("--conditions", metavar="NAME[=CAP],...", help="For photos, as for `scan`.")
@click.option(
    "--limit",
    type=int,
    metavar="N",
    help="The number of photos, or the size of the stress sample.  [default: until it can tell, "
    "from all photos or up to 12000 draws]",
)
@feed_options(for_each_model=True)
@click.option("--out", metavar="DIR", help="For the page.  [default: comparisons/<models>]")
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 1 if a model is worse than the first, beyond chance.",
)
@click.option(
    "--max-loss",
    type=float,
    metavar="POINTS",
    help="Exit 1 unless a larger loss against the first model is ruled out.",
)
@options.override_preflight
@options.device
@options.timeout
@options.as_json
@read_options
def compare(
    models: tuple[str, ...],
    fail_if_worse: bool,
    as_json: bool,
    read_keys: dict[str, Any],
    **arguments: Any,
) -> None:
    """Give several classifiers the same images, and say which is better.

    A MODEL is what --classifier takes, or a TOML file with its own [classifier] section. The first
    is the baseline.

    \b
    Examples:
      gen-testing compare old.onnx new.onnx --data photos
      gen-testing compare old.onnx new.onnx --data photos --field new-photos
      gen-testing compare old.onnx new.onnx --config fashion-mnist
      gen-testing compare model.onnx quantised.onnx --data photos --fail-if-worse
      gen-testing compare model.onnx quantised.onnx --data photos --max-loss 2
    """
    result = command.compare(*models, **arguments, **read_keys)
    options.print_result(result, as_json)
    is_gate = fail_if_worse or result.max_loss is not None
    if is_gate and not result.ranking:
        raise InputError(
            "A gate cannot pass without a verdict on the field photos. Give them labels, or a "
            "referee that can be trusted."
        )
    if is_gate and result.feeds_differ:
        raise InputError(
            "A gate cannot pass models that were only found to need different input. State each "
            "one's input, with a --preprocess, --fit or --labels for each model."
        )
    is_worse = result.is_worse or result.seems_worse
    has_failed = (is_gate and not result.ok) or (fail_if_worse and is_worse)
    click.get_current_context().exit(int(has_failed))
