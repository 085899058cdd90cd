"""Tables for the terminal."""

from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from gen_testing.utils.formatting import printable_line


def format_table(rows: list[list[str]], gap: int = 1) -> Iterator[str]:
    rows = [list(map(printable_line, row)) for row in rows]
    first, *widths = (max(map(_width, column)) for column in zip(*rows, strict=True))
    yield ""
    for name, *cells in rows:
        padded = name + " " * (first - _width(name))
        yield (" " * gap).join([padded, *map(str.rjust, cells, widths)]).rstrip()
    yield ""


def _width(text: str) -> int:
    """In a terminal's columns."""
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
