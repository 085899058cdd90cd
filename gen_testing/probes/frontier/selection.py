"""Selection as in NSGA-II. All costs are minimised."""

import numpy as np
from numpy.typing import NDArray
from pymoo.config import Config
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from scipy.spatial.distance import cdist

from gen_testing.probes.frontier.archive import Floats

Config.warnings["not_compiled"] = False  # it would print to stdout


def survivors(costs: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
    """Return the best rows, by front and then by crowding distance, and those distances."""
    fronts, crowding = np.zeros(len(costs)), np.zeros(len(costs))
    for number, rows in enumerate(NonDominatedSorting().do(costs)):
        fronts[rows] = number
        crowding[rows] = calc_crowding_distance(costs[rows]) if len(rows) > 2 else np.inf
    best = np.lexsort((-crowding, fronts))[:count]
    return best, crowding[best]


def tournaments(costs: Floats, crowding: Floats, rng: np.random.RandomState) -> list[int]:
    """Hold a binary tournament for each row, decided by dominance and then by crowding."""
    a, b = rng.randint(len(costs), size=(2, len(costs)))
    no_worse, no_better = (costs[a] <= costs[b]).all(axis=1), (costs[a] >= costs[b]).all(axis=1)
    wins = np.where(no_worse != no_better, no_worse, crowding[a] >= crowding[b])
    return [int(row) for row in np.where(wins, a, b)]


def farthest_first(points: Floats, count: int, rng: np.random.RandomState) -> list[int]:
    """Choose a random row, and then repeatedly the one farthest from those chosen."""
    chosen, nearest = [int(rng.randint(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        nearest = np.minimum(nearest, cdist(points, points[chosen[-1:]])[:, 0])
        nearest[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return chosen
