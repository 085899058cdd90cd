"""Writing to `run.db`."""

import json
import platform
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.store.database import DATABASE, Store, creating_database, has_run, upgrade
from gen_testing.store.derived_files import PAGE, PICTURES, TABLE
from gen_testing.store.integrity import BLOCK_TABLES, arm_rows
from gen_testing.store.rows import BlockRows, Example, keep_image
from gen_testing.utils.log import warn

if TYPE_CHECKING:
    from gen_testing.referees.ensemble import Referee

_SCORED_AT_ONCE = 256
_PACKAGES = ("gen-testing", "torch", "numpy", "onnxruntime")
_REPLACED = "DELETE FROM {} WHERE block = ? AND arm NOT IN ({})"
_ON_CONFLICT = {
    "images": "(image) DO NOTHING",
    "scores": "(image, class) DO UPDATE SET score = excluded.score",
    # For a block that gains integers:
    "blocks": "(block) DO UPDATE SET seeds = excluded.seeds",
    "timings": "(block, arm) DO UPDATE SET seconds = seconds + excluded.seconds",
    "nudges": "(block, arm) DO UPDATE SET nudges = nudges + excluded.nudges",
}


def check_vacant(folder: Path) -> None:
    if has_run(folder):
        raise InputError(f"{folder} holds a run already. Name another folder.")
    for name in (DATABASE, TABLE, PICTURES, PAGE):
        if (folder / name).exists():
            raise InputError(
                f"{folder} is not a run, and its {name} would be overwritten. Name another folder."
            )


def create_run(
    folder: Path, settings: Settings, examples: Iterable[Example], **meta: Mapping[str, Any]
) -> None:
    """The database appears whole or not at all."""
    versions = {name: version(name) for name in _PACKAGES}
    versions |= {"python": platform.python_version(), "machine": platform.machine()}
    with creating_database(folder) as db:
        _put_meta(db, settings=settings.as_layer(), versions=versions, **meta)
        insert(db, "arms", arm_rows(settings))
        images: dict[str, bytes] = {}
        insert(db, "examples", [(*e[:3], keep_image(images, e.pixels)) for e in examples])
        insert(db, "images", list(images.items()))


def extend_run(store: Store, wanted: Settings, *, past_target: bool) -> Settings:
    """Store what may change within a run: more seeds, the target, and where the models lie.

    With `past_target`, new seeds lift a target that is reached, or they would never be searched.
    """
    upgrade(store.db)
    stored, seeds = store.settings(), wanted.search.seeds
    change: dict[str, object] = {"seeds": stored.search.seeds | seeds}
    if past_target and stored.search.target and store.count_candidates() >= stored.search.target:
        searched = store.searched()
        if searched | seeds != searched:
            change = {"seeds": searched | seeds, "target": None}
    settings = wanted.model_copy(update={"search": wanted.search.model_copy(update=change)})
    if settings != stored:
        _put_meta(store.db, settings=settings.as_layer())
    return settings


def record_kernels(store: Store, device: str, kernels: str) -> None:
    """Note how the generator runs, and warn if the run began in another way."""
    # Without the reason for the PyTorch path, or the threads, neither of which changes a pixel.
    path = "PyTorch" if kernels.startswith("PyTorch") else kernels.replace(", one thread", "")
    now = {"device": device, "kernels": path}
    if not store.rows("SELECT 1 FROM blocks LIMIT 1"):
        _put_meta(store.db, kernels=now)
    elif store.rows("SELECT 1 FROM meta WHERE key = 'kernels'"):
        before = store.meta("kernels")
        if before != now:
            warn(
                f"{store.folder} began on {before.get('device')} with the kernels "
                f"{before.get('kernels')}, and goes on with {path} on {device}. Its finds are as "
                "good, but pixels can round differently, so a repeat of the run may differ."
            )


def adopt_referee(store: Store, referee: "Referee", models: Mapping[str, Any]) -> None:
    """Have it score all that the run has found, unless those are its scores already."""
    if store.meta("models").get("referee", {}).get("sha256") == referee.sha256:
        return
    rows = store.rows("SELECT DISTINCT image, class FROM flips ORDER BY 1, 2")
    scores: list[tuple[str, int, float]] = []
    for at in range(0, len(rows), _SCORED_AT_ONCE):
        images, labels = zip(*rows[at : at + _SCORED_AT_ONCE], strict=True)
        found = referee.scores(np.stack(list(map(store.pixels, images))), list(labels))
        scores += zip(images, labels, found.tolist(), strict=True)
    with store.transaction(write=True):
        store.db.execute("DELETE FROM scores")
        insert(store.db, "scores", scores)
        _put_meta(store.db, models=models)


def record_blocks(store: Store, searched: Sequence[BlockRows]) -> None:
    """In one transaction."""
    if not searched:
        return
    with store.transaction(write=True):
        for block, tables, images, _, added_to in searched:
            for table in BLOCK_TABLES if block.stored else ():
                kept = ", ".join(f"{arm:d}" for arm in added_to)
                store.db.execute(_REPLACED.format(table, kept), (block.number,))
            insert(store.db, "blocks", [(block.number, str(block.integers))])
            insert(store.db, "images", list(images.items()))
            for table, rows in tables.items():
                insert(store.db, table, rows)


def insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        places = ", ".join("?" * len(rows[0]))
        again = f"ON CONFLICT {_ON_CONFLICT[table]}" if table in _ON_CONFLICT else ""
        db.executemany(f"INSERT INTO {table} VALUES ({places}) {again}", rows)


def _put_meta(db: sqlite3.Connection, **values: object) -> None:
    rows = [(key, json.dumps(value)) for key, value in values.items()]
    db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", rows)
