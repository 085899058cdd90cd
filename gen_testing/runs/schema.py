"""The tables of `run.db`, which the numbered files in `migrations/` define.

File N brings a database from format version N − 1 to N. A released file never changes. A new one
may add tables, and columns that can be NULL, so that an older run can be read without an upgrade.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("[0-9][0-9][0-9]_*.sql"))
FORMAT_VERSION = len(MIGRATIONS)
BLOCK_TABLES = ("timings", "trials", "nudges", "flips")  # their rows belong to a block and an arm
PHOTO_TABLES = ("photos", "rates", "field")  # their rows belong to a block only

Row = Mapping[str, Any]  # values by column name

_ON_CONFLICT = {
    "images": "(image) DO NOTHING",
    "model_labels": "(image) DO NOTHING",
    "meta": "(key) DO UPDATE SET value = excluded.value",
    "scores": "(image, class) DO UPDATE SET score = excluded.score",
    # For a block that gains integers:
    "blocks": "(block) DO UPDATE SET seeds = excluded.seeds",
    "timings": "(block, arm) DO UPDATE SET seconds = seconds + excluded.seconds",
    "nudges": "(block, arm) DO UPDATE SET nudges = nudges + excluded.nudges",
}


def read_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def upgrade(db: sqlite3.Connection) -> None:
    """Apply the migrations that the file lacks, in one transaction."""
    for kind, name in db.execute("SELECT type, name FROM sqlite_temp_master").fetchall():
        db.execute(f"DROP {kind} temp.{name}")
    if read_version(db) < FORMAT_VERSION:
        db.execute("BEGIN IMMEDIATE")
        with db:
            # Read the version again, since another process may have upgraded the file meanwhile.
            for file in MIGRATIONS[read_version(db) :]:
                for statement in _split_statements(file):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@cache
def newest_columns() -> dict[str, list[str]]:
    """The column names of each table in the newest format."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        upgrade(db)
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        query = "SELECT name FROM pragma_table_info(?)"
        return {table: [name for (name,) in db.execute(query, (table,))] for (table,) in tables}


def insert(db: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    """Insert rows that all have the same keys. Keys that are not columns are ignored."""
    if rows:
        columns = [name for name in newest_columns()[table] if name in rows[0]]
        conflict = f"ON CONFLICT {_ON_CONFLICT[table]}" if table in _ON_CONFLICT else ""
        values = ", ".join(f":{name}" for name in columns)
        db.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values}) {conflict}", rows
        )


def _split_statements(file: Path) -> Iterator[str]:
    """Yield the statements one by one, since `executescript` would commit the transaction."""
    statement = ""
    for line in file.read_text(encoding="utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
