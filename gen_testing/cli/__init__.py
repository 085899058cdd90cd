"""The command line: one thin file for each command."""

from gen_testing.cli.group import main

__all__ = ["main"]
