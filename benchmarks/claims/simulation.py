"""How often the experiment's intervals miss a known truth, and its verdicts are wrong.

python -m benchmarks.claims.simulation [--repeats 2000]
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.claims.cells import (
    Cell,
    Estimate,
    compare_best_yields,
    compare_render_yields,
    compare_yields,
)
from benchmarks.claims.diversity import compare_diversities
from benchmarks.claims.verdicts import (
    DIVERSITY_MARGIN,
    FAILS,
    HOLDS,
    PROBE_ALPHA,
    SUBJECT_ALPHA,
    Finding,
)

CLASSES = 10
_HARD_SHARE = 0.05  # of the integers
_HARD_FACTOR = 10  # they keep so many times the mean, in every class and cell
_DIMENSIONS = 20


def draw_cells(
    random: np.random.Generator, rates: Sequence[float], integers: int, renders: int = 1
) -> list[Cell]:
    """Draw cells that keep these shares of the same seeds. Over half lie in a few integers."""
    easy_factor = (1 - _HARD_SHARE * _HARD_FACTOR) / (1 - _HARD_SHARE)
    is_hard = random.random(integers) < _HARD_SHARE
    factors = np.where(is_hard, _HARD_FACTOR, easy_factor).repeat(CLASSES)
    seeds = len(factors)
    numbers, labels = np.divmod(np.arange(seeds), CLASSES)
    common = random.random(seeds)
    cells = []
    for rate in rates:
        luck = np.where(random.random(seeds) < 0.5, common, random.random(seeds))
        is_kept = luck < rate * factors
        cells.append(Cell(numbers, labels, np.full(seeds, renders), is_kept, is_kept))
    return cells


def take_integers(cell: Cell, count: int) -> Cell:
    rows = cell.integers < count
    columns = (cell.integers, cell.labels, cell.renders, cell.is_candidate, cell.is_kept)
    return Cell(*(column[rows] for column in columns))


def draw_best(
    first: list[float], second: list[float], random: np.random.Generator, alpha: float
) -> Estimate:
    cells = draw_cells(random, first + second, 400)
    return compare_best_yields(cells[: len(first)], cells[len(first) :], alpha)


def draw_unequal(
    first: float, second: float, random: np.random.Generator, alpha: float
) -> Estimate:
    small, large = draw_cells(random, [first, second], 2000)
    return compare_yields(take_integers(small, 200), large, alpha)


def draw_costs(first: float, second: float, random: np.random.Generator, alpha: float) -> Estimate:
    """The first probe takes 10 renders a seed. The second takes 400, on a fifth of the seeds."""
    cheap, costly = draw_cells(random, [first, second], 500, renders=10)
    costly = take_integers(costly, 100)
    costly.renders[:] = 400
    return compare_render_yields(cheap, costly, alpha)


def draw_diversities(
    ratio: float, rates: list[float], random: np.random.Generator, alpha: float
) -> Estimate | None:
    """Classes differ in spread, the cells in their mix of classes, and integers in distance."""
    integers = 300
    by_integer = random.normal(size=(integers, _DIMENSIONS))
    distances = random.lognormal(sigma=0.25, size=integers)
    cells = []
    for cell, scale, tilt in zip(
        draw_cells(random, rates, integers), (ratio, 1), (1, -1), strict=True
    ):
        is_kept = cell.is_kept & (random.random(cell.seeds) < 0.6 + tilt * (cell.labels - 4.5) / 12)
        numbers = cell.integers[is_kept]
        points = by_integer[numbers] + random.normal(size=(len(numbers), _DIMENSIONS))
        spreads = distances[numbers] * np.sqrt(scale * (1 + cell.labels[is_kept] / 3))
        images = list(points * spreads[:, None])
        cells.append(Cell(cell.integers, cell.labels, cell.renders, is_kept, is_kept, images))
    return compare_diversities(*cells, np.asarray, alpha)


class Case(NamedTuple):
    draw: Callable[[np.random.Generator, float], Estimate | None]
    truth: float
    alpha: float = PROBE_ALPHA  # as in the experiment
    bound: float = 0


CASES = {
    "all equal, rare": Case(partial(draw_best, [0.001] * 3, [0.001] * 3), 0),
    "all equal, common": Case(partial(draw_best, [0.03] * 3, [0.03] * 3), 0),
    "one against six equal": Case(partial(draw_best, [0.03], [0.03] * 6), 0),
    "three tied with one": Case(partial(draw_best, [0.03] * 3, [0.03, 0.01, 0.01]), 0),
    "rare against none": Case(partial(draw_best, [0.002], [0.0]), 2),
    "a clear peak": Case(partial(draw_best, [0.02, 0.06, 0.02], [0.01] * 3), 50),
    "a clear loss": Case(partial(draw_best, [0.01], [0.01, 0.02, 0.06]), -50),
    "unequal cells, tied": Case(partial(draw_unequal, 0.005, 0.005), 0, SUBJECT_ALPHA),
    "unequal cells, apart": Case(partial(draw_unequal, 0.02, 0.001), 19, SUBJECT_ALPHA),
    "costs, tied": Case(partial(draw_costs, 0.001, 0.04), 0, SUBJECT_ALPHA),
    "costs, apart": Case(partial(draw_costs, 0.01, 0.02), 95, SUBJECT_ALPHA),
    **{
        f"diversity, {name}": Case(
            partial(draw_diversities, 1 + percent / 100, rates), percent, bound=-DIVERSITY_MARGIN
        )
        for name, percent, rates in [
            ("at the margin, few", -DIVERSITY_MARGIN, [0.04, 0.015]),
            ("at the margin, many", -DIVERSITY_MARGIN, [0.1, 0.1]),
            ("halved", -50, [0.1, 0.1]),
        ]
    },
}


class Shares(NamedTuple):
    missed: float
    holds: float
    fails: float


def simulate(case: Case, repeats: int, alpha: float) -> Shares:
    """Return the shares of intervals that miss the truth, and of each decided verdict."""
    random = np.random.default_rng(0)
    estimates = [case.draw(random, alpha) for _ in range(repeats)]
    missed = sum(e is not None and not e.low <= case.truth <= e.high for e in estimates)
    verdicts = [Finding("", None, estimate, case.bound).verdict for estimate in estimates]
    return Shares(
        missed / repeats, verdicts.count(HOLDS) / repeats, verdicts.count(FAILS) / repeats
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    options = parser.parse_args()
    print(f"| Case | Truth | May miss | Missed | {HOLDS} | {FAILS} |")
    for name, case in CASES.items():
        shares = (case.alpha, *simulate(case, options.repeats, case.alpha))
        cells = " | ".join(f"{share:.2%}" for share in shares)
        print(f"| {name} | {case.truth:g} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
