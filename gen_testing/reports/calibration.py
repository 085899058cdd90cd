"""Fitting the referee's scores to the verdicts of one run."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FOLDS = 10
_L2_PENALTY = 0.5  # toward the unchanged scores, so that a few verdicts change little


def recalibrate(scores: Floats, valid: Floats) -> Floats:
    """A logistic curve from score to verdict. `valid` is 0, 1, or NaN where there is none.

    It is cross-fitted: a judged candidate gets its value from a curve that has not seen its
    verdict, and the others get the mean of those curves.
    """
    from scipy.special import expit, logit  # slow to import

    clipped = scores.clip(1e-3, 1 - 1e-3)
    inputs = np.column_stack([logit(clipped), np.ones(len(scores))])
    judged = np.random.RandomState(0).permutation(np.flatnonzero(~np.isnan(valid)))
    folds = np.array_split(judged, max(min(FOLDS, len(judged)), 1))
    curves = [_fit_logistic(inputs, valid, np.setdiff1d(judged, fold)) for fold in folds]
    found: Floats = expit(inputs @ np.transpose(curves)).mean(axis=1)
    for fold, curve in zip(folds, curves, strict=True):
        found[fold] = expit(inputs[fold] @ curve)
    return found


def _fit_logistic(inputs: Floats, valid: Floats, rows: NDArray[np.int64]) -> Floats:
    """By Newton's method from a flat curve, from where it does not overshoot."""
    from scipy.special import expit

    x, y, curve = inputs[rows], valid[rows], np.zeros(2)
    for _ in range(30):
        p = expit(x @ curve)
        grad = x.T @ (p - y) + _L2_PENALTY * (curve - (1, 0))
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x + _L2_PENALTY * np.eye(2), grad)
        curve -= step
        if np.abs(step).max() < 1e-6:
            break
    return curve


def compute_auc(scores: Floats, valid: Floats) -> float | None:
    """The area under the ROC curve, over the judged candidates. None unless both kinds occur."""
    from sklearn.metrics import roc_auc_score  # slow to import

    judged = ~np.isnan(valid)
    return (
        float(roc_auc_score(valid[judged], scores[judged])) if len({*valid[judged]}) > 1 else None
    )
