"""candidates.csv and the candidates' PNG files, which `run.db` can always rebuild."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gen_testing.errors import InputError, writing_to
from gen_testing.runs.run import COLUMNS, Run
from gen_testing.runs.store import Store
from gen_testing.utils.locking import lock_folder
from gen_testing.utils.text_files import csv_bytes
from stylegan2_ada.atomic import remove_stale_partials, write_atomically

TABLE = "candidates.csv"
PICTURES = "candidates"
PAGE = "report.html"
DRAFT_MARK = ".draft"  # beside a page that was written before its run
_OUR_PICTURE = re.compile(r"x[0-9a-f]{15}\.png")


def is_our_id(name: str) -> bool:
    """Whether `name` has the form of a candidate's id, and so is safe in a file name."""
    return bool(_OUR_PICTURE.fullmatch(f"{name}.png"))


def write_derived(store: Store) -> int:
    """Bring the files in line with the record, and count the changes. Needs the run's lock."""
    pictures = store.folder / PICTURES
    changed = 0

    def rows() -> Iterator[Iterable[object]]:
        nonlocal changed
        for candidate in Run(store).iter_with_recipes():
            name = f"{candidate.id}.png"
            if not is_our_id(candidate.id):
                raise sqlite3.DatabaseError(f"{candidate.id!r} is no candidate's id")
            changed += _refresh(pictures / name, store.png(candidate.image_key))
            stale.discard(name)
            yield map(candidate.to_row().get, COLUMNS)

    # In no transaction, which would keep votes waiting. The lock keeps the candidates still.
    with writing_to(store.folder):
        pictures.mkdir(exist_ok=True)
        remove_stale_partials(store.folder, pictures)
        stale = {path.name for path in pictures.iterdir() if _OUR_PICTURE.fullmatch(path.name)}
        table = csv_bytes(COLUMNS, rows())
        changed += _refresh(store.folder / TABLE, table)
        for name in stale:
            (pictures / name).unlink()
    return changed + len(stale)


def restore_derived(store: Store) -> None:
    """Rebuild the files if candidates.csv is missing or outdated, and the run is writable."""
    with suppress(InputError, OSError):
        table = store.folder / TABLE
        if not table.is_file() or _is_outdated(table.read_bytes(), store):
            with lock_folder(store.folder, "generate"):
                write_derived(store)


def _is_outdated(table: bytes, store: Store) -> bool:
    """Whether it lacks candidates, or names a class by its folder and not its readable name."""
    settings = store.settings()
    replaced = set(settings.names) - set(settings.readable_names)
    names = set(re.findall(rb"^x(?:[^,]*,){6}([^,]*)", table, re.MULTILINE))
    is_renamed = any(name.decode(errors="replace") in replaced for name in names)
    return is_renamed or table.count(b"\nx") != store.count_candidates()


def _refresh(path: Path, content: bytes) -> bool:
    if path.is_file() and path.read_bytes() == content:
        return False
    write_atomically(path, content, durable=False)
    return True
