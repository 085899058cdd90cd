"""Classify a random sample of the photos untouched."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.data.collection import ImageCollection, Item
from gen_testing.runs import photo_queries
from gen_testing.runs.photo_queries import UntouchedPhoto
from gen_testing.runs.rows import add_image
from gen_testing.runs.store import Store
from gen_testing.runs.writing import record_model_labels
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.progress import progress

UNTOUCHED_CHUNK = 32
_QUERIES_PER_PHOTO = 10  # for each scanned photo: about a third of what its search costs
MIN_MEASURED = 400  # the set-up takes as many, since each way that remains needs them anyway
_MAX_PICTURES = 120  # of misread photos

Predictions = NDArray[np.int64]


def count_measured(setup: ClassifierSetup, scanned: int) -> int:
    """Return on how many photos, at most, a scan of this many measures the accuracy.

    That is ten times as many, or fewer if several ways to feed the model remain, and at least 400.
    """
    if setup.is_unlabelled:
        return scanned
    return max(scanned * max(_QUERIES_PER_PHOTO // len(setup.ways), 2), MIN_MEASURED)


def record_accuracy(
    store: Store, setup: ClassifierSetup, photos: ImageCollection, count: int, *, quiet: bool
) -> None:
    """Classify a scan's first photos untouched, unless it has `count` of them."""
    if len(photo_queries.read_untouched(store)) >= min(count, photos.count_readable()):
        return
    sample = Untouched([setup], photos, quiet)
    taken = sample.take(count)
    answers = sample.classify(len(taken), with_rivals=not setup.is_unlabelled)[:, 0].T.tolist()
    rows = []
    for item, unit, predicted in zip(taken.items, taken.units.tolist(), answers, strict=True):
        label = predicted[0] if item.label is None else item.label
        errors = "".join("0" if answer == label else "1" for answer in predicted)
        sha256 = item.hash_content() or ""
        rows.append(UntouchedPhoto(item.name, sha256, label, unit, predicted[0], errors))
    items = {item.name: item for item in taken.items}
    images: dict[str, bytes] = {}
    keys = {}
    for row in photo_queries.spread_errors(rows)[:_MAX_PICTURES]:
        (pixels,) = setup.trial.read_frames(items[row.file], [setup.frame])
        keys[row.file] = add_image(images, pixels)
    rows = [row._replace(image=keys.get(row.file)) for row in rows]
    outside = [items[row.file] for row in rows if row.predicted == UNMAPPED]
    record_model_labels(store, setup.name_other_answers(outside))
    photo_queries.replace_untouched(store, rows, images)


class Untouched:
    """Classifies the first readable photos on demand, and each only once in each way."""

    def __init__(
        self, setups: Sequence[ClassifierSetup], photos: ImageCollection, quiet: bool
    ) -> None:
        self._setups = setups
        self._photos = photos
        self._quiet = quiet
        self._unread = filter(photos.is_readable, photos.items)
        self._items: list[Item] = []
        self._ways = list(dict.fromkeys(name for setup in setups for name in setup.ways))
        # By way, for each photo: the answer of each model.
        self._answers: dict[str, list[Predictions]] = {way: [] for way in self._ways}

    def take(self, count: int) -> ImageCollection:
        """Return the first `count` readable photos."""
        self._items += islice(self._unread, max(count - len(self._items), 0))
        return self._photos.with_items(self._items[:count])

    def classify(self, count: int, with_rivals: bool) -> Predictions:
        """Return the answers for the first `count` photos that were taken, by way, model, photo."""
        ways = self._ways if with_rivals else self._ways[:1]

        def count_done() -> int:
            return min(len(self._answers[way]) for way in ways)

        is_shown = not self._quiet and count_done() < count
        with progress("photos", count, count_done(), show=is_shown) as show:
            while (done := count_done()) < count:
                due = [way for way in ways if len(self._answers[way]) == done]
                items = self._items[done : min(done + UNTOUCHED_CHUNK, count)]
                for way, answers in zip(due, self._classify_items(items, due), strict=True):
                    self._answers[way] += list(answers.T)
                show(count_done(), "untouched")
        return np.array([np.array(self._answers[way][:count]).T for way in ways])

    def _classify_items(self, items: Sequence[Item], ways: Sequence[str]) -> Predictions:
        """Return the answers by way, model and photo."""
        by_model = [
            setup.classify(items, [setup.ways.get(way, setup.way) for way in ways])
            for setup in self._setups
        ]
        return np.stack(by_model, axis=1)
