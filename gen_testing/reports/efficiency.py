"""What a valid input cost, with 95% intervals.

Classes and arms share their z vectors, so the unit that is resampled is the seed integer. Each
gets an exponential weight (the Bayesian bootstrap). Valid inputs are often so few that this alone
would cover too seldom, so each bound also adds one imagined integer that speaks against it. For
plain counts that gives the exact interval of Clopper and Pearson.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

COSTS = ("seeds", "renders", "seconds", "answers")
_REPLICATES = 2000
_CLUSTERS = 1000  # more integers than this are resampled in equal groups, which is as valid

Floats = NDArray[np.float64]


class Trials(NamedTuple):
    """Columns, with one row for each seed."""

    label: Floats
    integer: Floats
    renders: Floats


class Judged(NamedTuple):
    """Columns, with one row for each candidate."""

    label: Floats
    integer: Floats
    weight: Floats  # how many candidates it stands for; 0 if it was not sampled or not judged
    valid: Floats
    disputed: Floats
    answers: Floats


@dataclass(frozen=True)
class Evidence:
    """One arm."""

    trials: Trials
    candidates: Judged
    seconds: float


class _Sums(NamedTuple):
    """Each under every replicate's weights. Index 0 has all weights 1: the data as they are."""

    seeds: Floats
    renders: Floats
    seconds: Floats
    answers: Floats
    valid: Floats
    disputed: Floats
    candidates: Floats  # of all classes, as is `judged`
    judged: Floats


class _Estimate(NamedTuple):
    costs: dict[str, Floats]
    valid: Floats
    disputed: float
    low: Floats  # `valid`, with an imagined integer against it
    high: Floats


class Bootstrap:
    """Figures for any arms and classes, all under the same resampling."""

    def __init__(self, arms: Sequence[Evidence]) -> None:
        self._integers = np.unique(np.concatenate([arm.trials.integer for arm in arms]))
        self._count = max(min(len(self._integers), _CLUSTERS), 1)
        self._pooled = -(-len(self._integers) // self._count) or 1  # integers in a cluster
        self._weights = _weights(self._count)

    def costs(self, arms: Sequence[Evidence], label: int | None = None) -> dict[str, Any]:
        """Each cost per valid input, over `arms` and one class or all."""
        found = self._estimate(arms, label, None, stream=1)
        valid, seeds = float(found.valid[0]), float(found.costs["seeds"][0])
        best = valid + found.disputed
        figures: dict[str, Any] = {
            "valid_estimate": valid,
            "seeds_per_valid_with_disputed": seeds / best if best else None,
        }
        for name, cost in found.costs.items():
            figures[f"{name}_per_valid"] = float(cost[0]) / valid if valid else None
            figures[f"{name}_per_valid_interval"] = None
            if cost[0] > 0:
                low, high = _bounds(found.low / cost, found.high / cost)
                figures[f"{name}_per_valid_interval"] = [1 / high, 1 / low if low > 0 else None]
        return figures

    def difference(self, first: Evidence, second: Evidence) -> dict[str, Any] | None:
        """Valid inputs per 1,000 seeds, the first arm's minus the second's, on shared seeds."""
        shared = np.intersect1d(first.trials.integer, second.trials.integer)
        if not len(shared):
            return None
        a, b = (self._estimate([arm], None, shared, n) for n, arm in enumerate((first, second), 1))
        per_a, per_b = 1000 / a.costs["seeds"], 1000 / b.costs["seeds"]
        return {
            "seeds": round(a.costs["seeds"][0]),
            "difference": float(a.valid[0] * per_a[0] - b.valid[0] * per_b[0]),
            "interval": list(
                _bounds(a.low * per_a - b.high * per_b, a.high * per_a - b.low * per_b)
            ),
        }

    def _estimate(
        self, arms: Sequence[Evidence], label: int | None, only: Floats | None, stream: int
    ) -> _Estimate:
        tables = [self._table(arm, label, only) for arm in arms]
        # The imagined integer is shared among the arms, by how much one verdict weighs in each.
        reach = np.array([arm.candidates.weight.max(initial=1) for arm in arms])
        shares = np.random.RandomState(stream).gamma(
            reach / reach.sum(), size=(_REPLICATES + 1, len(arms))
        )
        shares[0] = 0
        costs = {name: np.zeros(_REPLICATES + 1) for name in COSTS}
        valid, low, high = np.zeros((3, _REPLICATES + 1))
        disputed = 0.0
        # It is as rich as the richest real one. But a z that is hard in many classes at once is
        # rare and may not have come up yet, so for a cost it holds at least the geometric mean
        # of that and of being valid throughout. A difference is cautious on two sides already.
        seen = np.sum([t.valid / r for t, r in zip(tables, reach, strict=True)], axis=0)
        richest = max(seen.max(), 1)
        possible = np.sum([t.seeds for t in tables], axis=0).max() / self._pooled
        unseen = np.sqrt(richest * possible) if only is None else 0
        for table, one, share in zip(tables, reach, shares.T, strict=True):
            sums = _Sums(*(np.array(table) @ self._weights.T))
            extra, weighted = share * max(richest, unseen), share * max(richest * one, unseen)
            scale = _ratio(sums.candidates, sums.judged)  # 1 unless a sample was judged
            widened = _ratio(sums.candidates + extra, sums.judged + weighted)
            valid += scale * sums.valid
            disputed += float(scale[0] * sums.disputed[0])
            low += widened * sums.valid
            high += widened * (sums.valid + weighted)
            each = sums.answers[0] / max(sums.judged[0], 1)  # answers that a candidate takes
            used = max(np.count_nonzero(table.seeds), 1)
            for name in ("seeds", "renders", "seconds"):
                total = getattr(sums, name)
                costs[name] += total + shares.sum(axis=1) * total[0] / used
            costs["answers"] += widened * (sums.answers + weighted * max(each, 2))
        return _Estimate(costs, valid, disputed, low, high)

    def _table(self, arm: Evidence, label: int | None, only: Floats | None) -> _Sums:
        """As `_Sums`, but with one entry for each cluster of integers."""

        def by_cluster(rows: Trials | Judged, values: Floats | float, label: int | None) -> Floats:
            keep = np.ones(len(rows.label), bool) if label is None else rows.label == label
            if only is not None:
                keep &= np.isin(rows.integer, only)
            clusters = np.searchsorted(self._integers, rows.integer[keep]) % self._count
            amounts = np.broadcast_to(values, keep.shape)[keep]
            return np.bincount(clusters, amounts, self._count).astype(np.float64)

        trials, found = arm.trials, arm.candidates
        renders = by_cluster(trials, trials.renders, label)
        return _Sums(
            by_cluster(trials, 1, label),
            renders,
            renders * arm.seconds / max(trials.renders.sum(), 1),
            by_cluster(found, found.weight * found.answers, label),
            by_cluster(found, found.weight * found.valid, label),
            by_cluster(found, found.weight * found.disputed, label),
            by_cluster(found, 1, None),
            by_cluster(found, found.weight, None),
        )


@lru_cache(maxsize=1)
def _weights(clusters: int) -> Floats:
    weights = np.random.RandomState(0).exponential(size=(_REPLICATES + 1, clusters))
    weights[0] = 1
    return weights


def _ratio(top: Floats, bottom: Floats) -> Floats:
    result: Floats = np.divide(top, bottom, out=np.ones_like(top), where=bottom > 0)
    return result


def _bounds(low: Floats, high: Floats) -> tuple[float, float]:
    return float(np.quantile(low[1:], 0.025)), float(np.quantile(high[1:], 0.975))


def seeds_per_find_interval(trials: Trials, integers: Sequence[int]) -> list[float | None] | None:
    """The same interval for anything that seeds yield, given the integer of each find."""
    zeros, ones = np.zeros(len(integers)), np.ones(len(integers))
    arm = Evidence(trials, Judged(zeros, zeros + integers, ones, ones, zeros, zeros), 0)
    interval: list[float | None] | None = Bootstrap([arm]).costs([arm])["seeds_per_valid_interval"]
    return interval
