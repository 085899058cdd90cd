import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.coverage import STUDIES, coverage
from gen_testing.reports.efficiency import Bootstrap, Evidence, Judged, Trials


def arm(integers, valid_at, classes=1):
    """Each integer in `valid_at` gives a valid input in every class."""
    integer, label = np.indices((integers, classes)).reshape(2, -1).astype(float)
    found = np.isin(integer, valid_at)
    ones = np.ones(found.sum())
    judged = Judged(label[found], integer[found], ones, ones, 0 * ones, 2 * ones)
    return Evidence(Trials(label, integer, np.full(len(label), 10.0)), judged, seconds=5.0)


def costs(evidence):
    return Bootstrap([evidence]).costs([evidence])


@pytest.mark.parametrize(("valid", "seeds"), [(0, 100), (3, 100), (40, 200), (25, 5000)])
def test_plain_counts_get_the_exact_binomial_interval(valid, seeds):
    exact = binomtest(valid, seeds).proportion_ci()
    low, high = costs(arm(seeds, range(valid)))["seeds_per_valid_interval"]
    assert low == pytest.approx(1 / exact.high, rel=0.1)
    assert high == (pytest.approx(1 / exact.low, rel=0.1) if valid else None)


def test_each_cost_is_all_that_was_spent_over_the_valid_inputs():
    found = costs(arm(100, range(4)))
    assert [
        found[f"{c}_per_valid"] for c in ("seeds", "renders", "seconds", "answers")
    ] == pytest.approx([25, 250, 1.25, 2])


def test_classes_that_share_their_z_are_not_counted_as_independent():
    one, ten = (
        costs(arm(100, range(5), classes))["seeds_per_valid_interval"] for classes in (1, 10)
    )
    assert ten == pytest.approx(one)


def test_pairing_shows_a_difference_that_separate_intervals_hide():
    more, fewer = arm(200, range(100)), arm(200, range(88))
    assert costs(more)["seeds_per_valid_interval"][1] > costs(fewer)["seeds_per_valid"]
    found = Bootstrap([more, fewer]).difference(more, fewer)
    assert found["difference"] == pytest.approx(60)
    assert 0 < found["interval"][0] < 60 < found["interval"][1] < 120


def test_arms_are_compared_on_the_seeds_that_they_share():
    long, short = arm(100, range(40, 100)), arm(50, [])
    found = Bootstrap([long, short]).difference(long, short)
    assert (found["seeds"], found["difference"]) == (50, pytest.approx(200))


@pytest.mark.parametrize("name", ["about 15 valid", "30 of 400 judged"])
def test_intervals_cover_in_simulation(name):
    assert min(coverage(STUDIES[name], 100).values()) >= 0.93


def test_a_valid_input_never_takes_under_two_answers():
    assert costs(arm(50, [3], classes=10))["answers_per_valid_interval"][0] == pytest.approx(2)
