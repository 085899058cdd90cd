"""What one arm has drawn and kept, and intervals for the differences between such cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.stats.costs import ArmData, Bootstrap, CandidateColumns, CostInterval, Trials
from gen_testing.stats.proportions import paired_interval

Integers = NDArray[np.int64]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Cell:
    """The columns have one row for each seed, in the order of the integers and then the classes.

    Attributes:
        images: The kept inputs, in the order of their rows.
    """

    integers: Integers
    labels: Integers
    renders: Integers
    is_candidate: NDArray[np.bool_]
    is_kept: NDArray[np.bool_]
    images: Sequence[Pixels] = ()

    @property
    def seeds(self) -> int:
        return len(self.integers)

    @property
    def kept(self) -> int:
        return int(self.is_kept.sum())

    @cached_property
    def arm(self) -> ArmData:
        """The cell as the product's bootstrap takes it, with every candidate judged."""
        rows = self.is_candidate
        ones = np.ones(rows.sum())
        candidates = CandidateColumns(
            label=self.labels[rows],
            integer=self.integers[rows],
            weight=ones,
            valid=self.is_kept[rows].astype(float),
            disputed=np.zeros_like(ones),
            answers=ones,
            has_verdict=ones,
        )
        return ArmData(Trials(self.labels, self.integers, self.renders), candidates, seconds=0)


def estimate_seeds_per_kept(cell: Cell) -> tuple[float | None, CostInterval]:
    """Return it with its 95% interval. None stands for infinity."""
    costs = Bootstrap([cell.arm]).costs([cell.arm])
    return costs.seeds_per_valid, costs.seeds_per_valid_interval


def compare_yields(first: Cell, second: Cell, alpha: float) -> Estimate:
    """Return the first cell's kept inputs per 1,000 seeds minus the second's, on shared seeds."""
    shared = np.intersect1d(first.integers, second.integers)
    rows = np.isin(first.integers, shared)
    kept = first.is_kept[rows]
    other_kept = second.is_kept[np.isin(second.integers, shared)]
    seeds_per_integer = len(kept) / len(shared)
    low, high = paired_interval(other_kept, kept, first.integers[rows], alpha, seeds_per_integer)
    return Estimate(1000 * float(kept.mean() - other_kept.mean()), 1000 * low, 1000 * high)


def compare_best_yields(first: Sequence[Cell], second: Sequence[Cell], alpha: float) -> Estimate:
    """Return the yield of the best of the first cells minus that of the best of the second.

    The true best cells are unknown, so the interval holds whichever they are. The lower bound is
    that of the first cell that does best against all of the second. It has as many chances to be
    too high as there are first cells, so they share its alpha. The upper bound mirrors that.
    """
    values = []
    lows = []
    for cell in first:
        estimates = [compare_yields(cell, other, alpha / len(first)) for other in second]
        values.append(min(estimate.value for estimate in estimates))
        lows.append(min(estimate.low for estimate in estimates))
    highs = []
    for other in second:
        highs.append(max(compare_yields(cell, other, alpha / len(second)).high for cell in first))
    return Estimate(max(values), max(lows), min(highs))


def compare_render_yields(first: Cell, second: Cell, alpha: float) -> Estimate:
    """Return the first cell's kept inputs per 100,000 renders minus the second's.

    All seeds of both count, since a cheap probe finds too little on the few of a costly one.
    """
    bootstrap = Bootstrap([first.arm, second.arm])
    value, (low, high) = bootstrap.difference_per("renders", first.arm, second.arm, alpha)
    return Estimate(100_000 * value, 100_000 * low, 100_000 * high)
