"""Read and write the samples on which error rates are measured."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.runs.photo_queries import PHOTOS_WITH_UNITS
from gen_testing.runs.rows import image_rows
from gen_testing.runs.schema import Row, insert
from gen_testing.runs.store import Store
from gen_testing.runs.writing import put_meta
from gen_testing.weaknesses.attributes import from_bytes
from gen_testing.weaknesses.contents import mark_columns
from gen_testing.weaknesses.sample import Sample

_STRESS = """
    SELECT number, coalesce(unit, number), class, predicted, attributes, image, psi FROM stress
    WHERE origin = ? ORDER BY number
"""
_UNTOUCHED = f"""
    SELECT seed, unit, class, predicted, attributes, image, 1, columns FROM ({PHOTOS_WITH_UNITS})
    ORDER BY seed
"""
_CHANGED = f"""
    SELECT seed, unit, class,
        CASE WHEN is_error THEN coalesce(rates.predicted, -1) ELSE class END,
        attributes, NULL, 1, condition, image IS NOT NULL
    FROM rates JOIN ({PHOTOS_WITH_UNITS}) USING (seed)
        JOIN (SELECT condition, max(severity) AS severity FROM rates GROUP BY 1)
        USING (condition, severity)
    ORDER BY seed, condition
"""
_COPIES = f"""
    SELECT seed, unit, class, attributes, image IS NOT NULL, hard_copies FROM ({PHOTOS_WITH_UNITS})
    WHERE hard_copies IS NOT NULL ORDER BY seed
"""
_HARD = f"""
    SELECT number, number, image, class, predicted, NULL FROM stress WHERE is_hard
    UNION ALL
    SELECT seed, unit, hard_image, class, hard_predicted, hard_copies FROM ({PHOTOS_WITH_UNITS})
    WHERE hard_image IS NOT NULL
    ORDER BY 1
"""
_ANSWERS = (
    "SELECT image, predicted, confidence FROM flips",
    "SELECT source_image, class, NULL FROM flips WHERE source_image IS NOT NULL",
    "SELECT image, predicted, NULL FROM stress WHERE image IS NOT NULL",
    "SELECT image, predicted, confidence FROM photos WHERE image IS NOT NULL",
    "SELECT hard_image, hard_predicted, NULL FROM photos WHERE hard_image IS NOT NULL",
)


class StoredAnswer(NamedTuple):
    image: str
    predicted: int
    confidence: float | None


class StoredSample(NamedTuple):
    sample: Sample
    images: Sequence[str | None]  # the key of each row's image, if that is stored
    psi: NDArray[np.float64]
    noun: str | None = None  # for its images, where that is not the run's usual one
    remark: str = ""  # that follows the sentence on each of its weaknesses


class HardImage(NamedTuple):
    unit: int
    image: str
    label: int
    predicted: int
    # Of a photo: the condition, the severity, the answer, and whether that counts as an error.
    copies: list[tuple[str, float, int, bool]] | None


def record_stress(
    store: Store, rows: Sequence[Row], images: Mapping[str, bytes], drawn: Mapping[str, Any]
) -> None:
    """Replace the stress sample. `drawn` says how it was made."""
    with store.transaction(write=True):
        store.db.execute("DELETE FROM stress")
        insert(store.db, "images", image_rows(images))
        insert(store.db, "stress", rows)
        put_meta(store.db, stress=drawn)


def read_stress(store: Store, origin: str) -> StoredSample | None:
    return _to_sample(store.rows(_STRESS, origin))


def read_untouched_photos(store: Store) -> StoredSample | None:
    rows = store.rows(_UNTOUCHED)
    stored = _to_sample([row[:-1] for row in rows])
    if stored is None:
        return None
    contents = mark_columns([json.loads(row["columns"] or "{}") for row in rows])
    return stored._replace(sample=replace(stored.sample, contents=contents))


def read_changed_photos(store: Store) -> StoredSample | None:
    """Read the rate sample at full severity, and the other copies that photos have for a suite."""
    rows: list[Any] = store.rows(_CHANGED)
    known = {(row["seed"], row["condition"]) for row in rows}
    for seed, unit, label, attributes, was_error, copies in store.rows(_COPIES):
        for condition, _, predicted, is_error in json.loads(copies):
            if (seed, condition) in known:
                continue
            answer = predicted if is_error else label
            rows.append((seed, unit, label, answer, attributes, None, 1, condition, was_error))
    return _to_sample(rows)


def read_hard_images(store: Store) -> list[HardImage]:
    return [
        HardImage(unit, image, label, predicted, copies and json.loads(copies))
        for _, unit, image, label, predicted, copies in store.rows(_HARD)
    ]


def read_stored_answers(store: Store, count: int) -> list[StoredAnswer]:
    """Return the classifier's answers on up to `count` stored images of each kind."""
    rows = (row for query in _ANSWERS for row in store.rows(f"{query} ORDER BY 1 LIMIT ?", count))
    return list(map(StoredAnswer._make, rows))


def _to_sample(rows: Sequence[Any]) -> StoredSample | None:
    if not rows:
        return None
    numbers, units, labels, predicted, attributes, images, psi, *changes = zip(*rows, strict=True)
    sample = Sample(
        np.array(numbers),
        np.array(units),
        np.array(labels),
        np.array(predicted),
        from_bytes(list(attributes)),
    )
    if changes:
        conditions, was_error = changes
        sample = replace(
            sample, conditions=np.array(conditions), was_error=np.array(was_error, bool)
        )
    return StoredSample(sample, images, np.array(psi, float))
