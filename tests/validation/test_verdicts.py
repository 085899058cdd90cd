import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa

from gen_testing.validation.agreement import compute_agreement
from gen_testing.validation.study_setup import allocate, weigh_strata
from gen_testing.validation.verdicts import count_answers_wanted, decide_outcome, find_majority
from gen_testing.validation.votes import NONE, UNSURE

SEED, PREDICTED, THIRD = 4, 9, 7


@pytest.mark.parametrize(
    ("answers", "validators", "expected", "wanted"),
    [
        ([], 2, None, 2),
        ([SEED], 2, None, 1),
        ([SEED, SEED], 2, "valid", 0),
        ([PREDICTED, PREDICTED], 2, "classifier_right", 0),
        ([THIRD, THIRD], 2, "relabelled", 0),
        ([NONE, NONE], 2, "unrecognisable", 0),
        ([SEED, PREDICTED], 2, "disputed", 1),
        ([SEED, UNSURE], 2, "disputed", 1),
        ([UNSURE, UNSURE], 2, "disputed", 1),
        ([SEED, PREDICTED, SEED], 2, "valid", 0),
        ([SEED, PREDICTED, UNSURE], 2, "disputed", 1),
        ([UNSURE, UNSURE, SEED, SEED], 2, "valid", 0),
        ([SEED, PREDICTED, THIRD, SEED], 2, "disputed", 0),
        ([SEED, SEED, NONE, NONE], 2, "disputed", 0),
        ([SEED, SEED], 3, "valid", 1),
        ([SEED, SEED], 4, None, 2),
        ([SEED, SEED, THIRD], 3, "valid", 0),
    ],
)
def test_verdicts(answers, validators, expected, wanted):
    assert decide_outcome(answers, validators, SEED, PREDICTED) == expected
    assert count_answers_wanted(answers, validators) == wanted


@given(st.lists(st.integers(UNSURE, 2), min_size=5, max_size=5), st.integers(0, 5))
def test_an_early_majority_is_never_overturned_by_those_still_to_come(answers, given_so_far):
    assert find_majority(answers[:given_so_far], 5) in (None, find_majority(answers, 5))


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_agreement_on_the_public_icse23_votes(shared):
    images = {}
    for row in read(shared / "data/votes/icse23_mnist/votes.csv"):
        _, item, slot, answer = row.values()
        images.setdefault(item, {})[slot] = answer
    found = compute_agreement(images.values())
    assert found["agreement_images"] == 500
    assert found["raw_agreement"] == pytest.approx(0.848)
    assert found["cohen_kappa"] == pytest.approx(0.583881, abs=1e-6)
    assert found["krippendorff_alpha"] == pytest.approx(0.582732, abs=1e-6)


def test_agreement_on_the_public_cifar10n_votes(shared):
    rows = read(shared / "data/votes/cifar10n/votes.csv")
    found = compute_agreement(dict(list(row.items())[-3:]) for row in rows)
    assert found["fleiss_kappa"] == pytest.approx(0.683669, abs=1e-6)
    assert found["krippendorff_alpha"] == pytest.approx(0.683671, abs=1e-6)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_the_kappas_are_statsmodels(seed, raters):
    random = np.random.RandomState(seed)
    table = np.where(
        random.rand(40, raters) < 0.6,
        random.randint(4, size=(40, 1)),
        random.randint(4, size=(40, raters)),
    )
    found = compute_agreement(dict(zip("abcde", row, strict=False)) for row in table.tolist())
    assert found["fleiss_kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(table)[0]))
    counts = np.histogram2d(table[:, 0], table[:, 1], bins=4, range=[[0, 4]] * 2)[0]
    assert found["validator_pairs"][0]["kappa"] == pytest.approx(cohens_kappa(counts).kappa)


def test_alpha_with_missing_answers_follows_the_coincidence_matrix():
    images = [{"a": 0, "b": 0, "c": 1}, {"a": 1, "c": 1}, {"b": 0, "c": 0}, {"a": 1}]
    # Seven pairable answers, four 0s and three 1s; the coincidences 0-1 and 1-0 are 1 each.
    assert compute_agreement(images)["krippendorff_alpha"] == pytest.approx(
        1 - (2 / 7) / (2 * 4 * 3 / (7 * 6))
    )


def test_agreement_without_variety_is_undefined_not_perfect():
    found = compute_agreement([{"a": 1, "b": 1}] * 3)
    assert found["raw_agreement"] == 1
    assert found["cohen_kappa"] is found["fleiss_kappa"] is found["krippendorff_alpha"] is None


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(6, 100))
def test_a_sample_is_as_equal_as_the_arms_allow(available, size):
    counts = allocate(size, available, [0] * len(available), weigh_strata([0] * len(available)))
    assert sum(counts) == min(size, sum(available))
    for count, most in zip(counts, available, strict=True):
        assert count == most or max(counts) - 1 <= count < most
