"""`gen-testing compare`"""

from collections.abc import Iterator
from typing import Any

import click

from gen_testing.analysis.comparing import command
from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.output import echo
from gen_testing.reports.score_wording import format_error_rate
from gen_testing.reports.text_tables import format_table
from gen_testing.results import Compared
from gen_testing.utils.formatting import format_percent, printable_line

_HEADINGS = {"stress": "stress sample", "real": "real images", "conditions": "under conditions"}
_LISTED = 5


@click.command()
@click.argument("models", metavar="MODEL MODEL...", nargs=-1, required=True)
@click.option(
    "--config",
    metavar="NAME|FILE",
    help="For the generator, the referee and the preprocessing.  [default: mnist, or none with "
    "--data]",
)
@click.option(
    "--data",
    metavar="PATH",
    help="Labelled photos to compare on. With a generator, real images beside the stress sample.",
)
@options.generator
@options.referee
@options.listed("--conditions", metavar="NAME[=CAP],...", help="For photos, as for `scan`.")
@click.option(
    "--limit",
    type=int,
    metavar="N",
    help="The number of photos, or the size of the stress sample.  [default: 400; 12000]",
)
@click.option(
    "--preprocess",
    metavar="NAME|auto",
    multiple=True,
    help="As for `scan`: once for all models, or once for each.  [default: auto]",
)
@click.option("--out", metavar="DIR", help="For the page.  [default: comparisons/<models>]")
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 1 if a model is worse than the first, beyond chance.",
)
@options.device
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
      gen-testing compare old.onnx new.onnx --config fashion-mnist
      gen-testing compare model.onnx quantised.onnx --data photos --fail-if-worse
    """
    result = command.compare(*models, **arguments, **read_keys)
    if as_json:
        options.print_json(result)
    else:
        echo("\n".join(map(printable_line, _summary(result))))
    click.get_current_context().exit(int(fail_if_worse and result.is_worse))


def _summary(result: Compared) -> Iterator[str]:
    yield result.verdict
    rows = [["error rate (95% interval)"]]
    rows[0] += [_HEADINGS.get(key, key) for key in result.models[0]["sets"]]
    for model in map(result.models.__getitem__, result.ranking):
        rows.append([model["name"], *map(format_error_rate, model["sets"].values())])
    yield from format_table(rows, gap=3)
    changes = [c for c in result.weakness_changes if c["change"] in ("appeared", "went")]
    for change in changes[:_LISTED]:
        before, after = map(format_percent, change["rates"])
        heading = "New in" if change["change"] == "appeared" else "Gone in"
        name = result.models[change["model"]]["name"]
        yield f"{heading} {name}: {change['name']}, from {before} to {after}."
    on_photos = "conditions" in result.models[0]["sets"]
    if on_photos and any(pair["outcome"] == "cannot tell" for pair in result.differences):
        yield "More photos may decide it. If you have more, raise --limit."
    yield f"Wrote {result.page}."
