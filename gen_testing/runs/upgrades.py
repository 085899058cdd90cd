"""Bring what an earlier release stored into today's shape, so that no other code needs to know it.

A run is changed only when a search goes on in it, or when a vote needs a newer table. The files in
`migrations/` do that. Until then it is read through the functions here.
"""

import copy
import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

from gen_testing.images import Pixels, decode_png
from gen_testing.runs.schema import MIGRATIONS, newest_columns, read_version

ASSUMED_STABILITY = 0.3  # of a fault that was exported before stability was measured
OLD_VOTE_HEADERS = ("id,validator,answer,origin,round,excluded,time,seconds",)  # of `votes export`
_MEASURED_AT_ONCE = 256

# For each key of the table `meta`, the values that early runs lack.
_META_DEFAULTS: dict[str, dict[str, Any]] = {
    "preflight": {"stated": ["range", "fit"]},  # so that advice repeats those flags
    "detected": {"scaling": None, "without_label": [], "ignored_labels": None},
    "files": {"listing": None},
    "photo_referee": {"allows_bfloat16": False},
}


def upgrade_meta(key: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Return a value of the table `meta` in today's shape. `stored` may be changed."""
    if key == "settings":
        return _upgrade_settings(stored)
    for name, default in _META_DEFAULTS.get(key, {}).items():
        stored.setdefault(name, copy.copy(default))
    return stored


def _upgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Give each key that a run is too old to have the value that keeps the run's behaviour."""
    settings.setdefault("stress", {"images": 0})
    settings.setdefault("acceptance", {}).setdefault("by_referee", False)
    settings["acceptance"].setdefault("quick", False)
    settings.setdefault("probe", {}).setdefault("guided", {}).setdefault("lasting", False)
    settings["probe"]["guided"].setdefault("concurrent_seeds", 70)
    style_mix = settings["probe"].setdefault("style_mix", {})
    style_mix.setdefault("min_progress", 0)
    style_mix.setdefault("stop_at_screen", False)
    for probe in ("severity", "combination", "donor"):
        settings["probe"].setdefault(probe, {}).setdefault("interpolate", False)
    settings.setdefault("scan", {}).setdefault("rate_in_turn", False)
    if settings.get("generator", {}).get("file") == "<photos>":  # a scan that names no workload
        settings["workload"] = "photos"
        del settings["generator"]
        if "fit" not in settings["classifier"]:
            settings["classifier"] |= {"fit": settings["data"]["fit"], "interpolation": "lanczos"}
    return settings


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a suite's manifest in today's shape. `stored` may be changed."""
    hard_images = stored.get("hard_images")
    if isinstance(hard_images, dict):
        hard_images.setdefault("file", "hard.npz")
        hard_images.setdefault("units", None)
        hard_images.setdefault("classifier_sha256", None)
    return stored


def emulate_newest_format(db: sqlite3.Connection) -> None:
    """Let an older file be read unchanged: missing tables are empty, and missing columns NULL."""
    for table, columns in newest_columns().items():
        present = _read_columns(db, table)
        if not present:
            db.execute(f"CREATE TEMP TABLE {table} ({', '.join(columns)})")
        elif not present.issuperset(columns):
            db.execute(f"CREATE TEMP VIEW {table} AS {select_stored(db, table)}")


def select_stored(db: sqlite3.Connection, table: str) -> str:
    """Return a query for a table of the file itself, with the columns of the newest format."""
    present = _read_columns(db, table)
    columns = [name if name in present else f"NULL AS {name}" for name in newest_columns()[table]]
    rows = f"FROM main.{table}" if present else "WHERE 0"
    return f"SELECT {', '.join(columns)} {rows}"


def shadow_table(db: sqlite3.Connection, table: str, query: str) -> None:
    """Let `query` stand for a table on this connection. In it, `{stored}` is the file's table."""
    emulations = db.execute("SELECT type FROM sqlite_temp_master WHERE name = ?", (table,))
    for (kind,) in emulations.fetchall():
        db.execute(f"DROP {kind} temp.{table}")
    stored = f"({select_stored(db, table)})"
    db.execute(f"CREATE TEMP VIEW {table} AS {query.format(stored=stored)}")


def is_too_old_for(db: sqlite3.Connection, table: str) -> bool:
    """Whether the table came with a later format than the file's."""
    later = MIGRATIONS[read_version(db) :]
    return any(f"CREATE TABLE {table} " in file.read_text(encoding="utf-8") for file in later)


def measure_missing_stability(
    db: sqlite3.Connection, measure: Callable[[Sequence[Pixels], Sequence[int]], list[float]]
) -> None:
    """Give a stability to the candidates that were found before that was measured."""
    query = "SELECT id, image, class FROM flips WHERE failed IS NULL AND stability IS NULL"
    rows = db.execute(query).fetchall()
    for start in range(0, len(rows), _MEASURED_AT_ONCE):
        ids, keys, labels = zip(*rows[start : start + _MEASURED_AT_ONCE], strict=True)
        pngs = (db.execute("SELECT png FROM images WHERE image = ?", (key,)) for key in keys)
        stabilities = measure([decode_png(png.fetchone()[0]) for png in pngs], labels)
        db.execute("BEGIN IMMEDIATE")
        with db:
            values = zip(stabilities, ids, strict=True)
            db.executemany("UPDATE flips SET stability = ? WHERE id = ?", values)


def _read_columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {name for _, name, *_ in db.execute(f"PRAGMA main.table_info({table})")}
