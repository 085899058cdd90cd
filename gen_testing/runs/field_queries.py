"""Read and write a scan's field photos."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.referees.options import FITTED_REFEREE
from gen_testing.referees.trust import Check
from gen_testing.runs.rows import image_rows
from gen_testing.runs.schema import Row, insert
from gen_testing.runs.store import Store

FIELD = "field"  # a key of `meta`: the `name` of the photos, and whether the scan `has_data`
FIELD_FILES = "field_files"  # another, like `files`

_PHOTOS = """
    SELECT seed, file, sha256, coalesce(unit, -rowid), label, answers, confidence, referee_class,
        referee_probability, features, attributes, columns, image
    FROM field WHERE (seed IS NULL) = ? ORDER BY seed, rowid
"""


class FieldPhoto(NamedTuple):
    """A row of the table `field`."""

    seed: int | None  # None for a labelled photo on which the referee was checked
    file: str
    sha256: str
    unit: int  # below 0 until it is known
    label: int | None  # the user's
    answers: Sequence[int]  # the classifier's, for each way that it may be fed. The first is used.
    confidence: float
    referee_class: int | None
    referee_probability: float | None
    features: NDArray[np.float32] | None
    attributes: bytes
    columns: Mapping[str, str]
    image: str | None

    @property
    def predicted(self) -> int:
        return self.answers[0]

    @property
    def likely_class(self) -> int | None:
        """The user's label, or else the referee's class."""
        return self.referee_class if self.label is None else self.label

    def to_row(self) -> dict[str, Any]:
        return self._asdict() | {
            "unit": self.unit if self.unit >= 0 else None,
            "answers": json.dumps(list(self.answers)),
            "features": None if self.features is None else _pack(self.features),
            "columns": json.dumps(dict(self.columns)),
        }


def read_field_photos(store: Store) -> list[FieldPhoto]:
    """Return them in the order of scanning, which is random."""
    return list(map(_to_photo, store.rows(_PHOTOS, False)))


def read_checked_photos(store: Store) -> list[FieldPhoto]:
    """Return the photos of `data.path`, each with the answer of a referee that did not learn it."""
    return list(map(_to_photo, store.rows(_PHOTOS, True)))


def read_check(store: Store) -> Check | None:
    """Return how the text referee did on labelled photos, or None if it was not checked."""
    stored = store.optional_meta(FITTED_REFEREE).get("text", {}).get("check")
    return Check.model_validate(stored) if stored else None


def record_checked_photos(
    store: Store, photos: Sequence[FieldPhoto], images: Mapping[str, bytes]
) -> None:
    with store.transaction(write=True):
        insert(store.db, "images", image_rows(images))
        insert(store.db, "field", [photo.to_row() for photo in photos])


def record_units(store: Store, units: Mapping[int, int]) -> None:
    """Store the unit of each field photo, by its integer."""
    with store.transaction(write=True):
        values = [(unit, seed) for seed, unit in units.items()]
        store.db.executemany("UPDATE field SET unit = ? WHERE seed = ?", values)


def replace_scores(store: Store, scores: Sequence[Row]) -> None:
    """Make these the only scores of the field photos."""
    with store.transaction(write=True):
        store.db.execute(
            "DELETE FROM scores WHERE (image, class) IN "
            "(SELECT flips.image, flips.class FROM flips JOIN field USING (seed))"
        )
        insert(store.db, "scores", scores)


def replace_terms(
    store: Store, terms: Sequence[Mapping[str, Any]], features: NDArray[np.float32]
) -> None:
    pairs = zip(terms, features, strict=True)
    rows = [{"term": json.dumps(term), "features": _pack(vector)} for term, vector in pairs]
    with store.transaction(write=True):
        store.db.execute("DELETE FROM terms")
        insert(store.db, "terms", rows)


def read_terms(store: Store) -> list[tuple[dict[str, Any], NDArray[np.float32]]]:
    """Return the fields of each term, with its features."""
    rows = store.rows("SELECT term, features FROM terms ORDER BY rowid")
    return [(json.loads(term), _unpack(features)) for term, features in rows]


def _to_photo(row: Sequence[Any]) -> FieldPhoto:
    stored = FieldPhoto._make(row)._asdict()
    stored["answers"] = json.loads(stored["answers"])
    stored["features"] = stored["features"] and _unpack(stored["features"])
    stored["columns"] = json.loads(stored["columns"])
    return FieldPhoto(**stored)


def _pack(features: NDArray[np.float32]) -> bytes:
    return features.astype("<f2").tobytes()


def _unpack(content: bytes) -> NDArray[np.float32]:
    return np.frombuffer(content, "<f2").astype(np.float32)
