"""Options that several commands take."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from gen_testing.validation.votes import ORIGINS


def listed(*names: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that holds a list. Repeating it adds to the list."""
    return click.option(
        *names,
        multiple=True,
        callback=lambda _, __, given: ",".join(given) if given else None,
        **attributes,
    )


config = click.option(
    "--config", metavar="NAME|FILE", help="A preset or a TOML file.  [default: mnist]"
)
generator = click.option(
    "--generator", metavar="FILE", help="Our .safetensors checkpoint, or an NVIDIA .pkl."
)
classes = listed("--classes", metavar="0-9", help="Class indices.  [default: all]")
cutoff = click.option(
    "--cutoff", type=int, metavar="N", help="Truncate only the layers below N.  [default: all]"
)
device = click.option(
    "--device", metavar="NAME", help="cpu, cuda or cuda:N.  [default: the best one present]"
)
runs = click.argument("runs", metavar="RUN...", nargs=-1, required=True)
validators = click.option(
    "--validators",
    type=int,
    metavar="N",
    help="How many see each image.  [default: 2, or as before]",
)
sample = click.option(
    "--sample", type=int, metavar="N", help="Judge only N random candidates, spread over the arms."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")


def origin(help: str, default: str | None = None) -> Callable[[Any], Any]:
    kind = click.Choice(ORIGINS, case_sensitive=False)
    return click.option("--origin", type=kind, default=default, help=help)


def print_json(value: Mapping[str, object]) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
