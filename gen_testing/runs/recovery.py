"""Copy the readable parts of a damaged run to a new one. `generate` searches lost blocks again."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, writing_to
from gen_testing.runs import integrity
from gen_testing.runs.blocks import Block
from gen_testing.runs.database import (
    DATABASE,
    access_error,
    check_version,
    connect,
    creating_database,
)
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.rows import arm_rows, block_row
from gen_testing.runs.schema import insert
from gen_testing.runs.store import Store
from gen_testing.runs.upgrades import is_too_old_for
from gen_testing.runs.writing import check_folder_is_free
from gen_testing.utils.locking import lock_folder
from gen_testing.utils.ranges import Ranges
from stylegan2_ada.atomic import remove_stale_partials

_MISSES = 2000  # keys in a row that cannot be read, after which a table is taken to have ended
_LOSSES = {
    "blocks": "A part of the search is lost. Resuming the run does it again.",
    "votes": "Votes are lost, apart from those counted above. `annotate` asks for them again.",
    "excluded": "The list of excluded validators is incomplete. Check it in the panel.",
    "sample": "Part of the random sample is lost. Draw it again with --sample.",
    "meta": "The preflight, the software versions or the number of validators may be lost.",
}


def recover(folder: Path, out: Path) -> list[str]:
    """Copy `folder` to `out` without changing it, and return a sentence for each known loss."""
    with connect(folder) as db:
        db.execute("PRAGMA writable_schema = ON")  # which lets SQLite read a truncated file
        old = Store(folder, db)
        try:
            check_version(db, folder)
            facts = integrity.RunFacts.of(old)
        except (sqlite3.DatabaseError, UnicodeError) as error:
            raise access_error([folder], error) or InputError(
                f"Nothing can be recovered from {folder / DATABASE} ({error}). Restore it from a "
                "copy, or search again: the same settings give the same ids, so exported votes "
                "can be imported."
            ) from error
        with lock_folder(out, KINDS[facts.settings.workload].command), writing_to(out):
            check_folder_is_free(out)
            remove_stale_partials(out)
            with creating_database(out) as new:
                lost = _Recovery(old, new, facts).run()
    return [_LOSSES[table] for table in lost]


class _Recovery:
    def __init__(self, old: Store, new: sqlite3.Connection, facts: integrity.RunFacts) -> None:
        self._old = old
        self._new = new
        self._facts = facts
        self._images: set[str] = set()
        self._incomplete: set[str] = set()  # the tables of which rows are lost

    def run(self) -> list[str]:
        settings = self._facts.settings
        insert(self._new, "arms", arm_rows(settings))
        self._copy("meta", lambda row: isinstance(self._old.meta(row["key"]), dict))
        self._new.execute("DELETE FROM meta WHERE key = 'stress'")  # `generate` draws it again
        self._new.execute("INSERT OR IGNORE INTO meta (key, value) VALUES ('versions', '{}')")
        self._copy("images", lambda row: integrity.is_image(row["image"], row["png"]))
        self._images = {key for (key,) in self._new.execute("SELECT image FROM images")}
        self._copy(
            "examples",
            lambda row: integrity.is_example(row, settings) and row["image"] in self._images,
        )
        if not self._new.execute("SELECT 1 FROM examples").fetchone():
            raise InputError(
                f"Nothing can be recovered from {self._old.folder}: its plain images are lost. "
                "Restore it from a copy, or search again."
            )
        self._copy("votes", lambda row: integrity.is_vote(row, settings))
        self._copy("served", lambda row: row["served"] in ("rank", "score"))
        self._new.execute("DELETE FROM served WHERE vote NOT IN (SELECT vote FROM votes)")
        self._copy("short_lists", lambda row: all(map(str.isdecimal, row["options"].split())))
        self._new.execute("DELETE FROM short_lists WHERE vote NOT IN (SELECT vote FROM votes)")
        self._copy("excluded", lambda row: isinstance(row["validator"], str))
        self._copy("sample", lambda row: integrity.is_probability(row["probability"]))
        self._copy("model_labels", lambda row: isinstance(row["label"], str))
        self._copy("untouched", self._is_untouched_photo)
        for row in self._readable("blocks"):
            self._copy_block(row["block"])
        return [table for table in _LOSSES if table in self._incomplete]

    def _is_untouched_photo(self, row: sqlite3.Row) -> bool:
        image = dict(row).get("image")
        has_image = image is None or image in self._images
        return has_image and integrity.is_untouched_photo(row, self._facts.settings)

    def _copy(self, table: str, is_sound: Callable[[sqlite3.Row], bool]) -> None:
        for row in self._readable(table):
            with suppress(sqlite3.IntegrityError, ValueError, TypeError, LookupError):
                if _try_call(is_sound, row):
                    insert(self._new, table, [dict(row)])
                    continue
            self._incomplete.add(table)

    def _readable(self, table: str) -> Iterator[sqlite3.Row]:
        """Yield a table's rows. Past a damaged page, try key after key until one can be read."""
        if is_too_old_for(self._old.db, table):
            return
        query = f"SELECT rowid FROM {table} NOT INDEXED WHERE rowid >= ? LIMIT 1"
        key = 0
        misses = 0
        while misses < _MISSES:
            try:
                following = self._old.rows(query, key)
                if not following:
                    return
                key = max(following[0][0], key)
                yield from self._old.rows(f"SELECT * FROM {table} WHERE rowid = ?", key)
                misses = 0
            except (sqlite3.DatabaseError, UnicodeError, OverflowError):
                misses += 1
                self._incomplete.add(table)
            key += 1

    def _copy_block(self, number: int) -> None:
        """Copy all of a block, or nothing."""
        tables = _try_call(self._read_block, number)
        if tables is None:
            self._incomplete.add("blocks")
            return
        self._new.execute("SAVEPOINT block")
        try:
            for table, rows in tables.items():
                insert(self._new, table, list(map(dict, rows)))
        except sqlite3.IntegrityError:  # such as a row that is there twice
            self._new.execute("ROLLBACK TO block")
            self._incomplete.add("blocks")
        self._new.execute("RELEASE block")

    def _read_block(self, number: int) -> dict[str, Sequence[Any]] | None:
        seeds, tables = integrity.read_block(self._old.db, number)
        if not integrity.is_block(number, seeds, tables, self._facts):
            return None
        if not integrity.images_of(tables) <= self._images:
            return None
        groups = self._facts.settings.class_groups
        block = Block(number, Ranges.parse(seeds), classes=groups[number % len(groups)])
        # `scan` scores the field photos again, and stores the referee's words and checks.
        scores = [] if tables["field"] else self._scores(tables["flips"])
        return {"blocks": [block_row(block)], **tables, "scores": scores}

    def _scores(self, flips: Sequence[sqlite3.Row]) -> list[sqlite3.Row]:
        query = "SELECT * FROM scores WHERE image = ? AND class = ?"
        wanted = flips if "referee" in self._facts.models else []
        rows = [self._old.rows(query, flip["image"], flip["class"])[0] for flip in wanted]
        if not all(integrity.is_probability(row["score"]) for row in rows):
            raise ValueError("a score has changed")
        return rows


def _try_call(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except Exception:  # a damaged value can cause any
        return None
