"""Writing to `run.db`."""

import hashlib
import json
import platform
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gen_testing.config.fitting import arms_of
from gen_testing.config.schema import Settings
from gen_testing.errors import writing_to
from gen_testing.images import encode_png, image_key
from gen_testing.models.recipe import Pixels
from gen_testing.probes import PROBES
from gen_testing.probes.trial import Flip, Trial
from gen_testing.ranges import Ranges
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.examples import Example
from gen_testing.runs.store import DATABASE, Store, upgrade
from stylegan2_ada.files import write_atomically

if TYPE_CHECKING:
    from gen_testing.models.referee import Referee

_SCORED_AT_ONCE = 256
_PACKAGES = ("gen-testing", "torch", "numpy", "onnxruntime")


def create_run(
    folder: Path, settings: Settings, examples: Iterable[Example], **meta: Mapping[str, Any]
) -> None:
    """The database appears whole or not at all."""
    versions = {name: version(name) for name in _PACKAGES}
    versions |= {"python": platform.python_version(), "machine": platform.machine()}
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(Path(__file__).with_name("schema.sql").read_text(encoding="utf-8"))
        upgrade(db)
        _put_meta(db, settings=settings.as_layer(), versions=versions, **meta)
        for number, arm in enumerate(arms_of(settings)):
            row = (number, arm.name, *arm, PROBES[arm.probe].objection(arm.psi))
            db.execute("INSERT INTO arms VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        for role, label, origin, pixels in examples:
            image = _put_image(db, pixels)
            db.execute("INSERT INTO examples VALUES (?, ?, ?, ?)", (role, label, origin, image))
        with writing_to(folder):
            write_atomically(folder / DATABASE, db.serialize())


def extend_run(store: Store, wanted: Settings, *, past_target: bool) -> Settings:
    """Store what may change within a run: more seeds, the target, and where the models lie.

    With `past_target`, new seeds lift a target that is reached, or they would never be searched.
    """
    upgrade(store.db)
    stored, seeds = store.settings(), wanted.search.seeds
    change: dict[str, object] = {"seeds": stored.search.seeds | seeds}
    (found,) = store.rows("SELECT count(*) FROM flips WHERE failed IS NULL")[0]
    if past_target and stored.search.target and found >= stored.search.target:
        blocks = store.rows("SELECT seeds FROM blocks")
        searched = Ranges.of(part for (text,) in blocks for part in Ranges.parse(text).parts)
        if searched | seeds != searched:
            change = {"seeds": searched | seeds, "target": None}
    settings = wanted.model_copy(update={"search": wanted.search.model_copy(update=change)})
    if settings != stored:
        _put_meta(store.db, settings=settings.as_layer())
    return settings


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
        store.db.executemany("INSERT INTO scores VALUES (?, ?, ?)", scores)
        _put_meta(store.db, models=models)


def record_block(store: Store, block: Block, result: BlockResult) -> None:
    """One transaction, which replaces the block if part of it was searched before."""
    db, models = store.db, store.meta("models")
    hashes = [models["generator"]["sha256"], models["classifier"]["sha256"]]
    numbers = dict(db.execute("SELECT name, arm FROM arms").fetchall())
    with store.transaction(write=True):
        db.execute("DELETE FROM blocks WHERE block = ?", (block.number,))
        db.execute("INSERT INTO blocks VALUES (?, ?)", (block.number, str(block.integers)))
        for arm, seconds, trials in result:
            place = (block.number, numbers[arm.name])
            db.execute("INSERT INTO timings VALUES (?, ?, ?)", (*place, seconds))
            db.executemany(
                "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(*place, *t.seed, t.outcome, t.psi_accept, t.renders) for t in trials],
            )
            if nudges := sum(trial.nudges for trial in trials):
                db.execute("INSERT INTO nudges VALUES (?, ?, ?)", (*place, nudges))
            for trial in trials:
                for flip in trial.flips:
                    _put_flip(db, _flip_id(hashes, trial, flip), place, flip)


def _flip_id(model_hashes: list[str], trial: Trial, flip: Flip) -> str:
    described = "\n".join([*model_hashes, trial.arm.name, flip.render.recipe.to_json()])
    # "x" is no digit in any base, so no spreadsheet takes an id for a number.
    return "x" + hashlib.sha256(described.encode()).hexdigest()[:15]


def _put_flip(db: sqlite3.Connection, flip_id: str, place: tuple[int, int], flip: Flip) -> None:
    render, seed = flip.render, flip.render.recipe.seed
    row: list[object] = [flip_id, *place, *seed, render.predicted]
    row += [render.confidence, float(render.probabilities[seed.label])]
    for member in (render, flip.source, flip.inner):
        row += [_put_image(db, member.pixels), member.recipe.to_json()] if member else [None, None]
    row += flip.screening
    if render.score is not None:
        scored = image_key(render.pixels), seed.label, render.score
        db.execute("REPLACE INTO scores VALUES (?, ?, ?)", scored)
    # A seed that happens to draw the same donor twice finds the same flip twice.
    db.execute(
        f"INSERT INTO flips VALUES ({', '.join('?' * len(row))}) ON CONFLICT DO NOTHING", row
    )


def _put_image(db: sqlite3.Connection, pixels: Pixels) -> str:
    key = image_key(pixels)
    if not db.execute("SELECT 1 FROM images WHERE image = ?", (key,)).fetchone():
        db.execute("INSERT INTO images VALUES (?, ?)", (key, encode_png(pixels)))
    return key


def _put_meta(db: sqlite3.Connection, **values: object) -> None:
    rows = [(key, json.dumps(value)) for key, value in values.items()]
    db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", rows)
