"""Users' text in places that have room for one line: a table cell, a list item, an attribute."""

from gen_testing.phrases import printable


def printable_line(text: str) -> str:
    """As `printable`, and with newlines and tabs written as escapes too."""
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")
