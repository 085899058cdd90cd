import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact

from gen_testing.utils.proportions import clustered_interval, one_sided_fisher, wilson_interval

COUNTS = st.tuples(st.integers(0, 3000), st.integers(0, 3000)).filter(sum)


@given(COUNTS)
def test_wilsons_interval_is_scipys(counts):
    expected = binomtest(counts[0], sum(counts)).proportion_ci(method="wilson")
    assert wilson_interval(counts[0], sum(counts)) == pytest.approx(list(expected))


@given(COUNTS, COUNTS)
def test_fishers_test_is_scipys(inside, outside):
    expected = fisher_exact([inside, outside], "greater").pvalue
    found = one_sided_fisher(inside[0], sum(inside), outside[0], sum(outside))
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-250)


@pytest.mark.parametrize("photos", [2, 3, 5, 10, 40])
def test_the_interval_over_copies_of_few_photos_holds_the_true_rate(photos):
    rng, units, held = np.random.default_rng(0), np.arange(photos).repeat(16), []
    for _ in range(1000):
        is_error = rng.random(len(units)) < rng.beta(0.5, 1.5, photos)[units]
        low, high = clustered_interval(is_error, units)
        held.append(low <= 0.25 <= high)
    assert np.mean(held) >= 0.93
