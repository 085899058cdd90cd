"""How much each candidate counts toward an estimate of the valid inputs.

A candidate with a verdict counts as 0 or 1, and one without as a chance between them. A group's
estimate is the sum over its candidates. So it is at least the confirmed ones, at most those that
are not rejected, and the estimates of groups add up to that of their union.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_PRIOR_VERDICTS = 2  # a class's own rate is pulled toward its arm's with the weight of this many


class CandidateColumns(NamedTuple):
    """Columns, with one row for each candidate of an arm."""

    label: Floats
    integer: Floats
    weight: Floats  # how many candidates it stands for; 0 if it was not sampled or not judged
    valid: Floats
    disputed: Floats
    answers: Floats
    has_verdict: Floats  # also outside the sample. Without one, `valid` and `disputed` are 0


def estimate_valid(found: CandidateColumns) -> Floats:
    """The sample decides how many of the unjudged are valid, and in which classes they lie."""
    unjudged = found.has_verdict == 0
    missing = _estimate_unjudged(found, found.valid)
    if missing <= 0 or missing >= unjudged.sum():
        return np.asarray(found.valid + unjudged * (missing > 0))

    sampled, (_, classes) = found.weight > 0, np.unique(found.label, return_inverse=True)
    rates = (
        np.bincount(classes, sampled * found.valid) + _PRIOR_VERDICTS * missing / unjudged.sum()
    ) / (np.bincount(classes, sampled) + _PRIOR_VERDICTS)
    odds, counts = rates / (1 - rates), np.bincount(classes, unjudged)
    low, high = -50.0, 50.0
    for _ in range(60):  # bisect for the one factor on all odds that gives the arm's total
        middle = (low + high) / 2
        chances = odds / (odds + np.exp(-middle))
        low, high = (middle, high) if chances @ counts < missing else (low, middle)
    expected: Floats = np.where(unjudged, chances[classes], found.valid)
    return expected


def estimate_disputed(found: CandidateColumns, valid: Floats) -> Floats:
    """Unjudged candidates share the estimate by their chance, 1 − `valid`, of not being valid."""
    room = (found.has_verdict == 0) * (1 - valid)
    share = _estimate_unjudged(found, found.disputed) / room.sum() if room.any() else 0
    expected: Floats = found.disputed + room * np.clip(share, 0, 1)
    return expected


def _estimate_unjudged(found: CandidateColumns, outcome: Floats) -> float:
    """How many more candidates have `outcome` by the sample's estimate than by their verdicts."""
    if not found.weight.any():
        return 0
    estimate = len(outcome) * float(found.weight @ outcome) / float(found.weight.sum())
    return round(estimate - float(outcome.sum()), 9)
