"""Create a run, and write the results of its search to `run.db`."""

import json
import platform
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.database import DATABASE, creating_database, has_run
from gen_testing.runs.derived_files import DRAFT_MARK, PAGE, PICTURES, TABLE
from gen_testing.runs.rows import BlockRows, Example, add_image, arm_rows, block_row, image_rows
from gen_testing.runs.schema import BLOCK_TABLES, Row, insert, upgrade
from gen_testing.runs.store import Store
from gen_testing.utils.log import warn
from gen_testing.utils.ranges import Ranges

_SCORED_AT_ONCE = 256
_PACKAGES = ("gen-testing", "torch", "numpy", "onnxruntime")
_REPLACED = "DELETE FROM {} WHERE block = ? AND arm NOT IN ({})"


def check_folder_is_free(folder: Path) -> None:
    if has_run(folder):
        raise InputError(f"{folder} holds a run already. Name another folder.")
    for name in (DATABASE, TABLE, PICTURES, PAGE):
        is_draft = name == PAGE and (folder / DRAFT_MARK).exists()
        if (folder / name).exists() and not is_draft:
            raise InputError(
                f"{folder} is not a run, and its {name} would be overwritten. Name another folder."
            )


def create_run(
    folder: Path, settings: Settings, examples: Iterable[Example], **meta: Mapping[str, Any]
) -> None:
    """Write a new `run.db`, which appears whole or not at all."""
    versions = {name: version(name) for name in _PACKAGES}
    versions |= {"python": platform.python_version(), "machine": platform.machine()}
    with creating_database(folder) as db:
        put_meta(db, settings=settings.as_layer(), versions=versions, **meta)
        insert(db, "arms", arm_rows(settings))
        for example in examples:  # one at a time, as there may be thousands
            _insert_example(db, example)
    (folder / DRAFT_MARK).unlink(missing_ok=True)


def add_examples(store: Store, examples: Iterable[Example]) -> None:
    for example in examples:
        with store.transaction(write=True):
            _insert_example(store.db, example)


def _insert_example(db: sqlite3.Connection, example: Example) -> None:
    images: dict[str, bytes] = {}
    key = add_image(images, example.pixels)
    insert(db, "images", image_rows(images))
    row = {"role": example.role, "class": example.label, "origin": example.origin}
    insert(db, "examples", [row | {"image": key}])


def extend_run(store: Store, wanted: Settings, *, past_target: bool) -> Settings:
    """Store what may change within a run: more seeds, the target, and where the models lie.

    With `past_target`, new seeds lift a target that is reached, or they would never be searched.
    """
    upgrade(store.db)
    stored = store.settings()
    seeds = wanted.search.seeds
    change: dict[str, object] = {"seeds": stored.search.seeds | seeds}
    if past_target and stored.search.target and store.count_candidates() >= stored.search.target:
        searched = store.searched()
        if searched | seeds != searched:
            begun = Ranges.of(
                p for text in store.blocks().values() for p in Ranges.parse(text).parts
            )
            change = {"seeds": begun | seeds, "target": None}
    settings = wanted.with_search(**change)
    if settings != stored:
        put_meta(store.db, settings=settings.as_layer())
    return settings


def end_seeds(store: Store) -> None:
    """Limit the run's seeds to the searched ones, since its workload has no further images."""
    if store.blocks():
        put_meta(store.db, settings=store.settings().with_search(seeds=store.searched()).as_layer())


def record_kernels(store: Store, device: str, kernels: str) -> None:
    """Note how the generator runs, and warn if the run began in another way."""
    # Without the reason for the PyTorch path, or the threads, neither of which changes a pixel.
    path = "PyTorch" if kernels.startswith("PyTorch") else kernels.replace(", one thread", "")
    now = {"device": device, "kernels": path}
    if not store.rows("SELECT 1 FROM blocks LIMIT 1"):
        put_meta(store.db, kernels=now)
        return
    before = store.optional_meta("kernels")
    if before and before != now:
        warn(
            f"{store.folder} began on {before.get('device')} with the kernels "
            f"{before.get('kernels')}, and goes on with {path} on {device}. Its finds are as good, "
            "but pixels can round differently, so a repeat of the run may differ."
        )


def rescore_flips(store: Store, referee: LoadedReferee, models: Mapping[str, Any]) -> None:
    """Score all of the run's flips with `referee`, unless it gave the stored scores."""
    if store.meta("models").get("referee", {}).get("sha256") == referee.sha256:
        return
    rows = store.rows("SELECT DISTINCT image, class FROM flips ORDER BY 1, 2")
    scores: list[Row] = []
    for at in range(0, len(rows), _SCORED_AT_ONCE):
        images, labels = zip(*rows[at : at + _SCORED_AT_ONCE], strict=True)
        values = referee.scores(np.stack(list(map(store.pixels, images))), list(labels))
        scores += [
            {"image": image, "class": label, "score": score}
            for image, label, score in zip(images, labels, values.tolist(), strict=True)
        ]
    with store.transaction(write=True):
        store.db.execute("DELETE FROM scores")
        insert(store.db, "scores", scores)
        put_meta(store.db, models=models)


def record_blocks(store: Store, searched: Sequence[BlockRows]) -> None:
    """Commit searched blocks in one transaction."""
    if not searched:
        return
    with store.transaction(write=True):
        for block, tables, images, _, added_to in searched:
            for table in BLOCK_TABLES if block.stored else ():
                kept = ", ".join(f"{arm:d}" for arm in added_to)
                store.db.execute(_REPLACED.format(table, kept), (block.number,))
            insert(store.db, "blocks", [block_row(block)])
            insert(store.db, "images", image_rows(images))
            for table, rows in tables.items():
                insert(store.db, table, rows)


def record_model_labels(store: Store, labels: Mapping[str, str]) -> None:
    """Store answers outside the classes, by the key of their image or the SHA-256 of its file."""
    rows = [{"image": key, "label": label} for key, label in labels.items()]
    with store.transaction(write=True):
        insert(store.db, "model_labels", rows)


def put_meta(db: sqlite3.Connection, **values: object) -> None:
    insert(db, "meta", [{"key": key, "value": json.dumps(value)} for key, value in values.items()])
