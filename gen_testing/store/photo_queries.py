"""Queries for the photos of a scan, and for its error rates."""

from typing import Any, NamedTuple

from gen_testing.sources.recipe import Seed
from gen_testing.store.reader import Store
from gen_testing.store.writing import put_meta

_WRONG = """
    SELECT file, class, predicted, label, confidence, referee_class, referee_probability, image
    FROM photos LEFT JOIN model_labels USING (image) WHERE image IS NOT NULL ORDER BY class, seed
"""
_RATES = """
    SELECT condition, severity, count(*), sum(is_error), sum(is_error AND score >= ?)
    FROM rates GROUP BY condition, severity ORDER BY condition, severity
"""


class PhotoRow(NamedTuple):
    seed: Seed
    file: str
    sha256: str


class WrongPhoto(NamedTuple):
    """A photo that the classifier gets wrong untouched."""

    file: str
    label: int
    predicted: int
    model_label: str | None  # if `predicted` is none of the classes
    confidence: float
    referee_class: int | None
    referee_probability: float | None
    image: str


class RateRow(NamedTuple):
    condition: str
    severity: float
    photos: int
    errors: int
    estimated_valid: int | None  # of the errors


def read_photos(store: Store) -> list[PhotoRow]:
    rows = store.rows("SELECT class, seed, file, sha256 FROM photos ORDER BY seed")
    return [PhotoRow(Seed(label, number), *file) for label, number, *file in rows]


def count_photos(store: Store, min_score: float) -> tuple[int, int]:
    """Count the scanned photos, and those read right whose class the referee does not see."""
    query = "SELECT count(*), total(image IS NULL AND score < ?) FROM photos"
    scanned, doubted = store.rows(query, min_score)[0]
    return scanned, int(doubted)


def read_wrong_photos(store: Store) -> list[WrongPhoto]:
    return list(map(WrongPhoto._make, store.rows(_WRONG)))


def read_rates(store: Store, min_score: float) -> list[RateRow]:
    return list(map(RateRow._make, store.rows(_RATES, min_score)))


def record_files(store: Store, files: dict[str, Any], *, has_run_out: bool) -> None:
    """Store the state of the photos' files. If they ran out, the scan has no further seeds."""
    if not store.has_meta("files") or store.meta("files") != files:
        put_meta(store.db, files=files)
    if has_run_out and store.blocks():
        put_meta(store.db, settings=store.settings().with_search(seeds=store.searched()).as_layer())
