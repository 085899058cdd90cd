"""Estimate an accuracy from people's answers on a stratified random sample of the photos.

There are two draws: the photos from the field, and the judged ones from the photos. The assisted
count covers the second, and an exact interval over units the first. Their margins add as squares.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.stats.prediction_powered import Floats, Stratum, estimate_valid_count, recalibrate
from gen_testing.stats.proportions import count_independent, exact_interval


class JudgedStratum(NamedTuple):
    """Columns, with a row for each photo. All but `scores` are NaN outside the random sample."""

    scores: Floats  # a model's guess at the chance that the classifier is right
    right: Floats  # 0 or 1; for a disputed photo, by its commonest answers
    least: Floats  # 0 and 1 where the answers leave it open, and else as `right`
    most: Floats
    has_class: Floats  # 0 if people recognise no class


class Estimate(NamedTuple):
    accuracy: float
    interval: list[float]


def estimate_judged_accuracy(
    strata: Sequence[JudgedStratum], units: NDArray[np.int64], wrong_verdicts: float
) -> Estimate:
    """Return the accuracy on the photos that show a class, and a 95% interval for all photos.

    Args:
        strata: Each needs a judged photo.
        units: Of all the photos.
        wrong_verdicts: The share of all photos on which a majority of validators may be wrong.
    """
    predicted = [_predict(stratum) for stratum in strata]

    def count(columns: Sequence[Floats]) -> Floats:
        total = estimate_valid_count(list(map(Stratum, predicted, columns)))
        return np.array([value / len(units) for value in total])

    least, lowest, _ = count([stratum.least for stratum in strata])
    most, _, highest = count([stratum.most for stratum in strata])
    independent = count_independent(units)
    low = least - math.hypot(least - lowest, least - exact_interval(least, independent)[0])
    high = most + math.hypot(highest - most, exact_interval(most, independent)[1] - most)
    # A wrong verdict can turn a right answer into a wrong one, or the other way round.
    low = max((low - wrong_verdicts) / (1 - wrong_verdicts), 0.0)
    high = min(high / (1 - wrong_verdicts), 1.0)

    right = count([stratum.right for stratum in strata])[0]
    with_class = sum(np.nanmean(s.has_class) * len(s.has_class) for s in strata) / len(units)
    accuracy = np.clip(right / with_class if with_class else 0, low, high)
    return Estimate(float(accuracy), [float(low), float(high)])


def bound_wrong_verdicts(disagreement: float) -> float:
    """Return the share of wrong majorities, given how often two answers on a photo differ.

    Validators who each err on a share e, independently, differ on about 2e. Two of three are wrong
    on about 3e², which is less than the square of that.
    """
    return min(disagreement**2, 0.5)


def _predict(stratum: JudgedStratum) -> Floats:
    is_complete = np.isfinite(stratum.right).all()
    return stratum.scores if is_complete else recalibrate(stratum.scores, stratum.right)
