"""Estimate an accuracy from classes that a referee gave, and that are sometimes wrong."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gen_testing.stats.proportions import clustered_interval, span_intervals


def refereed_interval(
    agrees: NDArray[np.bool_], units: NDArray[np.int64], error: float, possible_error: float
) -> list[float]:
    """Return the 95% interval of an accuracy, for each way that the classifier may be fed.

    Each error of the referee moves the agreement away from the accuracy by at most one photo, in
    either direction. So its likely share of errors widens both ends in full. What is uncertain
    about that share is independent of which photos were drawn, so those two add as squares.

    Args:
        agrees: By way and photo, whether the classifier's answer is the photo's likely class.
        error: The share of all these photos whose class is likely wrong.
        possible_error: The upper bound of that share.
    """
    return span_intervals(
        _widen(float(way.mean()), clustered_interval(way, units), error, possible_error - error)
        for way in agrees
    )


def _widen(rate: float, interval: Sequence[float], bias: float, margin: float) -> list[float]:
    low = rate - bias - math.hypot(rate - interval[0], margin)
    high = rate + bias + math.hypot(interval[1] - rate, margin)
    return [max(low, 0.0), min(high, 1.0)]
