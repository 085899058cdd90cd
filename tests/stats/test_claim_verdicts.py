"""The intervals and verdicts of the paper's experiment, against known truths."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import binom

from benchmarks.claims import verdicts
from benchmarks.claims.cells import (
    Cell,
    Estimate,
    compare_best_yields,
    compare_render_yields,
    compare_yields,
    estimate_seeds_per_kept,
)
from benchmarks.claims.diversity import compare_diversities
from benchmarks.claims.simulation import CASES, draw_cells, simulate
from benchmarks.claims.verdicts import FAILS, HOLDS, UNDECIDED, Finding, combine


def make_cell(integers, kept_rows=(), renders=1, images=()):
    numbers, labels = np.divmod(np.arange(10 * integers), 10)
    is_kept = np.isin(np.arange(10 * integers), kept_rows)
    return Cell(numbers, labels, np.full(10 * integers, renders), is_kept, is_kept, images)


def verdict(estimate):
    return Finding("", None, estimate).verdict


@pytest.mark.parametrize("name", CASES)
def test_intervals_hold_the_truth_and_verdicts_are_seldom_wrong(name):
    """At 10%, so that few repeats can tell. The benchmark uses the experiment's own levels."""
    case = CASES[name]
    repeats = 60
    shares = simulate(case, repeats, alpha=0.1)
    assert shares.missed <= binom.ppf(0.99, repeats, 0.1) / repeats
    one_sided = binom.ppf(0.99, repeats, 0.05) / repeats
    assert shares.holds <= (one_sided if case.truth <= case.bound else 1)
    assert shares.fails <= (one_sided if case.truth >= case.bound else 1)


@pytest.mark.parametrize(
    "name", ["a clear peak", "a clear loss", "costs, apart", "diversity, halved"]
)
def test_a_clear_truth_is_decided_at_the_experiments_level(name):
    case = CASES[name]
    shares = simulate(case, 10, case.alpha)
    assert (shares.holds if case.truth > case.bound else shares.fails) == 1


def test_the_luckiest_of_equal_cells_does_not_beat_another():
    random = np.random.default_rng(0)
    naive = allowed_for = 0
    for _ in range(100):
        other, *cells = draw_cells(random, [0.05] * 7, 200)
        luckiest = max(cells, key=lambda cell: cell.kept)
        naive += verdict(compare_yields(other, luckiest, 0.2)) == FAILS
        allowed_for += verdict(compare_best_yields([other], cells, 0.2)) == FAILS
    assert allowed_for <= 10 < naive


def test_cells_without_a_kept_input_decide_nothing():
    empty = make_cell(1000)
    costly = make_cell(100, renders=400)
    for estimate in (
        compare_best_yields([empty] * 3, [empty] * 3, 0.05),
        compare_yields(costly, empty, 0.05),
        compare_render_yields(empty, costly, 0.05),
    ):
        assert estimate.low < estimate.value == 0 < estimate.high
    assert verdict(compare_diversities(empty, empty, np.asarray, 0.05)) == UNDECIDED
    cost, (low, high) = estimate_seeds_per_kept(empty)
    assert cost is None and high is None and 0 < low < empty.seeds


def test_the_classes_of_an_integer_are_one_piece_of_evidence():
    empty = make_cell(300)
    together = make_cell(300, range(20))
    apart = make_cell(300, range(0, 200, 10))
    assert verdict(compare_yields(together, empty, verdicts.PROBE_ALPHA)) == UNDECIDED
    assert verdict(compare_yields(apart, empty, verdicts.PROBE_ALPHA)) == HOLDS


def test_yields_are_compared_on_shared_seeds_and_costs_on_all():
    small = make_cell(10, [0], renders=100)
    large = make_cell(100, range(100, 1000, 10))
    assert compare_yields(small, large, 0.05).value == pytest.approx(10)
    assert compare_render_yields(large, small, 0.05).value == pytest.approx(9000 - 10)


def test_diversity_is_the_mean_over_pairs_in_classes_that_both_cells_have():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 12, 5))
    threes = list(range(3, 120, 10))
    with_fives = make_cell(20, [*threes, 155, 165, 175], images=[*first, *(100 * second[:3])])
    change = compare_diversities(with_fives, make_cell(20, threes, images=second), np.asarray, 0.05)
    ratio = pdist(first, "sqeuclidean").mean() / pdist(second, "sqeuclidean").mean()
    assert change.value == pytest.approx(100 * (ratio - 1))


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(-9, -2, HOLDS), (-11, 30, UNDECIDED), (-30, -11, FAILS)]
)
def test_diversity_holds_only_if_a_loss_beyond_the_margin_is_ruled_out(low, high, expected):
    estimate = Estimate((low + high) / 2, low, high)
    assert Finding("", None, estimate, -verdicts.DIVERSITY_MARGIN).verdict == expected


def test_a_claim_needs_most_rows_and_none_against_it():
    assert combine([HOLDS] * 4 + [UNDECIDED] * 2) == HOLDS
    assert combine([HOLDS] * 3 + [UNDECIDED] * 3) == UNDECIDED
    assert combine([HOLDS] * 5 + [FAILS]) == FAILS


def test_each_claim_is_read_from_its_own_cells():
    """Style mixing peaks at 0.6 and loses diversity there. First-flip is best when adaptive."""
    random = np.random.default_rng(0)

    def cell(kept, renders, spread=1):
        images = spread * random.normal(size=(kept, 50))
        return make_cell(500, range(0, 11 * kept, 11), renders, images)

    mix = {psi: cell(100, 400) for psi in (1.0, 0.9, 0.8, 0.7, 0.5)}
    mix |= {0.6: cell(300, 400, spread=0.5), None: cell(200, 400)}
    flip = {psi: cell(40, 2) for psi in (0.8, 0.7, 0.6, 0.5)}
    flip |= {0.9: cell(80, 2), None: cell(120, 9)}
    sweeps = {"first-flip": flip, "style-mix": mix}
    findings = verdicts.check_claims(sweeps, verdicts.PAPER_LEVELS, np.asarray)
    assert {(f.claim, f.probe): f.verdict for f in findings} == {
        (verdicts.NEAR, "first-flip"): FAILS,
        (verdicts.PEAK, "first-flip"): FAILS,
        (verdicts.DIVERSITY, "first-flip"): UNDECIDED,
        (verdicts.ADAPTIVE, "first-flip"): HOLDS,
        (verdicts.NEAR, "style-mix"): HOLDS,
        (verdicts.PEAK, "style-mix"): HOLDS,
        (verdicts.DIVERSITY, "style-mix"): FAILS,
        (verdicts.ADAPTIVE, "style-mix"): FAILS,
        (verdicts.CHEAPER, None): HOLDS,
        (verdicts.MORE, None): HOLDS,
    }
