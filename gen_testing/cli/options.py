"""Options that several commands take."""

import json
from collections.abc import Mapping

import click

config = click.option(
    "--config", metavar="NAME|FILE", help="A preset or a TOML file.  [default: mnist]"
)
generator = click.option(
    "--generator", metavar="FILE", help="Our .safetensors checkpoint, or an NVIDIA .pkl."
)
classes = click.option("--classes", metavar="0-9", help="Class indices.  [default: all]")
cutoff = click.option(
    "--cutoff", type=int, metavar="N", help="Truncate only the layers below N.  [default: all]"
)
device = click.option(
    "--device", metavar="NAME", help="cpu, cuda or cuda:N.  [default: the best one present]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")


def print_json(value: Mapping[str, object]) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
