"""Decide whether two runtimes disagree, and at which layer (LEMON: Wang et al., ESEC/FSE 2020).

Two runtimes disagree if a probability differs by over 0.001, and an output by over 1e-4 of the
largest, or by 0.02 of it in float16. A copy disagrees if D_CLASS is 8 or more, or if D_MAD is over
0.4 and a probability differs by over 0.05. The floors keep rounding from counting as a fault.

With δ as the mean distance from the one-hot truth, D_MAD is |δ₁ − δ₂| ÷ (δ₁ + δ₂). D_CLASS is the
difference in points for the true class's rank: 16, 8, 4, 2, 1 or 0. A finding names the layer whose
difference grows most.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

MAD_LIMIT = 0.4
CLASS_LIMIT = 8
MIN_DIFFERENCE = 1e-3  # in a probability
_TOP = 5


def d_mad(first: Floats, second: Floats, labels: Labels) -> Floats:
    truth = np.arange(first.shape[1]) == labels[:, None]
    a, b = (np.abs(p - truth).mean(axis=1) for p in (first, second))
    return np.asarray(np.divide(np.abs(a - b), a + b, out=np.zeros_like(a), where=a + b > 0))


def d_class(first: Floats, second: Floats, labels: Labels) -> Labels:
    def points(p: Floats) -> Labels:
        rank = 1 + (p > p[np.arange(len(p)), labels][:, None]).sum(axis=1)
        return np.where(rank <= _TOP, 2 ** (_TOP - rank).clip(0), 0)

    return np.asarray(np.abs(points(first) - points(second)))


def exceeds_rounding(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Return for each row whether the largest difference, relative to its values, is too large."""
    if first.shape != second.shape:
        return np.ones(len(first), dtype=bool)
    share = 2e-2 if np.float16 in (first.dtype, second.dtype) else 1e-4
    a, b = (values.reshape(len(first), -1).astype(np.float64) for values in (first, second))
    is_finite = np.isfinite(a)
    with np.errstate(invalid="ignore"):
        gap, size = (np.where(is_finite, np.abs(v), 0).max(axis=1) for v in (a - b, a))
    return np.asarray((is_finite != np.isfinite(b)).any(axis=1) | (gap > share * size + 1e-7))


class Outputs(NamedTuple):
    raw: NDArray[Any]
    probabilities: Floats

    @property
    def is_valid(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.probabilities).all(axis=1))


class Differences(NamedTuple):
    """Differences between two runtimes for each image. They are 0 where either has NaN."""

    difference: Floats
    mad: Floats
    ranks: Labels
    is_inconsistent: NDArray[np.bool_]


def compare(
    first: Outputs, second: Outputs, labels: Labels, *, is_copy: bool = False
) -> Differences:
    """Compare outputs. Runtimes may differ only by rounding, and a copy up to LEMON's limits."""
    both = (first.is_valid & second.is_valid)[:, None]
    a, b = (np.where(both, outputs.probabilities, 0) for outputs in (first, second))
    difference = np.abs(a - b).max(axis=1)
    mad = d_mad(a, b, labels)
    ranks = d_class(a, b, labels)
    if is_copy:
        # D_MAD is a ratio, and large also between two answers that are both nearly perfect.
        is_large = (ranks >= CLASS_LIMIT) | ((mad > MAD_LIMIT) & (difference > 0.05))
    else:
        is_large = exceeds_rounding(first.raw, second.raw)
    return Differences(difference, mad, ranks, is_large & (difference > MIN_DIFFERENCE))


def change_rates(
    deltas: Mapping[str, float], before: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """Return each layer's rate of change R, from its mean difference δ and its predecessors'."""
    earlier = {name: max((deltas[p] for p in before[name]), default=0) for name in deltas}
    return {
        name: (delta - earlier[name]) / (earlier[name] + 1e-7) for name, delta in deltas.items()
    }
