"""Intervals and tests for error rates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# scipy.stats is imported in each function, since that takes half a second.


def wilson_interval(errors: int, count: int) -> list[float]:
    """Return the 95% interval of a proportion."""
    from scipy.stats import binomtest

    return list(
        map(float, binomtest(errors, count).proportion_ci(method="wilson") if count else (0, 1))
    )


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
    from scipy.stats import hypergeom

    if not count or not other_count:
        return 1.0
    return float(hypergeom.sf(errors - 1, count + other_count, errors + other_errors, count))


def clustered_interval(is_error: NDArray[np.bool_], units: NDArray[np.int64]) -> list[float]:
    """Return Wilson's interval for as many independent images as these are worth.

    Images with the same unit, such as the changed copies of one photo, tend to fail together.
    """
    rates, rate = _mean_by_unit(is_error, units), float(is_error.mean())
    count = rate * (1 - rate) / rates.var() * len(rates) if rates.var() else len(rates)
    count = round(min(max(count, len(rates)), len(is_error)))
    low, high = wilson_interval(round(rate * count), count)
    return [min(low, rate), max(high, rate)]


def paired_interval(
    first: NDArray[np.bool_], second: NDArray[np.bool_], units: NDArray[np.int64], alpha: float
) -> list[float]:
    """Return the interval of the second error rate minus the first, on the same images.

    As in Bonett and Price (2012), one disagreement is added each way, without which the interval
    is too narrow where the two seldom disagree.
    """
    from scipy.stats import t

    differences = _mean_by_unit(second.astype(float) - first, units)
    if len(differences) < 2:
        return [-1.0, 1.0]
    one = max(len(differences) / len(units), np.abs(differences).max())
    padded = np.concatenate([differences, [one, -one]])
    radius = t.ppf(1 - alpha / 2, len(differences) - 1) * padded.std() / np.sqrt(len(padded))
    low, high = np.clip([padded.mean() - radius, padded.mean() + radius], -1, 1)
    return [float(min(low, differences.mean())), float(max(high, differences.mean()))]


def _mean_by_unit(values: NDArray[Any], units: NDArray[np.int64]) -> NDArray[np.float64]:
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(places, values) / counts)
