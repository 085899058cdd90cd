"""What a valid input cost, with 95% intervals.

Classes and arms share their z vectors, so the unit that is resampled is the seed integer. Each
gets an exponential weight (the Bayesian bootstrap). Valid inputs are often so few that this alone
would cover too seldom, so each bound also adds one imagined integer that speaks against it. For
plain counts that gives the exact interval of Clopper and Pearson.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.reports.expected_counts import (
    CandidateColumns,
    Floats,
    estimate_disputed,
    estimate_valid,
)

COSTS = ("seeds", "renders", "seconds", "answers")
_REPLICATES = 2000
_CLUSTERS = 1000  # more integers than this are resampled in equal groups, which is as valid


class Trials(NamedTuple):
    """Columns, with one row for each seed."""

    label: Floats
    integer: Floats
    renders: Floats


@dataclass(frozen=True)
class ArmData:
    """One arm."""

    trials: Trials
    candidates: CandidateColumns
    seconds: float

    @cached_property
    def valid(self) -> Floats:
        """How much each candidate counts as valid."""
        return estimate_valid(self.candidates)

    @cached_property
    def disputed(self) -> Floats:
        return estimate_disputed(self.candidates, self.valid)


class _Sums(NamedTuple):
    """Each under every replicate's weights. Index 0 has all weights 1: the data as they are."""

    seeds: Floats
    renders: Floats
    seconds: Floats
    answers: Floats
    valid: Floats  # weighted by the sample, as are `answers` and `judged`
    judged: Floats
    candidates: Floats
    confirmed: Floats
    possible: Floats  # confirmed, or without a verdict


class _Estimate(NamedTuple):
    costs: dict[str, Floats]
    valid: float
    disputed: float
    low: Floats  # the valid inputs of each replicate, with an imagined integer against them
    high: Floats


class Bootstrap:
    """Figures for any arms and classes, all under the same resampling."""

    def __init__(self, arms: Sequence[ArmData]) -> None:
        self._integers = np.unique(np.concatenate([[], *(arm.trials.integer for arm in arms)]))
        self._count = max(min(len(self._integers), _CLUSTERS), 1)
        self._pooled = -(-len(self._integers) // self._count) or 1  # integers in a cluster
        self._weights = _draw_weights(self._count)

    def costs(self, arms: Sequence[ArmData], label: int | None = None) -> dict[str, Any]:
        """Each cost per valid input, over `arms` and one class or all."""
        found = self._estimate(arms, label, None, stream=1)
        valid, seeds = found.valid, float(found.costs["seeds"][0])
        best = valid + found.disputed
        summary: dict[str, Any] = {
            "valid_estimate": valid,
            "seeds_per_valid_with_disputed": seeds / best if best else None,
        }
        for name, cost in found.costs.items():
            summary[f"{name}_per_valid"] = float(cost[0]) / valid if valid else None
            summary[f"{name}_per_valid_interval"] = None
            if cost[0] > 0:
                low, high = _compute_interval(found.low / cost, found.high / cost, valid / cost[0])
                summary[f"{name}_per_valid_interval"] = [1 / high, 1 / low if low > 0 else None]
        return summary

    def difference(self, first: ArmData, second: ArmData) -> dict[str, Any] | None:
        """Valid inputs per 1,000 seeds, the first arm's minus the second's, on shared seeds."""
        shared = np.intersect1d(first.trials.integer, second.trials.integer)
        if not len(shared):
            return None
        a, b = (self._estimate([arm], None, shared, n) for n, arm in enumerate((first, second), 1))
        per_a, per_b = 1000 / a.costs["seeds"], 1000 / b.costs["seeds"]
        difference = float(a.valid * per_a[0] - b.valid * per_b[0])
        low, high = a.low * per_a - b.high * per_b, a.high * per_a - b.low * per_b
        return {
            "seeds": round(a.costs["seeds"][0]),
            "difference": difference,
            "interval": list(_compute_interval(low, high, difference)),
        }

    def _estimate(
        self, arms: Sequence[ArmData], label: int | None, only: Floats | None, stream: int
    ) -> _Estimate:
        tables = [self._table(arm, label, only) for arm in arms]
        # The imagined integer is shared among the arms, by how much one verdict weighs in each.
        reach = np.array([arm.candidates.weight.max(initial=1) for arm in arms])
        shares = np.random.RandomState(stream).gamma(
            reach / reach.sum(), size=(_REPLICATES + 1, len(arms))
        )
        shares[0] = 0
        costs = {name: np.zeros(_REPLICATES + 1) for name in COSTS}
        low, high = np.zeros((2, _REPLICATES + 1))
        valid, disputed = 0.0, 0.0
        # It is as rich as the richest real one. But a z that is hard in many classes at once is
        # rare and may not have come up yet, so for a cost it holds at least the geometric mean
        # of that and of being valid throughout. A difference is cautious on two sides already.
        seen = np.sum([t.valid / r for t, r in zip(tables, reach, strict=True)], axis=0)
        richest = max(seen.max(), 1)
        possible = np.sum([t.seeds for t in tables], axis=0).max() / self._pooled
        unseen = np.sqrt(richest * possible) if only is None else 0
        for arm, table, one, share in zip(arms, tables, reach, shares.T, strict=True):
            sums = _Sums(*(np.array(table) @ self._weights.T))
            extra, weighted = share * max(richest, unseen), share * max(richest * one, unseen)
            widened = _safe_divide(sums.candidates + extra, sums.judged + weighted)
            chosen = _select_rows(arm.candidates, label, only)
            valid += float(arm.valid[chosen].sum())
            disputed += float(arm.disputed[chosen].sum())
            # No replicate contradicts its own verdicts.
            low += np.clip(widened * sums.valid, sums.confirmed, sums.possible)
            high += np.clip(
                widened * (sums.valid + weighted), sums.confirmed, sums.possible + extra
            )
            used = max(np.count_nonzero(table.seeds), 1)
            for name in ("seeds", "renders", "seconds"):
                total = getattr(sums, name)
                costs[name] += total + shares.sum(axis=1) * total[0] / used
            if sums.judged[0]:
                each = sums.answers[0] / sums.judged[0]  # answers that a candidate takes
                costs["answers"] += widened * (sums.answers + weighted * max(each, 2))
            else:  # none of these candidates is in the sample, so the arm's mean stands in
                found = arm.candidates
                each = found.weight @ found.answers / max(found.weight.sum(), 1)
                costs["answers"] += (sums.candidates + extra) * max(each, 2)
        if all((table.candidates <= table.seeds).all() for table in tables):
            high = np.minimum(high, costs["seeds"])  # a seed gives one valid input at most
        return _Estimate(costs, valid, disputed, low, high)

    def _table(self, arm: ArmData, label: int | None, only: Floats | None) -> _Sums:
        """As `_Sums`, but with one entry for each cluster of integers."""

        def by_cluster(rows: Trials | CandidateColumns, values: Floats | float) -> Floats:
            keep = _select_rows(rows, label, only)
            clusters = np.searchsorted(self._integers, rows.integer[keep]) % self._count
            amounts = np.broadcast_to(values, keep.shape)[keep]
            return np.bincount(clusters, amounts, self._count).astype(np.float64)

        trials, found = arm.trials, arm.candidates
        renders = by_cluster(trials, trials.renders)
        return _Sums(
            seeds=by_cluster(trials, 1),
            renders=renders,
            seconds=renders * arm.seconds / max(trials.renders.sum(), 1),
            answers=by_cluster(found, found.weight * found.answers),
            valid=by_cluster(found, found.weight * found.valid),
            judged=by_cluster(found, found.weight),
            candidates=by_cluster(found, 1),
            confirmed=by_cluster(found, found.valid),
            possible=by_cluster(found, found.valid + 1 - found.has_verdict),
        )


def _select_rows(
    rows: Trials | CandidateColumns, label: int | None, only: Floats | None
) -> NDArray[np.bool_]:
    """The rows of one class or all, and of the integers in `only` or all."""
    keep = np.ones(len(rows.label), bool) if label is None else rows.label == label
    return keep if only is None else keep & np.isin(rows.integer, only)


@lru_cache(maxsize=1)
def _draw_weights(clusters: int) -> Floats:
    weights = np.random.RandomState(0).exponential(size=(_REPLICATES + 1, clusters))
    weights[0] = 1
    return weights


def _safe_divide(top: Floats, bottom: Floats) -> Floats:
    result: Floats = np.divide(top, bottom, out=np.ones_like(top), where=bottom > 0)
    return result


def _compute_interval(low: Floats, high: Floats, estimate: float) -> tuple[float, float]:
    bottom, top = np.quantile(low[1:], 0.025), np.quantile(high[1:], 0.975)
    return float(min(bottom, estimate)), float(max(top, estimate))


def estimate_seeds_per_find_interval(
    trials: Trials, integers: Sequence[int]
) -> list[float | None] | None:
    """The same interval for anything that seeds yield, given the integer of each find."""
    zeros, ones = np.zeros(len(integers)), np.ones(len(integers))
    arm = ArmData(
        trials, CandidateColumns(zeros, zeros + integers, ones, ones, zeros, zeros, ones), 0
    )
    interval: list[float | None] | None = Bootstrap([arm]).costs([arm])["seeds_per_valid_interval"]
    return interval
