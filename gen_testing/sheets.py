"""Reading a table as spreadsheets and crowd platforms save it."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from gen_testing.errors import InputError
from gen_testing.text import from_text, read_text

MAX_MIB = 256
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50  # how far down the header may stand


def folded(cell: str) -> str:
    """For comparing: no case, no odd spacing, no invisible characters."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell)
        cell = "".join(c for c in cell if unicodedata.category(c) != "Cf")
    return " ".join(cell.casefold().split())


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    synonyms: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, as a spreadsheet shows it, and its cells by column.

    The header decides the separator. Titles above it, empty rows, repeats of the header and
    other columns are passed over. A column that is absent may go by the first of its `synonyms`.
    """
    text = read_text(path, MAX_MIB)
    separator, first, header, written = _find_header(path, text, required, synonyms or {})
    for name in (*required, *optional):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Keep one.")
    places = {name: header.index(name) for name in (*required, *optional) if name in header}

    lines, number = islice(io.StringIO(text), first, None), first
    try:
        for number, cells in enumerate(
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first + 1
        ):
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{path}, row {number}: it has more cells than the header. Give every column "
                    f"a name, and put quotes around text that holds {separator!r}."
                )
            row = {
                name: from_text("".join(cells[at : at + 1]).strip()) for name, at in places.items()
            }
            if any(row.values()) and any(folded(row[n]) != written[places[n]] for n in required):
                yield number, row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: {error}. Check its quotes, or save it again as CSV."
        ) from error


def _find_header(
    path: Path, text: str, required: Sequence[str], synonyms: Mapping[str, Sequence[str]]
) -> tuple[str, int, list[str], list[str]]:
    """The separator, the header's line, and its columns under our names and as written."""
    lacking = list(required)
    for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            (cells,) = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
            written = [folded(cell).lstrip("# ") for cell in cells]
            header = list(written)
            for name, others in synonyms.items():
                if used := [other for other in (name, *others) if other in written]:
                    header[written.index(used[0])] = name
            if set(required) <= set(header):
                return separator, number, header, written
            lacking = min(lacking, [name for name in required if name not in header], key=len)
    if len(lacking) == 1 < len(required):
        flag = ", or pass --validator NAME" if lacking == ["validator"] else ""
        raise InputError(f"{path} has no column called {lacking[0]!r}. Add it{flag}.")
    raise InputError(
        f"{path} has no header row with the columns {', '.join(required)}. Add one at its top."
    )
