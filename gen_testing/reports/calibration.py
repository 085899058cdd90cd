"""Fitting the referee's scores to the verdicts of one run."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FOLDS = 10
_L2_PENALTY = (
    0.5  # toward the scores as they are, so that a few verdicts cannot fling the curve about
)


def recalibrate(scores: Floats, valid: Floats) -> Floats:
    """A logistic curve from score to verdict. `valid` is 0, 1, or NaN where there is none.

    It is cross-fitted: a judged candidate gets its value from a curve that has not seen its
    verdict, and the others get the mean of those curves.
    """
    clipped = scores.clip(1e-3, 1 - 1e-3)
    inputs = np.column_stack([np.log(clipped / (1 - clipped)), np.ones(len(scores))])
    judged = np.random.RandomState(0).permutation(np.flatnonzero(~np.isnan(valid)))
    folds = np.array_split(judged, max(min(FOLDS, len(judged)), 1))
    curves = [_fit_logistic(inputs, valid, np.setdiff1d(judged, fold)) for fold in folds]
    found: Floats = _sigmoid(inputs @ np.transpose(curves)).mean(axis=1)
    for fold, curve in zip(folds, curves, strict=True):
        found[fold] = _sigmoid(inputs[fold] @ curve)
    return found


def _fit_logistic(inputs: Floats, valid: Floats, rows: NDArray[np.int64]) -> Floats:
    """By Newton's method from a flat curve, from where it does not overshoot."""
    x, y, curve = inputs[rows], valid[rows], np.zeros(2)
    for _ in range(30):
        p = _sigmoid(x @ curve)
        grad = x.T @ (p - y) + _L2_PENALTY * (curve - (1, 0))
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x + _L2_PENALTY * np.eye(2), grad)
        curve -= step
        if np.abs(step).max() < 1e-6:
            break
    return curve


def _sigmoid(logits: Floats) -> Floats:
    result: Floats = (1 + np.tanh(logits / 2)) / 2
    return result


def compute_auc(scores: Floats, valid: Floats) -> float | None:
    """The chance that a valid candidate scores above one that is not. Ties count half."""
    good, bad = scores[valid == 1], np.sort(scores[valid == 0])
    if not len(good) or not len(bad):
        return None
    below = np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")
    return float(below.mean() / (2 * len(bad)))
