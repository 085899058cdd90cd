"""Take more and more images until a comparison can tell, with a test that stays valid under that.

The sizes at which the test looks are fixed beforehand, and each look spends a share of the chance
of a wrong verdict. The last keeps most of it, so little power is lost where the images run out.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.collection import ImageCollection, Item
from gen_testing.workloads.answers import AnswerSet, ClassSample

_EARLY_SHARE = 0.2
FEWEST_PHOTOS = 40  # in a look
_MIN_PHOTOS = 5  # of a class: fewer cannot show that it is lost
# A class is looked at no further once it has so many images, or some model has read so many right.
_ENOUGH_IMAGES = 48
_ENOUGH_RIGHT = 20


class Look(NamedTuple):
    images: int
    share: float


def list_looks(images: int, fewest: int) -> list[Look]:
    """End with all the images, and before that take half of them, a quarter, and so on.

    Where a quarter would be under `fewest`, stopping early could save too little.
    """
    if images // 4 < fewest:
        return [Look(images, 1)]
    sizes: list[int] = []
    size = images // 2
    while size >= fewest:
        sizes.insert(0, size)
        size //= 2
    early = [Look(size, _EARLY_SHARE / len(sizes)) for size in sizes]
    return [*early, Look(images, 1 - _EARLY_SHARE)]


def look_until_settled(
    looks: list[Look],
    classify: Callable[[int, bool], AnswerSet],
    is_settled: Callable[[AnswerSet], bool],
    needs_rivals: Callable[[AnswerSet], bool] = lambda _: True,
) -> AnswerSet:
    """Return the answers of the first look that settles the comparison, or else of the last.

    Args:
        classify: Answers for so many images, with or without the rival ways to feed the models.
        needs_rivals: Whether the last look needs those ways although it settles nothing.
    """
    *early, last = looks
    for look in early:
        if is_settled(classify(look.images, False)._replace(share=look.share)):
            answers = classify(look.images, True)._replace(share=look.share, planned=last.images)
            if is_settled(answers):
                return answers
    answers = classify(last.images, False)._replace(share=last.share)
    if is_settled(answers) or needs_rivals(answers):
        answers = classify(last.images, True)._replace(share=last.share)
    return answers


def list_open_classes(sample: ClassSample, classes: Sequence[int]) -> list[int]:
    """List those of `classes` that further images could still show a model to have lost."""
    size = max(classes, default=0) + 1
    counts = np.bincount(sample.labels, minlength=size)
    right = np.array([np.bincount(sample.labels, ~wrong, size) for wrong in sample.errors[0]])
    least = right.min(axis=0)
    most = right.max(axis=0)
    is_doubtful = (least < 2) | (4 * least <= most)
    is_open = is_doubtful & (counts < _ENOUGH_IMAGES) & (most < _ENOUGH_RIGHT)
    return [label for label in classes if is_open[label]]


def cover_classes(
    sample: ClassSample,
    taken: Sequence[Item],
    photos: ImageCollection,
    find_errors: Callable[[Sequence[Item]], NDArray[np.bool_]],
) -> ClassSample:
    """Add photos of each class that some model has hardly read right yet.

    A comparison that is decided early has seen few photos of a rare class, or none.
    """
    names = {item.name for item in taken}
    by_class = defaultdict(list)
    for item in photos.items:
        by_class[item.label].append(item)
    unread = {
        label: (item for item in items if item.name not in names and photos.is_readable(item))
        for label, items in by_class.items()
        if label is not None and len(items) >= _MIN_PHOTOS
    }
    items = list(taken)
    while True:
        counts = np.bincount(sample.labels, minlength=len(photos.class_names or ()))
        new: list[Item] = []
        for label in list_open_classes(sample, list(unread)):
            new += islice(unread[label], max(counts[label], 2))
        if not new:
            break
        items += new
        labels = np.array([item.label for item in items])
        errors = np.concatenate([sample.errors, find_errors(new)], axis=2)
        sample = sample._replace(labels=labels, errors=errors)
    if len(items) == len(taken):
        return sample
    return sample._replace(units=photos.with_items(items).units)
