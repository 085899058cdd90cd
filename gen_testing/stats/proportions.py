"""Intervals and tests for error rates."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z = NormalDist().inv_cdf(0.975)
# scipy.special is slow to import, so only the functions that need it do. scipy.stats, which has
# Wilson's interval and Fisher's test, would add another half second to a report or a replay.


def wilson_interval(errors: int, count: int) -> list[float]:
    """Return the 95% interval of a proportion."""
    if not count:
        return [0.0, 1.0]
    centre = errors + _Z**2 / 2
    scale = count + _Z**2
    radius = _Z * math.sqrt(errors * (count - errors) / count + _Z**2 / 4)
    low = float(centre - radius) / scale if errors else 0.0
    high = float(centre + radius) / scale if errors < count else 1.0
    return [low, high]


def describe_errors(is_error: NDArray[np.bool_]) -> dict[str, Any]:
    """Return the keys that every error rate has in JSON."""
    errors = int(is_error.sum())
    images = len(is_error)
    return {
        "images": images,
        "errors": errors,
        "error_rate": errors / images if images else None,
        "error_rate_interval": wilson_interval(errors, images),
    }


def one_sided_fisher(errors: int, count: int, other_errors: int, other_count: int) -> float:
    """Return the p-value for the first rate being higher than the other."""
    if not count or not other_count:
        return 1.0
    chances = _list_hypergeometric(errors + other_errors, count, other_count)
    return min(float(chances[errors:].sum()), 1.0)


def one_sided_stratified(
    is_error: NDArray[np.bool_], is_inside: NDArray[np.bool_], strata: NDArray[np.int64]
) -> float:
    """Return the p-value for more errors inside than outside, within the same strata.

    This is the exact form of the Cochran-Mantel-Haenszel test. For one stratum it is Fisher's.
    """
    chances = np.ones(1)
    sizes = np.bincount(strata)
    errors = np.bincount(strata, is_error).astype(int)
    inside = np.bincount(strata, is_inside).astype(int)
    for stratum in np.flatnonzero((errors > 0) & (inside > 0)):
        outside = sizes[stratum] - inside[stratum]
        chances = np.convolve(
            chances, _list_hypergeometric(errors[stratum], inside[stratum], outside)
        )
    return min(float(chances[(is_error & is_inside).sum() :].sum()), 1.0)


def _list_hypergeometric(errors: int, count: int, other_count: int) -> NDArray[np.float64]:
    """Return the chances that 0, 1, 2 and so on of the errors fall to the first group."""
    from scipy.special import betaln

    def log_choose(n: int, k: Any) -> Any:
        return -np.log1p(n) - betaln(n - k + 1, k + 1)

    inside = np.arange(max(errors - other_count, 0), min(count, errors) + 1)
    logs = log_choose(count, inside) + log_choose(other_count, errors - inside)
    chances = np.zeros(min(count, errors) + 1)
    chances[inside] = np.exp(logs - log_choose(count + other_count, errors))
    return chances


def one_sided_sign_test(wins: int, losses: int) -> float:
    """Return the p-value for wins being likelier than losses."""
    from scipy.special import bdtrc

    return float(bdtrc(wins - 1, wins + losses, 0.5)) if wins else 1.0


def exact_interval(rate: float, count: float) -> list[float]:
    """Return Clopper and Pearson's 95% interval. `count` need not be a whole number."""
    from scipy.special import betaincinv

    errors, others = rate * count, (1 - rate) * count
    low = betaincinv(errors, others + 1, 0.025) if errors > 0 else 0
    high = betaincinv(errors + 1, others, 0.975) if others > 0 else 1
    return [float(low), float(high)]


def count_independent(units: NDArray[np.int64]) -> float:
    """Return how many independent images these are worth, if those of a unit fail together.

    This is Kish's effective sample size. It is the number of units if all are of one size.
    """
    _, sizes = np.unique(units, return_counts=True)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def clustered_interval(
    is_error: NDArray[np.bool_], units: NDArray[np.int64], photos: NDArray[np.int64] | None = None
) -> list[float]:
    """Return the 95% interval of an error rate, in which each unit is one piece of evidence.

    The changed copies of a photo, which share a number in `photos`, are worth more than one image
    as far as they fail apart. Few photos say little about that, so it is discounted as in Korn and
    Graubard's interval.
    """
    from scipy.special import stdtrit

    if not len(is_error):
        return [0.0, 1.0]
    rate = float(is_error.mean())
    count = count_independent(units)
    if photos is not None and count > 2:
        rates = _mean_by_unit(is_error, photos)
        if rates.var() > 0:
            worth = min(rate * (1 - rate) / rates.var(ddof=1), len(photos) / len(rates))
            count *= max(worth * (_Z / stdtrit(count - 1, 0.975)) ** 2, 1)
    return exact_interval(rate, count)


def paired_interval(
    first: NDArray[np.bool_],
    second: NDArray[np.bool_],
    units: NDArray[np.int64],
    alpha: float,
    copies: float = 1,
) -> list[float]:
    """Return the interval of the second error rate minus the first, on the same images.

    Each unit weighs the same, so that many copies of one photo cannot drown the others. The
    interval also holds the difference over all images, so it is decided only where that agrees. As
    in Bonett and Price (2012), one disagreement is added each way, without which it is too narrow
    where the two seldom disagree. `copies` is the number of images that each photo gives.
    """
    from scipy.special import stdtrit

    differences = second.astype(float) - first
    by_unit = _mean_by_unit(differences, units)
    if len(by_unit) < 2:
        return [-1.0, 1.0]
    disagreement = max(np.abs(by_unit).max(), 1 / copies)
    padded = np.append(by_unit, [disagreement, -disagreement])
    error = padded.std(ddof=1) / math.sqrt(len(padded))
    radius = stdtrit(len(by_unit) - 1, 1 - alpha / 2) * error
    low, high = np.clip([padded.mean() - radius, padded.mean() + radius], -1, 1)
    return [float(min(low, differences.mean())), float(max(high, differences.mean()))]


def span_intervals(intervals: Iterable[Sequence[float]]) -> list[float]:
    """Return the shortest interval that holds all of these."""
    lows, highs = zip(*intervals, strict=True)
    return [min(lows), max(highs)]


def _mean_by_unit(values: NDArray[Any], units: NDArray[np.int64]) -> NDArray[np.float64]:
    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(places, values) / counts)
