"""`votes export` and `votes pack`: answers and blind images on their way out."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, writing_to
from gen_testing.images import data_uri
from gen_testing.paths import PathLike, as_path, is_file, prepare_file
from gen_testing.runs.derived import TABLE
from gen_testing.sheets import MAX_MIB
from gen_testing.templating import render
from gen_testing.text import csv_bytes, read_text
from gen_testing.validation.ledger import Ledger, open_ledger
from gen_testing.validation.planning import prepare_study
from gen_testing.validation.queue import CHECK_EVERY
from gen_testing.validation.votes import ORIGINS, Item, answer_name
from stylegan2_ada.files import write_atomically

_COLUMNS = ("id", "validator", "answer", "origin", "round", "excluded", "time", "seconds", "order")
_SHOWN_PIXELS = 140


def export_votes(*runs: PathLike, file: PathLike) -> int:
    """Write every standing vote on a candidate as CSV, and return how many there are."""
    path = as_path(file)
    if path.suffix.lower() != ".csv" or path.name == TABLE:
        raise InputError(f"Cannot export votes to {path}. Name a file such as votes.csv last.")
    if is_file(path) and read_text(path, MAX_MIB).partition("\n")[0] not in (
        "",
        ",".join(_COLUMNS),
        ",".join(_COLUMNS[:-1]),
    ):
        raise InputError(
            f"{path} is no earlier export, and may hold answers. Name a new file, or did you "
            "mean `votes import`?"
        )
    with open_ledger(runs) as ledger:
        rows = sorted(_rows(ledger), key=lambda row: (row[0], row[4], row[6]))
    prepare_file(path)
    with writing_to(path):
        write_atomically(path, csv_bytes(_COLUMNS, rows))
    return len(rows)


def _rows(ledger: Ledger) -> Iterator[tuple[Any, ...]]:
    ids: dict[str, str] = {}  # identical images stand once, under their first id
    for entry in sorted(entry for run in ledger.runs for entry in run.entries):
        ids.setdefault(entry.image, entry.id)
    for image, name in ids.items():
        for vote in (vote for origin in ORIGINS for vote in ledger.votes(Item(image), origin)):
            yield (
                name,
                vote.validator,
                answer_name(vote.answer or 0, ledger.names),
                vote.origin,
                vote.round,
                "yes" if vote.who in ledger.excluded else "",
                datetime.fromtimestamp(vote.at, UTC).isoformat(timespec="milliseconds"),
                vote.seconds,
                vote.served or "random",
            )


def pack(
    runs: Sequence[PathLike],
    out: PathLike,
    *,
    validators: int | None,
    sample: int | None,
    only_open: bool,
    with_checks: bool,
    origin: str,
) -> dict[str, int]:
    """Write the images under blind ids, a sheet to fill in and a page to look at."""
    folder = as_path(out)
    with writing_to(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and may hold answers. Use another --out.")
    with open_ledger(runs) as ledger:
        prepare_study(ledger, validators, sample)
        items = [
            Item(image) for image in ledger.asked if not only_open or ledger.wanted(image, origin)
        ]
        if not items:
            raise InputError("No image needs another answer. Leave out --open to pack them all.")
        if with_checks:
            checks = sorted((Item(image, 0) for image in ledger.checks), key=lambda i: i.blind_id)
            items += checks[: len(items) // (CHECK_EVERY - 1) + 1]
        with writing_to(folder):
            _write_pack(ledger, {item.blind_id: item for item in items}, folder)
        return {"images": len(items), "is_sample": ledger.is_sample}


def _write_pack(ledger: Ledger, items: dict[str, Item], folder: Path) -> None:
    files = {name: f"images/{name}.png" for name in sorted(items)}  # the order tells nothing
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        (folder / file).write_bytes(ledger.png(items[name]))

    store = ledger.runs[0].store
    size = store.domain().shape[0]
    page = render(
        Path(__file__).with_name("pack.html"),
        files=files,
        names=ledger.names,
        examples=[(label, data_uri(png)) for label, png in store.examples("example")],
        side=size * max(_SHOWN_PIXELS // size, 1),
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    rows = ((name, "", "", file) for name, file in files.items())
    (folder / "answers.csv").write_bytes(csv_bytes(("id", "validator", "answer", "file"), rows))
