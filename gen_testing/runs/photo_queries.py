"""Queries for the photos of a scan, and for its error rates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gen_testing.runs.rows import image_rows
from gen_testing.runs.schema import insert
from gen_testing.runs.store import Store
from gen_testing.sources.recipe import Recipe, Seed

_PER_TURN = 5
_WRONG = """
    SELECT file, class, predicted, label, confidence, referee_class, referee_probability, image
    FROM photos LEFT JOIN model_labels USING (image) WHERE image IS NOT NULL ORDER BY class, seed
"""
# A photo that is not in the table `untouched` gets a unit of its own, below 0.
PHOTOS_WITH_UNITS = """
    SELECT photos.*, coalesce(untouched.unit, -1 - seed) AS unit
    FROM photos LEFT JOIN untouched USING (file)
"""
_RATES = f"""
    SELECT condition, severity, sum(size), sum(errors), sum(valid),
        1.0 * sum(size) * sum(size) / sum(size * size)
    FROM (
        SELECT condition, severity, count(*) AS size, sum(is_error) AS errors,
            sum(is_error AND rates.score >= ?) AS valid
        FROM rates JOIN ({PHOTOS_WITH_UNITS}) USING (seed) WHERE image IS NULL
        GROUP BY condition, severity, unit
    )
    GROUP BY condition, severity ORDER BY condition, severity
"""
_COUNTS = """
    SELECT count(*), total(image IS NULL), total(image IS NULL AND score < ?),
        total(coalesce(score >= ?, 1)
            AND seed IN (SELECT seed FROM trials WHERE outcome != 'rejected'))
    FROM photos
"""


class PhotoCounts(NamedTuple):
    scanned: int
    right: int
    doubted: int  # read right, but the referee does not see their class
    searched: int


class UntouchedPhoto(NamedTuple):
    """A row of the table `untouched`."""

    file: str
    sha256: str
    label: int
    unit: int
    predicted: int
    errors: str  # "1" or "0" for each way that the classifier may be fed
    image: str | None = None  # of some misread photos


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
    independent: float  # the number of independent photos that these are worth


def read_photos(store: Store) -> list[PhotoRow]:
    rows = store.rows("SELECT class, seed, file, sha256 FROM photos ORDER BY seed")
    return [PhotoRow(Seed(label, number), *file) for label, number, *file in rows]


def read_source_recipes(store: Store) -> list[Recipe]:
    """Return the recipe of the source of each seed that has a flip."""
    query = "SELECT coalesce(source_recipe, recipe) FROM flips GROUP BY seed"
    return [Recipe.from_json(text) for (text,) in store.rows(query)]


def count_photos(store: Store, min_score: float) -> PhotoCounts:
    return PhotoCounts(*map(int, store.rows(_COUNTS, min_score, min_score)[0]))


def read_untouched(store: Store) -> list[UntouchedPhoto]:
    """Return the photos from which the accuracy is measured: those of the table `untouched`."""
    query = """
        SELECT file, own.sha256, own.class, unit, own.predicted, errors,
            coalesce(photos.image, own.image)
        FROM untouched AS own LEFT JOIN photos USING (file) ORDER BY own.sha256, file
    """
    return list(map(UntouchedPhoto._make, store.rows(query)))


def read_scanned(store: Store) -> list[UntouchedPhoto]:
    """Return the scanned photos in the same form, each as a unit of its own."""
    query = """
        SELECT file, sha256, class, seed, predicted, CAST(image IS NOT NULL AS TEXT), image
        FROM photos ORDER BY seed
    """
    return list(map(UntouchedPhoto._make, store.rows(query)))


def spread_errors(photos: Iterable[UntouchedPhoto]) -> list[UntouchedPhoto]:
    """Return the misread photos, in an order whose start shows each of the commonest confusions.

    The confusions take turns, with a few photos each. A unit's further photos come last.
    """
    by_pair = defaultdict(list)
    for photo in photos:
        if photo.predicted != photo.label:
            by_pair[photo.label, photo.predicted].append(photo)
    places = {}
    for pair, own in by_pair.items():
        units: set[int] = set()
        for photo in own:
            places[photo] = (photo.unit in units, len(units) // _PER_TURN, -len(own), pair)
            units.add(photo.unit)
    return sorted(places, key=places.__getitem__)


def replace_untouched(
    store: Store, photos: Sequence[UntouchedPhoto], images: Mapping[str, bytes]
) -> None:
    with store.transaction(write=True):
        insert(store.db, "images", image_rows(images))
        store.db.execute("DELETE FROM untouched")
        insert(store.db, "untouched", [p._asdict() | {"class": p.label} for p in photos])


def read_wrong_photos(store: Store) -> list[WrongPhoto]:
    return list(map(WrongPhoto._make, store.rows(_WRONG)))


def read_rates(store: Store, min_score: float) -> list[RateRow]:
    """Count the errors under each condition, among the photos that are read right untouched."""
    return list(map(RateRow._make, store.rows(_RATES, min_score)))
