"""Do the verdicts of `compare` stay true although it stops as soon as it can tell?

    python -m benchmarks.stopping [--trials 400]

It gives simulated answers to the looks and tests of `compare`, so trials are far quicker than those
of `benchmarks.sampling`. Scenes differ in difficulty, for all models and for each, and conditions
in harm. The models stand in a new order in each trial.
"""

import argparse
import sys
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from benchmarks.sampling import Scenario
from benchmarks.simulated_photos import draw_scenes
from benchmarks.timing import report_targets
from gen_testing.analysis.comparing import differences, extent
from gen_testing.stats.proportions import clustered_interval
from gen_testing.weaknesses.lost_classes import find_lost_classes
from gen_testing.weaknesses.sample import Sample
from gen_testing.workloads.answers import Answers, AnswerSet, ClassSample
from gen_testing.workloads.looks import list_open_classes
from gen_testing.workloads.photos.comparing import look_at_photos

SCENARIOS = [
    Scenario("balanced", 372, 10),
    Scenario("long-tailed", 3000, 1000),
    Scenario("bursty", 1000, 10),
    Scenario("duplicated", 600, 43),
]
LOSSES = [(0, 0), (0, 0, 0), (0, 0.05), (0, 0.1), (0, 0.2), (0, 0, 0.2)]
_HARMS = np.array([0.0, *np.linspace(0, 0.55, 16) ** 2])  # of no condition, and of each
_SHARES = 0.5, 0.25, 0.25  # of a difficulty's variance: the scene's, the model's, the condition's
_MAX_LOSS = 0.049


class Outcome(NamedTuple):
    wrong_verdict: float  # for any pair of models
    decided: float  # for all the pairs that differ
    rate_covered: float
    difference_covered: float
    loss_passed: float  # by --max-loss, although it is larger
    images: float  # as a share of all


class SimulatedPhotos:
    def __init__(self, scenario: Scenario, losses: np.ndarray, rng: np.random.Generator) -> None:
        scenes, labels, class_rates = draw_scenes(*scenario, rng)
        order = rng.permutation(len(scenes))
        self.units = scenes[order]
        self.rates = losses + class_rates[labels].mean()
        count = scenes.max() + 1
        shapes = (1, count, 1), (len(losses), count, 1), (len(losses), count, len(_HARMS))
        parts = zip(_SHARES, shapes, strict=True)
        ease = sum(
            np.sqrt(share) * rng.standard_normal(shape, np.float32) for share, shape in parts
        )
        limits = ndtri(losses[:, None, None] + class_rates[:, None] + _HARMS)
        self._errors = ease[:, self.units] < limits[:, labels[order]]

    def untouched(self, count: int, _with_rivals: bool) -> AnswerSet:
        return self._answer("untouched", np.arange(count), np.zeros(count, int))

    def changed(self, count: int, copies: int, _with_rivals: bool) -> AnswerSet:
        numbers = np.arange(count).repeat(copies)
        places = 5 * (numbers + np.tile(np.arange(copies), count))
        return self._answer("conditions", numbers, 1 + places % (len(_HARMS) - 1))

    def _answer(self, key: str, numbers: np.ndarray, conditions: np.ndarray) -> AnswerSet:
        nothing = np.zeros((len(numbers), 0), np.float32)
        samples = [
            Sample(numbers, self.units[numbers], 0 * numbers, errors.astype(int), nothing)
            for errors in self._errors[:, numbers, conditions]
        ]
        return AnswerSet(key, samples, None, nothing.__getitem__, files=[""] * (numbers[-1] + 1))


class _Classifier(NamedTuple):
    classes: tuple[int, ...] = (0,)


def compare(photos: SimulatedPhotos, max_loss: float | None) -> Answers:
    stopping = differences.plan_stopping(None, max_loss)
    count = len(photos.units)
    sets = look_at_photos(photos.untouched, photos.changed, count, len(_HARMS) - 1, stopping)
    classifiers = [_Classifier()] * len(photos.rates)
    by_key = {each.key: each for each in sets}
    return Answers(("",), classifiers, by_key, ClassSample.of(sets[0]), "", count)


def run_trial(scenario: Scenario, given: tuple[float, ...], seed: int) -> Outcome:
    rng = np.random.default_rng(seed)
    losses = rng.permutation(given)
    photos = SimulatedPhotos(scenario, losses, rng)
    answers = compare(photos, None)
    is_wrong = False
    is_decided = True
    differences_covered = []
    for pair in differences.compare_pairs(answers):
        loss = losses[pair["second"]] - losses[pair["first"]]
        truth = {-1: "better", 0: differences.UNDECIDED, 1: "worse"}[np.sign(loss)]
        is_wrong |= pair["outcome"] not in (truth, differences.UNDECIDED)
        is_decided &= not loss or pair["outcome"] == truth
        intervals = (each["difference_interval"] for each in pair["sets"].values())
        differences_covered += [low <= loss <= high for low, high in intervals]
    rates_covered = []
    for images, harm in zip(answers.sets.values(), (0, _HARMS[1:].mean()), strict=True):
        for sample, rate in zip(images.samples, photos.rates, strict=True):
            low, high = clustered_interval(sample.is_error, sample.units, sample.numbers)
            rates_covered.append(low <= rate + harm <= high)
    is_passed = False
    if losses.max() - losses[0] > _MAX_LOSS:
        pairs = differences.compare_pairs(compare(photos, 100 * _MAX_LOSS))
        is_passed = all(p["possible_loss"] <= _MAX_LOSS for p in pairs if p["first"] == 0)
    share = extent.count_used(answers) / extent.count_available(answers)
    covered = np.mean(rates_covered), np.mean(differences_covered)
    return Outcome(is_wrong, is_decided, *covered, is_passed, share)


def simulate(scenario: Scenario, losses: tuple[float, ...], trials: int) -> Outcome:
    return Outcome(*np.mean([run_trial(scenario, losses, seed) for seed in range(trials)], axis=0))


def count_lost_classes(size: int, recall: float, rng: np.random.Generator) -> tuple[bool, bool]:
    """Return whether a class is called lost on all photos, and after a stop at three of each."""
    labels = np.tile(np.arange(10), size)
    recalls = np.array([[0.8] * 10, [recall] + [0.9] * 9])
    errors = rng.random((2, len(labels))) > recalls[:, labels]
    counts = np.full(10, 3)
    while True:
        rows = np.flatnonzero(np.arange(len(labels)) // 10 < counts[labels])
        sample = ClassSample(labels[rows], rows, errors[None, :, rows])
        doubtful = list_open_classes(sample, np.flatnonzero(counts < size).tolist())
        if not doubtful:
            break
        counts[doubtful] *= 2
    on_all, early = (
        bool(find_lost_classes(labels[own], own, *errors[:, own], range(10), pairs=2))
        for own in (np.arange(len(labels)), rows)
    )
    return on_all, early


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("kind, photos, classes, losses:", *Outcome._fields)
    outcomes = []
    for scenario, losses in product(SCENARIOS, LOSSES):
        outcomes.append(simulate(scenario, losses, trials))
        print(*scenario, losses, *(f"{share:.1%}" for share in outcomes[-1]), flush=True)
    rng = np.random.default_rng(0)
    lost = {}
    for size, recall in product((12, 40), (0, 0.05, 0.8)):
        shares = np.mean([count_lost_classes(size, recall, rng) for _ in range(trials)], axis=0)
        lost[size, recall] = shares
        print(
            f"A class of {size} photos with a recall of {recall:.0%} is called lost in "
            f"{shares[0]:.1%} on all photos, and in {shares[1]:.1%} after an early stop."
        )
    met = {
        "verdicts": all(each.wrong_verdict <= 0.05 for each in outcomes),
        "coverage": all(min(e.rate_covered, e.difference_covered) >= 0.93 for e in outcomes),
        "max loss": all(each.loss_passed <= 0.05 for each in outcomes),
        "lost classes": all(abs(early - on_all) <= 0.1 for on_all, early in lost.values()),
    }
    return report_targets([name for name, is_met in met.items() if not is_met])


if __name__ == "__main__":
    sys.exit(main())
