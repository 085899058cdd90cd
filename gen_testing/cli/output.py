"""Write to the terminal. Names from files and models may hold control characters."""

import click

from gen_testing.utils.formatting import printable


def echo(text: str, *, err: bool = False) -> None:
    """Print a line with its control characters escaped."""
    click.echo(printable(text), err=err)  # noqa: TID251
