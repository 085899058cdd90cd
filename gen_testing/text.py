"""Text files as people save them, and users' text on its way into a spreadsheet."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from gen_testing.errors import InputError

_FORMULA = ("=", "+", "-", "@")


def read_text(path: Path, limit_mib: int) -> str:
    """UTF-8, UTF-16 or what older Windows programs call ANSI, with any line ending."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_mib * 2**20 + 1)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check its name.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Name a text file.") from error
    if len(content) > limit_mib * 2**20:
        raise InputError(f"{path} is over the limit of {limit_mib} MiB. Split it, or name another.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save it as plain text (CSV).")
    for encoding in _encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    raise InputError(f"{path} is not text in an encoding that is known here. Save it as UTF-8.")


def _encodings(content: bytes) -> tuple[str, ...]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16", "utf-32"
    if b"\0" in content[:2]:
        return ("utf-16-be" if content[0] == 0 else "utf-16-le",)
    return "utf-8-sig", "cp1252"


def as_text(text: str) -> str:
    """Keep a spreadsheet from reading a user's text as a formula."""
    return f"'{text}" if text.lstrip("' \t\r\n").startswith(_FORMULA) else text


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell) != cell else cell


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Strings go through `as_text`, and None becomes an empty cell."""
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return content.getvalue().encode(errors="replace")
