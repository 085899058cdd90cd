"""The change in diversity from one cell's kept inputs to another's, with its interval."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from benchmarks.claims.cells import Cell, Estimate, Integers
from gen_testing.stats.mean_distances import Embed

MIN_PER_CLASS = 3  # with one left out, a pair remains
MIN_IMAGES = 10  # in each cell, over the classes that count
_BATCH = 64


class _ClassDiversity(NamedTuple):
    mean: float  # the squared distance, over all pairs
    integers: Integers
    changes: NDArray[np.float64]  # of the mean, when each image is left out


def compare_diversities(first: Cell, second: Cell, embed: Embed, alpha: float) -> Estimate | None:
    """Return by how many percent the first cell is more diverse, or None if too few are kept.

    Diversity is the mean distance within a class. Classes differ in it, so both cells give a class
    the same weight: the smaller of its two counts. The interval is a jackknife over the integers.
    """
    cells = (first, second)
    size = max(first.labels.max(), second.labels.max()) + 1
    counts = [np.bincount(cell.labels[cell.is_kept], minlength=size) for cell in cells]
    weights = np.minimum(*counts)
    labels = np.flatnonzero(weights >= MIN_PER_CLASS)
    images = weights[labels].sum()
    if images < MIN_IMAGES:
        return None

    log_ratio = 0.0
    changes: dict[int, float] = defaultdict(float)  # of the log ratio, without each integer
    for cell, sign in zip(cells, (1, -1), strict=True):
        classes = {label: _measure_class(cell, label, embed) for label in labels}
        total = sum(weights[label] * measured.mean for label, measured in classes.items())
        log_ratio += sign * math.log(total)
        for label, measured in classes.items():
            for integer, change in zip(measured.integers, measured.changes, strict=True):
                changes[integer] += sign * weights[label] * change / total
    error = math.hypot(*changes.values())
    radius = stdtrit(images - len(labels), 1 - alpha / 2) * error
    logs = (log_ratio, log_ratio - radius, log_ratio + radius)
    return Estimate(*(100 * math.expm1(log) for log in logs))


def _measure_class(cell: Cell, label: int, embed: Embed) -> _ClassDiversity:
    rows = np.flatnonzero(cell.labels[cell.is_kept] == label)
    pixels = np.stack([cell.images[row] for row in rows])
    count = len(rows)
    batches = [np.asarray(embed(pixels[at : at + _BATCH])) for at in range(0, count, _BATCH)]
    embedded = np.concatenate(batches)
    # The mean squared distance over pairs is twice the variance.
    squares = np.square(embedded - embedded.mean(axis=0)).sum(axis=1)
    mean = 2 * squares.sum() / (count - 1)
    without = 2 * (squares.sum() - squares * count / (count - 1)) / (count - 2)
    return _ClassDiversity(float(mean), cell.integers[cell.is_kept][rows], without - mean)
