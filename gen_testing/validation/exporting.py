"""Write the standing votes to a CSV file."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, writing_to
from gen_testing.runs.derived_files import TABLE
from gen_testing.runs.upgrades import OLD_VOTE_HEADERS
from gen_testing.runs.votes import Item
from gen_testing.utils.csv_tables import MAX_MIB
from gen_testing.utils.paths import is_file
from gen_testing.utils.text_files import csv_bytes, read_text
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.votes import ORIGINS, format_answer
from stylegan2_ada.atomic import write_atomically

_COLUMNS = ("id", "validator", "answer", "origin", "round", "excluded", "time", "seconds", "order")
_WITH_SHORT_LIST = (*_COLUMNS, "short_list")  # if any vote was given on one
# `fromtimestamp` would raise OSError for a damaged time, which reads as a fault of the disk.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def check_replaceable(path: Path) -> None:
    """Refuse a file that is not CSV, or that exists and is no earlier export."""
    if path.suffix.lower() != ".csv" or path.name == TABLE:
        raise InputError(f"Cannot export votes to {path}. Name a file such as votes.csv last.")
    header = read_text(path, MAX_MIB).partition("\n")[0] if is_file(path) else ""
    if header not in ("", ",".join(_COLUMNS), ",".join(_WITH_SHORT_LIST), *OLD_VOTE_HEADERS):
        raise InputError(
            f"{path} is no earlier export, and may hold answers. Name a new file, or did you "
            "mean `votes import`?"
        )


def write_votes(annotations: Annotations, path: Path) -> int:
    """Write all votes but those on attention checks, and return their number."""
    rows = list(_iter_rows(annotations))
    columns = _WITH_SHORT_LIST if any(row[-1] for row in rows) else _COLUMNS
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, csv_bytes(columns, (row[: len(columns)] for row in rows)))
    return len(rows)


def _iter_rows(annotations: Annotations) -> Iterator[tuple[Any, ...]]:
    ids: dict[str, str] = {}  # identical images stand once, under their first id
    for name, image in sorted(annotations.images_by_id.items()):
        ids.setdefault(image, name)
    for image, name in ids.items():
        votes = [vote for origin in ORIGINS for vote in annotations.get_votes(Item(image), origin)]
        for vote in sorted(votes, key=annotations.answer_order):  # an import keeps the rows' order
            yield (
                name,
                vote.validator,
                format_answer(vote.answer or 0, annotations.names, vote.other_label),
                vote.origin,
                vote.round,
                "yes" if vote.who in annotations.excluded else "",
                (_EPOCH + timedelta(seconds=vote.at)).isoformat(timespec="milliseconds"),
                vote.seconds,
                vote.served or "random",
                " ".join(map(str, vote.options or ())),
            )
