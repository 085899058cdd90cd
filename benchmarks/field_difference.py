"""How often does `compare --field` call two models different, if the referee makes errors?

    python -m benchmarks.field_difference

Everything is simulated. The referee is always sure of itself, so only 150 labelled photos show how
often it errs. A trial in which it is not trusted gives no verdict, and is not counted.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from gen_testing.analysis.comparing.differences import is_any_decided
from gen_testing.referees.trust import Check, judge_trust
from gen_testing.stats.field_difference import Refereed
from gen_testing.weaknesses.sample import Sample
from gen_testing.workloads.answers import AnswerSet

_CLASSES = 6
_CHECKED = 150
_MODEL_ERROR = 0.2


class Case(NamedTuple):
    """`shares_errors`: the second model repeats every error of the referee, and the first none."""

    photos: int
    referee_error: float
    shares_errors: bool
    has_bursts: bool = False
    gain: float = 0  # of the second model


def draw_answers(case: Case, rng: np.random.Generator) -> AnswerSet | None:
    accuracy = 1 - rng.binomial(_CHECKED, case.referee_error) / _CHECKED
    check = Check(
        method="names",
        photos=_CHECKED,
        independent=_CHECKED,
        accuracies={"names": accuracy},
        classes=list(range(_CLASSES)),
    )
    trust = judge_trust(check, [])
    if not trust.is_trusted:
        return None
    count = case.photos
    truth = rng.integers(_CLASSES, size=count)

    def err(rate: float) -> np.ndarray:
        others = (truth + rng.integers(1, _CLASSES, count)) % _CLASSES
        return np.where(rng.random(count) < rate, others, truth)

    classes = err(case.referee_error)
    first = err(_MODEL_ERROR)
    second = err(_MODEL_ERROR - case.gain)
    if case.shares_errors:
        rest = 1 - case.referee_error
        own_error = _MODEL_ERROR - case.gain - case.referee_error
        first = np.where(classes == truth, err(_MODEL_ERROR / rest), truth)
        second = np.where(classes == truth, err(max(own_error, 0) / rest), classes)

    sizes = rng.geometric(1 / 4, count) if case.has_bursts else 1
    units = np.arange(count).repeat(sizes)[:count]
    classes = classes[units]
    samples = [
        Sample(np.arange(count), units, classes, answers[units], np.zeros((count, 0), np.float32))
        for answers in (first, second)
    ]
    refereed = Refereed(classes, np.ones(count, bool), units, trust.error, trust.possible_error)
    return AnswerSet("field", samples, None, np.zeros, refereed=refereed)


def share_decided(case: Case, trials: int) -> tuple[float, float]:
    """Return the share of verdicts, and what it would be if the referee were taken for right."""
    rng = np.random.default_rng(0)
    drawn = [answers for _ in range(trials) if (answers := draw_answers(case, rng))]
    naive = [answers._replace(refereed=None) for answers in drawn]
    decided = [np.mean([is_any_decided(a, sets=1) for a in each]) for each in (drawn, naive)]
    return float(decided[0]), float(decided[1])


def main() -> None:
    print("| Gain | Referee's errors | Shared | Bursts | 150 photos | 1,000 | 3,000 |")
    print("|---|---|---|---|---|---|---|")
    equal = product([0], (0.01, 0.03, 0.06), (False, True), (False, True))
    unequal = product((0.1, 0.15), (0.01, 0.03), [False], [False])
    for gain, error, shares, bursts in (*equal, *unequal):
        cases = [Case(photos, error, shares, bursts, gain) for photos in (150, 1000, 3000)]
        cells = ["{:.1%} ({:.0%})".format(*share_decided(case, 1000)) for case in cases]
        print(f"| {gain:.0%} | {error:.0%} | {shares} | {bursts} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
