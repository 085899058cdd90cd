"""Read and write the samples on which error rates are measured."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.store.reader import Store
from gen_testing.store.rows import image_rows
from gen_testing.store.schema import Row, insert
from gen_testing.store.writing import put_meta
from gen_testing.weaknesses.attributes import from_bytes
from gen_testing.weaknesses.sample import Sample

_STRESS = """
    SELECT number, class, predicted, attributes, image, psi FROM stress
    WHERE origin = ? ORDER BY number
"""
_UNTOUCHED = "SELECT seed, class, predicted, attributes, image, 1 FROM photos ORDER BY seed"
_CHANGED = """
    SELECT seed, class, coalesce(rates.predicted, CASE WHEN is_error THEN -1 ELSE class END),
        attributes, NULL, 1, CASE WHEN severity = strongest THEN condition ELSE '' END
    FROM rates JOIN photos USING (seed)
        JOIN (SELECT condition, max(severity) AS strongest FROM rates GROUP BY 1) USING (condition)
    ORDER BY seed, condition, severity
"""
_HARD = """
    SELECT number, image, class, predicted FROM stress WHERE is_hard
    UNION ALL
    SELECT seed, hard_image, class, hard_predicted FROM photos WHERE hard_image IS NOT NULL
    ORDER BY 1
"""


class StoredSample(NamedTuple):
    sample: Sample
    images: Sequence[str | None]  # the key of each row's image, if that is stored
    psi: NDArray[np.float64]


class HardImage(NamedTuple):
    image: str
    label: int
    predicted: int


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
    return _to_sample(store.rows(_UNTOUCHED))


def read_changed_photos(store: Store) -> StoredSample | None:
    return _to_sample(store.rows(_CHANGED))


def read_hard_images(store: Store) -> list[HardImage]:
    return [HardImage(*values) for _, *values in store.rows(_HARD)]


def _to_sample(rows: Sequence[Any]) -> StoredSample | None:
    if not rows:
        return None
    units, labels, predicted, attributes, images, psi, *conditions = zip(*rows, strict=True)
    sample = Sample(
        np.array(units),
        np.array(labels),
        np.array(predicted),
        from_bytes(list(attributes)),
        np.array(conditions[0]) if conditions else None,
    )
    return StoredSample(sample, images, np.array(psi, float))
