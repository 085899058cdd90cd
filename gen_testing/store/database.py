"""Opening and reading `run.db`, the record of a run."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError, newer_format_error, writing_to
from gen_testing.images import Pixels, decode_png
from gen_testing.store.integrity import first_damage
from gen_testing.utils.atomic import atomic_path
from gen_testing.utils.paths import PathLike, as_path, is_file
from gen_testing.utils.ranges import Ranges

DATABASE = "run.db"
FORMAT_VERSION = 2
_APPLICATION_ID = 0x47454E54
_BUSY_SECONDS = 60
_UNWRITABLE = ("SQLITE_READONLY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PERM")

_ORDER = "SELECT id FROM flips WHERE failed IS NULL ORDER BY arm, class, seed, id"
_CANDIDATES = """
    SELECT flips.*, arms.name AS arm_name, arms.probe, arms.schedule, trials.psi_accept, score
    FROM flips CROSS JOIN arms USING (arm) CROSS JOIN trials USING (block, arm, class, seed)
        LEFT JOIN scores USING (image, class)
    WHERE id IN ({})
"""
_PAGE = 500  # SQLite before 3.32 takes at most 999 values in one statement


class Domain(NamedTuple):
    """Images can be compared, or judged together, only within one."""

    names: tuple[str, ...]
    shape: tuple[int, ...]


class Store:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder, self.db = folder, db

    def meta(self, key: str) -> dict[str, Any]:
        row = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        try:
            return dict(json.loads(row[0]))
        except (TypeError, ValueError) as error:
            raise sqlite3.DatabaseError(f"its {key} cannot be read") from error

    def preflight(self) -> dict[str, Any] | None:
        has_one = self.rows("SELECT 1 FROM meta WHERE key = 'preflight'")
        return self.meta("preflight") if has_one else None

    def settings(self) -> Settings:
        try:
            return Settings.model_validate(self.meta("settings"))
        except ValidationError as error:
            raise sqlite3.DatabaseError("its settings cannot be read") from error

    def domain(self) -> Domain:
        (image,) = self.rows("SELECT image FROM examples LIMIT 1")[0]
        return Domain(self.settings().names, self.pixels(image).shape)

    def examples(self, role: str) -> list[tuple[int, bytes]]:
        """The class and the PNG of each."""
        rows = self.rows("SELECT class, image FROM examples WHERE role = ? ORDER BY rowid", role)
        return [(label, self.png(image)) for label, image in rows]

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.db.execute(query, values).fetchall()

    def candidates(self) -> Iterator[sqlite3.Row]:
        """In the order of candidates.csv. In pages, which spares memory and lets others write."""
        yield from self._flips([name for (name,) in self.db.execute(_ORDER)])

    def _flips(self, ids: list[str]) -> Iterator[sqlite3.Row]:
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            query = _CANDIDATES.format(", ".join("?" * len(page)))
            found = {row["id"]: row for row in self.rows(query, *page)}
            yield from (found[name] for name in page if name in found)

    def named(self, ids: str | Iterable[str]) -> list[sqlite3.Row]:
        """The candidates with these ids. A text may hold several, with commas."""
        names = [name.strip() for name in (ids.split(",") if isinstance(ids, str) else ids)]
        possible = list(filter(str.isascii, names))  # SQLite cannot take undecodable text
        rows = {row["id"]: row for row in self._flips(possible) if not row["failed"]}
        if unknown := [name for name in names if name not in rows]:
            raise InputError(
                f"{self.folder} has no candidate {unknown[0]!r}. Take an id from candidates.csv."
            )
        return [rows[name] for name in names]

    def count_candidates(self) -> int:
        return int(self.rows("SELECT count(*) FROM main.flips WHERE failed IS NULL")[0][0])

    def searched(self) -> Ranges:
        """The integers of the blocks that are committed."""
        blocks = self.rows("SELECT seeds FROM blocks")
        return Ranges.of(part for (text,) in blocks for part in Ranges.parse(text).parts)

    def png(self, image: str) -> bytes:
        row = self.db.execute("SELECT png FROM images WHERE image = ?", (image,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"image {image} is missing")
        return bytes(row[0])

    def pixels(self, image: str) -> Pixels:
        try:
            return decode_png(self.png(image))
        except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three
            raise sqlite3.DatabaseError(f"image {image} cannot be read") from error

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """All or nothing; for a reader, one consistent view while a search goes on."""
        self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self.db:
            yield


def has_run(folder: Path) -> bool:
    return is_file(folder / DATABASE)


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    with open_stores([folder]) as (store,):
        yield store


@contextmanager
def open_stores(runs: Iterable[PathLike]) -> Iterator[list[Store]]:
    """A run that is named twice is opened once. Errors that a record causes come out as advice."""
    folders: dict[str, Path] = {}
    for folder in map(as_path, runs):
        folders.setdefault(os.path.realpath(folder), folder)
    if not folders:
        raise InputError("No run is named. Name the --out folder of `gen-testing generate`.")
    with ExitStack() as stack:
        stores = [_prepared(f, stack.enter_context(connect(f))) for f in folders.values()]
        try:
            yield stores
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # a damaged value can cause any
            raise _blame(stores, error) or error from None


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < (3, 26):
        raise InputError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and runs need 3.26 or newer. Use "
            "another Python, such as conda's or uv's."
        )


def connect(folder: Path) -> closing[sqlite3.Connection]:
    path = folder / DATABASE
    if is_file(folder):
        raise InputError(f"{folder} is a file, not a run. Name the folder that holds {DATABASE}.")
    if not has_run(folder):
        raise InputError(
            f"{folder} is not a run: it has no {DATABASE}. Name the --out folder of "
            "`gen-testing generate`."
        )
    check_sqlite()
    try:
        # By its path, since SQLite takes no URI of a network share. It reads if it cannot write.
        db = sqlite3.connect(
            path.absolute(), timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot read {path}: {error}. Check its permissions.") from error
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA temp_store = MEMORY")
    return closing(db)


def _prepared(folder: Path, db: sqlite3.Connection) -> Store:
    try:
        db.execute("PRAGMA foreign_keys = ON")
        if checked_version(db, folder) == 1:  # read as it is: it may be read-only, or shared
            db.executescript(_added_tables().replace("CREATE TABLE", "CREATE TEMP TABLE"))
        db.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut
    except (sqlite3.DatabaseError, UnicodeError) as error:
        raise obstacle([folder], error) or damaged(folder, error) from error
    return Store(folder, db)


@contextmanager
def creating_database(folder: Path) -> Iterator[sqlite3.Connection]:
    """Yield empty tables to fill. The file appears whole, or not at all."""
    with writing_to(folder):
        try:
            with (
                atomic_path(folder / DATABASE) as partial,
                closing(sqlite3.connect(partial.absolute(), isolation_level=None)) as db,
            ):
                db.execute("PRAGMA journal_mode = MEMORY")  # a killed process leaves no journal
                schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
                db.executescript(f"BEGIN;\n{schema} COMMIT;")
                upgrade(db)
                db.execute("BEGIN")
                yield db
                db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from error


def upgrade(db: sqlite3.Connection) -> None:
    """Bring the file to the newest format, in one transaction."""
    if db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
        tables = _added_tables().replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS")
        db.executescript(
            f"BEGIN IMMEDIATE;\n{tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
        )
    for (name,) in db.execute(
        "SELECT name FROM sqlite_temp_master WHERE type = 'table'"
    ).fetchall():
        db.execute(f"DROP TABLE temp.{name}")


def _added_tables() -> str:
    return Path(__file__).with_name("version_2.sql").read_text(encoding="utf-8")


def checked_version(db: sqlite3.Connection, folder: Path) -> int:
    path = folder / DATABASE
    if not db.execute("PRAGMA page_count").fetchone()[0]:
        raise InputError(f"{path} is empty. Restore it from a copy, or generate into a new folder.")
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} was not written by gen-testing. Name another folder.")
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise newer_format_error(path, version, FORMAT_VERSION)
    return version


def damaged(folder: Path, cause: object) -> InputError:
    return InputError(
        f"{folder / DATABASE} is damaged ({' '.join(str(cause).split())[:200]}). Restore it from a "
        f"copy, or keep what can be read with `gen-testing doctor {folder} --recover NEW_FOLDER`."
    )


def _blame(stores: list[Store], error: Exception) -> InputError | None:
    if advice := obstacle([store.folder for store in stores], error):
        return advice
    for store in stores:
        if cause := first_damage(store):
            return damaged(store.folder, cause)
    return damaged(stores[0].folder, error) if isinstance(error, sqlite3.DatabaseError) else None


def obstacle(folders: list[Path], error: Exception) -> InputError | None:
    """What is in the way of a record that is sound."""
    code = getattr(error, "sqlite_errorname", "")
    locked = [f for f in folders if not all(os.access(p, os.W_OK) for p in (f, f / DATABASE))]
    paths = " or ".join(str(folder / DATABASE) for folder in locked or folders)
    if code.startswith(_UNWRITABLE):
        return InputError(
            f"Cannot write to {paths}: {error}. What was committed is intact. Check the "
            "permissions and the free space, then run the command again."
        )
    if code.startswith("SQLITE_BUSY"):
        return InputError(
            f"{paths} stays locked by another program. Close that, and run the command again."
        )
    return None
