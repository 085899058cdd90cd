"""Intervals and tests for error rates."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z = NormalDist().inv_cdf(0.975)
# SciPy is imported only in the functions that need it, since that is slow.


def wilson_interval(errors: int, count: int) -> list[float]:
    """Return the 95% interval of a proportion."""
    if not count:
        return [0.0, 1.0]
    centre, scale = errors + _Z**2 / 2, count + _Z**2
    radius = _Z * math.sqrt(errors * (count - errors) / count + _Z**2 / 4)
    low, high = float(centre - radius) / scale, float(centre + radius) / scale
    return [low if errors else 0.0, high if errors < count else 1.0]


def describe_errors(is_error: NDArray[np.bool_]) -> dict[str, Any]:
    """Return the keys that every error rate has in JSON."""
    errors, images = int(is_error.sum()), len(is_error)
    return {
        "images": images,
        "errors": errors,
        "error_rate": errors / images if images else None,
        "error_rate_interval": wilson_interval(errors, images),
    }


def one_sided_fisher(errors: int, count: int, other_errors: int, other_count: int) -> float:
    """Return the p-value for the first rate being higher than the other."""
    from scipy.special import betaln

    if not count or not other_count:
        return 1.0

    def log_choose(n: int, k: Any) -> Any:
        return -np.log1p(n) - betaln(n - k + 1, k + 1)

    total = errors + other_errors
    inside = np.arange(errors, min(count, total) + 1)
    logs = log_choose(count, inside) + log_choose(other_count, total - inside)
    return min(float(np.exp(logs - log_choose(count + other_count, total)).sum()), 1.0)


def clustered_interval(is_error: NDArray[np.bool_], units: NDArray[np.int64]) -> list[float]:
    """Return Wilson's interval for as many independent images as these are worth.

    Images with the same unit, such as the changed copies of one photo, tend to fail together. Few
    units say little about how much, so the number is lowered as in Korn and Graubard's interval.
    """
    from scipy.special import stdtrit

    rates, rate = _mean_by_unit(is_error, units), float(is_error.mean())
    count = len(rates)
    if rates.var():
        worth = min(rate * (1 - rate) / rates.var(ddof=1) * count, len(is_error))
        count = max(count, round(worth * (_Z / stdtrit(count - 1, 0.975)) ** 2))
    low, high = wilson_interval(round(rate * count), count)
    return [min(low, rate), max(high, rate)]


def paired_interval(
    first: NDArray[np.bool_], second: NDArray[np.bool_], units: NDArray[np.int64], alpha: float
) -> list[float]:
    """Return the interval of the second error rate minus the first, on the same images.

    As in Bonett and Price (2012), one disagreement is added each way, without which the interval
    is too narrow where the two seldom disagree.
    """
    from scipy.special import stdtrit

    differences = _mean_by_unit(second.astype(float) - first, units)
    if len(differences) < 2:
        return [-1.0, 1.0]
    one = max(len(differences) / len(units), np.abs(differences).max())
    padded = np.concatenate([differences, [one, -one]])
    radius = stdtrit(len(differences) - 1, 1 - alpha / 2) * padded.std() / np.sqrt(len(padded))
    low, high = np.clip([padded.mean() - radius, padded.mean() + radius], -1, 1)
    return [float(min(low, differences.mean())), float(max(high, differences.mean()))]


def _mean_by_unit(values: NDArray[Any], units: NDArray[np.int64]) -> NDArray[np.float64]:
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(places, values) / counts)
