"""A difference between two models allows for the referee's errors."""

from itertools import product

import numpy as np
import pytest

from benchmarks.field_difference import Case, share_decided
from gen_testing.stats.field_difference import Refereed, widen_difference


@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_are_those_of_the_worst_true_classes(seed):
    rng = np.random.default_rng(seed)
    classes, first, second = rng.integers(3, size=(3, 6))
    is_refereed = rng.random(6) < 0.8
    truths = np.array(list(product(range(3), repeat=6)))
    is_wrong = truths != classes
    truths = truths[(is_wrong.sum(axis=1) <= 2) & ~is_wrong[:, ~is_refereed].any(axis=1)]
    possible = (truths != second).mean(axis=1) - (truths != first).mean(axis=1)
    seen = (classes != second).mean() - (classes != first).mean()
    photos = Refereed(classes, is_refereed, np.arange(6), 2 / 6, 2 / 6)
    bounds = widen_difference([seen, seen], first, second, photos)
    assert bounds == pytest.approx([possible.min(), possible.max()])


def test_a_model_that_shares_the_referees_errors_is_not_called_better():
    allowing, naive = share_decided(Case(1000, 0.03, shares_errors=True), 200)
    assert allowing <= 0.05 and naive > 0.5
    assert share_decided(Case(1000, 0.01, shares_errors=False, gain=0.15), 50)[0] > 0.8
