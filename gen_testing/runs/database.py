"""Open or create `run.db`, the record of a run, and explain SQLite's errors."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gen_testing.errors import InputError, newer_format_error, writing_to
from gen_testing.runs.integrity import find_damage
from gen_testing.runs.schema import FORMAT_VERSION, read_version, upgrade
from gen_testing.runs.store import Store
from gen_testing.runs.upgrades import emulate_newest_format
from gen_testing.utils.paths import PathLike, as_path, is_file
from stylegan2_ada.atomic import atomic_path

DATABASE = "run.db"
_APPLICATION_ID = 0x47454E54
_BUSY_SECONDS = 60
_UNWRITABLE = ("SQLITE_READONLY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PERM")


def has_run(folder: Path) -> bool:
    return is_file(folder / DATABASE)


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    with open_stores([folder]) as (store,):
        yield store


@contextmanager
def open_stores(runs: Iterable[PathLike]) -> Iterator[list[Store]]:
    """Open each run once. An error that damage or permissions cause becomes an InputError."""
    folders: dict[str, Path] = {}
    for folder in map(as_path, runs):
        folders.setdefault(os.path.realpath(folder), folder)
    if not folders:
        raise InputError(
            "No run is named. Name a folder that `gen-testing scan` or `generate` wrote."
        )
    with ExitStack() as stack:
        stores = [_open_store(f, stack.enter_context(connect(f))) for f in folders.values()]
        try:
            yield stores
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # a damaged value can cause any
            raise _explain_error(stores, error) or error from None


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
            f"{folder} is not a run: it has no {DATABASE}. Name a folder that "
            "`gen-testing scan` or `generate` wrote."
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


def _open_store(folder: Path, db: sqlite3.Connection) -> Store:
    try:
        db.execute("PRAGMA foreign_keys = ON")
        if check_version(db, folder) < FORMAT_VERSION:  # it may be read-only, or shared
            emulate_newest_format(db)
        db.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut
    except (sqlite3.DatabaseError, UnicodeError) as error:
        raise access_error([folder], error) or damage_error(folder, error) from error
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
                upgrade(db)
                db.execute("BEGIN")
                yield db
                db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from error


def check_version(db: sqlite3.Connection, folder: Path) -> int:
    path = folder / DATABASE
    if not db.execute("PRAGMA page_count").fetchone()[0]:
        raise InputError(f"{path} is empty. Restore it from a copy, or search into a new folder.")
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} was not written by gen-testing. Name another folder.")
    version = read_version(db)
    if version > FORMAT_VERSION:
        raise newer_format_error(path, version, FORMAT_VERSION)
    return version


def damage_error(folder: Path, cause: object) -> InputError:
    return InputError(
        f"{folder / DATABASE} is damaged ({' '.join(str(cause).split())[:200]}). Restore it from a "
        f"copy, or keep what can be read with `gen-testing doctor {folder} --recover NEW_FOLDER`."
    )


def _explain_error(stores: list[Store], error: Exception) -> InputError | None:
    """Explain `error` if one of the run databases is its cause."""
    advice = access_error([store.folder for store in stores], error)
    if advice:
        return advice
    for store in stores:
        cause = find_damage(store)
        if cause:
            return damage_error(store.folder, cause)
    if isinstance(error, sqlite3.DatabaseError):
        return damage_error(stores[0].folder, error)
    return None


def access_error(folders: list[Path], error: Exception) -> InputError | None:
    """Explain an error that comes from permissions, disk space or a lock, and not from damage."""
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
