"""Compare two classifiers by classes that a referee gave, and that are sometimes wrong."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Refereed(NamedTuple):
    """Photos whose classes may be wrong.

    Attributes:
        classes: Each photo's label, or else the referee's class.
        is_refereed: Whether it is the referee's.
        error: The share of all these photos whose class is likely wrong.
        possible_error: The upper bound of that share.
    """

    classes: Integers
    is_refereed: Mask
    units: Integers
    error: float
    possible_error: float

    def select(self, rows: Mask) -> "Refereed":
        """Return some of the photos. All the wrong classes may be among them."""
        scale = len(rows) / max(int(rows.sum()), 1)
        return Refereed(
            self.classes[rows],
            self.is_refereed[rows],
            self.units[rows],
            min(self.error * scale, 1),
            min(self.possible_error * scale, 1),
        )


def widen_difference(
    interval: Sequence[float], first: Integers, second: Integers, photos: Refereed
) -> list[float]:
    """Widen the interval of the second error rate minus the first, for the referee's errors.

    Those matter only where the two answers differ. Nothing says that they fall evenly there: a
    model may have learnt from the referee, or from the same data. So each end assumes that they all
    hide that side's case. What is uncertain about their number is independent of which photos were
    drawn, so those two add as squares.
    """
    low, high = interval
    centre = (low + high) / 2
    radius = (high - low) / 2

    def reach(favoured: Integers, other: Integers) -> float:
        likely = _bound_bias(favoured, other, photos, photos.error)
        possible = _bound_bias(favoured, other, photos, photos.possible_error)
        return likely + math.hypot(radius, possible - likely)

    return [max(centre - reach(first, second), -1.0), min(centre + reach(second, first), 1.0)]


def _bound_bias(favoured: Integers, other: Integers, photos: Refereed, error: float) -> float:
    """Return the most by which this share of wrong classes can favour one model over the other.

    Where the other is in truth right, a photo counts twice if the favoured one got the credit for
    it, and once if neither did.
    """
    is_open = photos.is_refereed & (favoured != other) & (other != photos.classes)
    is_credited = is_open & (favoured == photos.classes)
    return sum(min(_share(rows, photos.units), error) for rows in (is_open, is_credited))


def _share(rows: Mask, units: Integers) -> float:
    """Return the share of the photos or of the units, whichever is larger."""
    if not len(rows):
        return 0.0
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    return float(max(rows.mean(), (np.bincount(places, rows) / counts).mean()))
