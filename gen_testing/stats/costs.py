"""Estimate the valid inputs of an arm and what each cost, with 95% intervals.

A candidate with a verdict counts as 0 or 1, and one without as a chance between them. A group's
estimate is the sum over its candidates. So it is at least the confirmed ones, at most those that
are not rejected, and the estimates of groups add up to that of their union.

Classes and arms share their z vectors, so the unit that is resampled is the seed integer. Each
gets an exponential weight (the Bayesian bootstrap). Valid inputs are often so few that this alone
would cover too seldom, so each bound also adds one imagined integer that speaks against it. For
plain counts that gives the exact interval of Clopper and Pearson.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Floats = NDArray[np.float64]
CostInterval = list[float | None]  # an upper bound of None is infinite

COSTS = ("seeds", "renders", "seconds", "answers")
_ALPHA = 0.05
_REPLICATES = 2000
_CLUSTERS = 1000  # more integers than this are resampled in equal groups, which is as valid
_PRIOR_VERDICTS = 2  # a class's own rate is pulled toward its arm's with the weight of this many


class Trials(NamedTuple):
    """Columns, with one row for each seed."""

    label: Floats
    integer: Floats
    renders: Floats


class CandidateColumns(NamedTuple):
    """Columns, with one row for each candidate of an arm."""

    label: Floats
    integer: Floats
    weight: Floats  # how many candidates it stands for; 0 if it was not sampled or not judged
    valid: Floats
    disputed: Floats
    answers: Floats
    has_verdict: Floats  # also outside the sample. Without one, `valid` and `disputed` are 0


@dataclass(frozen=True)
class ArmData:
    """What one arm has spent and found."""

    trials: Trials
    candidates: CandidateColumns
    seconds: float

    @cached_property
    def valid(self) -> Floats:
        """How much each candidate counts as valid.

        The sample decides how many of the unjudged are valid, and in which classes they lie.
        """
        candidates = self.candidates
        is_unjudged = candidates.has_verdict == 0
        missing = self._estimate_unjudged(candidates.valid)
        if missing <= 0:
            return candidates.valid
        if missing >= is_unjudged.sum():
            return np.asarray(candidates.valid + is_unjudged)

        is_sampled = candidates.weight > 0
        _, classes = np.unique(candidates.label, return_inverse=True)
        prior = _PRIOR_VERDICTS * missing / is_unjudged.sum()
        valid = np.bincount(classes, is_sampled * candidates.valid) + prior
        rates = valid / (np.bincount(classes, is_sampled) + _PRIOR_VERDICTS)
        chances = _scale_odds(rates, np.bincount(classes, is_unjudged), missing)
        return np.where(is_unjudged, chances[classes], candidates.valid)

    @cached_property
    def disputed(self) -> Floats:
        """How much each counts as disputed. The unjudged share that by their chance of invalid."""
        room = (self.candidates.has_verdict == 0) * (1 - self.valid)
        share = self._estimate_unjudged(self.candidates.disputed) / room.sum() if room.any() else 0
        return np.asarray(self.candidates.disputed + room * np.clip(share, 0, 1))

    def _estimate_unjudged(self, outcome: Floats) -> float:
        """Return how many more candidates have `outcome` by the sample than by their verdicts."""
        weight = self.candidates.weight
        if not weight.any():
            return 0
        estimate = len(outcome) * float(weight @ outcome) / float(weight.sum())
        return round(estimate - float(outcome.sum()), 9)


class Costs(BaseModel):
    """What was spent for each valid input. None where there is no valid input to divide by."""

    valid_estimate: float | None = None
    seeds_per_valid: float | None = None
    seeds_per_valid_interval: CostInterval | None = None
    renders_per_valid: float | None = None
    renders_per_valid_interval: CostInterval | None = None
    seconds_per_valid: float | None = None
    seconds_per_valid_interval: CostInterval | None = None
    answers_per_valid: float | None = None
    answers_per_valid_interval: CostInterval | None = None
    seeds_per_valid_with_disputed: float | None = None

    def with_interval(self, cost: str) -> tuple[float | None, CostInterval | None]:
        """Return one of `COSTS` with its interval."""
        return getattr(self, f"{cost}_per_valid"), getattr(self, f"{cost}_per_valid_interval")


class Difference(NamedTuple):
    """Valid inputs per 1,000 seeds, one arm's minus another's, on the seeds that they share."""

    seeds: int
    difference: float
    interval: list[float]

    def reverse(self) -> "Difference":
        low, high = self.interval
        return Difference(self.seeds, 0 - self.difference, [-high, -low])


class _Sums(NamedTuple):
    """Sums under each replicate's weights. Index 0 has all weights 1: the data as they are."""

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
        self._clusters = max(min(len(self._integers), _CLUSTERS), 1)
        self._cluster_size = max(math.ceil(len(self._integers) / self._clusters), 1)
        self._weights = _draw_weights(self._clusters)

    def costs(self, arms: Sequence[ArmData], label: int | None = None) -> Costs:
        """Return each cost per valid input, over `arms` and one class or all."""
        estimate = self._estimate(arms, label, None, stream=1)
        valid = estimate.valid
        figures: dict[str, Any] = {"valid_estimate": valid}
        with_disputed = valid + estimate.disputed
        if with_disputed:
            figures["seeds_per_valid_with_disputed"] = estimate.costs["seeds"][0] / with_disputed
        for name, cost in estimate.costs.items():
            if valid:
                figures[f"{name}_per_valid"] = cost[0] / valid
            if cost[0] > 0:
                low, high = _interval(estimate.low / cost, estimate.high / cost, valid / cost[0])
                figures[f"{name}_per_valid_interval"] = [1 / high, 1 / low if low > 0 else None]
        return Costs(**figures)

    def difference(self, first: ArmData, second: ArmData) -> Difference | None:
        """Return the first arm's yield minus the second's, or None if they share no seed."""
        shared = np.intersect1d(first.trials.integer, second.trials.integer)
        if not len(shared):
            return None
        a = self._estimate([first], None, shared, stream=1)
        b = self._estimate([second], None, shared, stream=2)
        difference, interval = _subtract(a, b, "seeds", 1000, _ALPHA)
        return Difference(round(a.costs["seeds"][0]), difference, interval)

    def difference_per(
        self, cost: str, first: ArmData, second: ArmData, alpha: float = _ALPHA
    ) -> tuple[float, list[float]]:
        """Return the first arm's valid inputs per unit of a cost minus the second's.

        All integers of both arms count, and those that they share are resampled together. `cost`
        is one of `COSTS`, and `alpha` is the chance that the interval misses.
        """
        a = self._estimate([first], None, None, stream=1)
        b = self._estimate([second], None, None, stream=2)
        return _subtract(a, b, cost, 1, alpha)

    def _estimate(
        self, arms: Sequence[ArmData], label: int | None, only: Floats | None, stream: int
    ) -> _Estimate:
        tables = [self._sum_by_cluster(arm, label, only) for arm in arms]
        # The imagined integer is shared among the arms, by how much one verdict weighs in each.
        reach = np.array([arm.candidates.weight.max(initial=1) for arm in arms])
        random = np.random.RandomState(stream)
        shares = random.gamma(reach / reach.sum(), size=(_REPLICATES + 1, len(arms)))
        shares[0] = 0
        # It is as rich as the richest real one. But a z that is hard in many classes at once is
        # rare and may not have come up yet, so for a cost it holds at least the geometric mean
        # of that and of being valid throughout. A difference is cautious on two sides already.
        seen = np.sum([t.valid / r for t, r in zip(tables, reach, strict=True)], axis=0)
        richest = max(seen.max(), 1)
        possible = np.sum([table.seeds for table in tables], axis=0).max() / self._cluster_size
        unseen = np.sqrt(richest * possible) if only is None else 0

        costs = {name: np.zeros(_REPLICATES + 1) for name in COSTS}
        low, high = np.zeros((2, _REPLICATES + 1))
        valid = disputed = 0.0
        for arm, table, verdict_weight, share in zip(arms, tables, reach, shares.T, strict=True):
            sums = _Sums(*(np.array(table) @ self._weights.T))
            extra = share * max(richest, unseen)
            weighted = share * max(richest * verdict_weight, unseen)
            widened = _divide_or_one(sums.candidates + extra, sums.judged + weighted)
            chosen = _select_rows(arm.candidates, label, only)
            valid += float(arm.valid[chosen].sum())
            disputed += float(arm.disputed[chosen].sum())
            # No replicate contradicts its own verdicts.
            low += np.clip(widened * sums.valid, sums.confirmed, sums.possible)
            most = widened * (sums.valid + weighted)
            high += np.clip(most, sums.confirmed, sums.possible + extra)
            used = max(np.count_nonzero(table.seeds), 1)
            for name in ("seeds", "renders", "seconds"):
                total = getattr(sums, name)
                costs[name] += total + shares.sum(axis=1) * total[0] / used
            if sums.judged[0]:
                answers_each = sums.answers[0] / sums.judged[0]
                costs["answers"] += widened * (sums.answers + weighted * max(answers_each, 2))
            else:  # none of these candidates is in the sample, so the arm's mean stands in
                weight = arm.candidates.weight
                answers_each = weight @ arm.candidates.answers / max(weight.sum(), 1)
                costs["answers"] += (sums.candidates + extra) * max(answers_each, 2)
        if all((table.candidates <= table.seeds).all() for table in tables):
            high = np.minimum(high, costs["seeds"])  # a seed gives one valid input at most
        return _Estimate(costs, valid, disputed, low, high)

    def _sum_by_cluster(self, arm: ArmData, label: int | None, only: Floats | None) -> _Sums:
        """Return `_Sums` with one entry for each cluster of integers, not for each replicate."""

        def by_cluster(rows: Trials | CandidateColumns, values: Floats | float) -> Floats:
            keep = _select_rows(rows, label, only)
            clusters = np.searchsorted(self._integers, rows.integer[keep]) % self._clusters
            amounts = np.broadcast_to(values, keep.shape)[keep]
            return np.bincount(clusters, amounts, self._clusters).astype(np.float64)

        candidates = arm.candidates
        renders = by_cluster(arm.trials, arm.trials.renders)
        return _Sums(
            seeds=by_cluster(arm.trials, 1),
            renders=renders,
            seconds=renders * arm.seconds / max(arm.trials.renders.sum(), 1),
            answers=by_cluster(candidates, candidates.weight * candidates.answers),
            valid=by_cluster(candidates, candidates.weight * candidates.valid),
            judged=by_cluster(candidates, candidates.weight),
            candidates=by_cluster(candidates, 1),
            confirmed=by_cluster(candidates, candidates.valid),
            possible=by_cluster(candidates, candidates.valid + 1 - candidates.has_verdict),
        )


def estimate_seeds_per_find(trials: Trials, integers: Sequence[int]) -> CostInterval | None:
    """Return the interval of the seeds that a find of any kind takes, given each find's integer."""
    zeros = np.zeros(len(integers))
    ones = np.ones(len(integers))
    finds = CandidateColumns(zeros, zeros + integers, ones, ones, zeros, zeros, ones)
    arm = ArmData(trials, finds, seconds=0)
    return Bootstrap([arm]).costs([arm]).seeds_per_valid_interval


def _scale_odds(rates: Floats, counts: NDArray[Any], total: float) -> Floats:
    """Multiply all odds by the one factor that makes the expected count `total`, by bisection."""
    odds = rates / (1 - rates)
    low, high = -50.0, 50.0
    for _ in range(60):
        middle = (low + high) / 2
        chances: Floats = odds / (odds + np.exp(-middle))
        if chances @ counts < total:
            low = middle
        else:
            high = middle
    return chances


def _select_rows(
    rows: Trials | CandidateColumns, label: int | None, only: Floats | None
) -> NDArray[np.bool_]:
    """Select the rows of one class or all, and of the integers in `only` or all."""
    keep = np.ones(len(rows.label), bool) if label is None else rows.label == label
    return keep if only is None else keep & np.isin(rows.integer, only)


@lru_cache(maxsize=1)
def _draw_weights(clusters: int) -> Floats:
    weights = np.random.RandomState(0).exponential(size=(_REPLICATES + 1, clusters))
    weights[0] = 1
    return weights


def _divide_or_one(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.ones_like(top), where=bottom > 0))


def _subtract(
    a: _Estimate, b: _Estimate, cost: str, units: float, alpha: float
) -> tuple[float, list[float]]:
    """Return the difference in valid inputs per so many units of a cost, and its interval."""
    per_a = units / a.costs[cost]
    per_b = units / b.costs[cost]
    difference = float(a.valid * per_a[0] - b.valid * per_b[0])
    low = a.low * per_a - b.high * per_b
    high = a.high * per_a - b.low * per_b
    return difference, _interval(low, high, difference, alpha)


def _interval(low: Floats, high: Floats, estimate: float, alpha: float = _ALPHA) -> list[float]:
    bottom = np.quantile(low[1:], alpha / 2)
    top = np.quantile(high[1:], 1 - alpha / 2)
    return [float(min(bottom, estimate)), float(max(top, estimate))]
