"""Scores of how likely an error is, computed from probabilities. Higher scores rank first."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def margin(p: Floats) -> Floats:
    second, top = np.partition(p, -2, axis=1)[:, -2:].T
    return np.asarray(top - second)


def total_variation(p: Floats, q: Floats) -> Floats:
    return np.asarray(np.abs(p - q).sum(axis=1) / 2)


def ncip(instability: Floats, final: Floats) -> Floats:
    """Return NCIP scores. `instability` is the mean total variation from the final checkpoint."""
    return _standardise(instability) + _standardise(1 - margin(final))


def order(scores: Floats) -> NDArray[np.int64]:
    return np.argsort(-scores, kind="stable")


def _standardise(values: Floats) -> Floats:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros_like(values)


SINGLE_MODEL_SCORES: dict[str, Callable[[Floats], Floats]] = {
    "deepgini": lambda p: 1 - np.square(p).sum(axis=1),
    "margin": lambda p: 1 - margin(p),
    "entropy": lambda p: -(p * np.log(p.clip(1e-300))).sum(axis=1),
}
