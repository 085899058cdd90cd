"""How often the accuracy's interval covers the truth, when simulated validators judge field photos.

    python -m benchmarks.field_people

Photos, referee and validators are all simulated. The sample's shares, the verdicts and the figure
come from the product's own code. The truth is the accuracy in the field that the photos are drawn
from. Exits 1 if a figure is told and misses it in over 7% of a case's runs.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np

from gen_testing.referees.trust import Trust
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.validation.field_accuracy import FieldAccuracy, weigh_evidence
from gen_testing.validation.field_answers import FieldAnswers
from gen_testing.validation.study_setup import allocate, weigh_strata
from gen_testing.validation.verdicts import count_answers_wanted, find_majority
from gen_testing.validation.votes import NONE, UNSURE

TRUSTED = Trust(None, error=0.03, possible_error=0.07)
UNTRUSTED = Trust("The referee is not trusted.")


class Case(NamedTuple):
    accuracy: float = 0.65
    classes: int = 6
    photos: int = 300
    sample: int = 100  # 0: all suspects, and no agreement
    referee: float | None = 0.6  # its accuracy
    copying: float = 0.0  # the chance that the referee repeats a mistake of the classifier
    trust: Trust = UNTRUSTED
    careless: float = 0.02  # the chance that a validator answers at random
    unclear: float = 0.0  # the share of misread photos in which validators recognise nothing
    settles: bool = True  # disputes get further answers
    burst: int = 1  # the most photos in one unit
    finished: float = 1.0
    by_priority: bool = False
    labelled: float = 0.0


CASES = {
    "good referee": Case(referee=0.97, trust=TRUSTED),
    "good referee, sample of 200": Case(referee=0.97, trust=TRUSTED, sample=200),
    "good referee, first answers": Case(referee=0.97, trust=TRUSTED, finished=0.15),
    "good referee, suspects only": Case(referee=0.97, trust=TRUSTED, sample=0, careless=0.2),
    "trusted wrongly, suspects only": Case(referee=0.7, trust=TRUSTED, sample=0),
    "trusted wrongly, copies the classifier": Case(referee=0.97, copying=0.5, trust=TRUSTED),
    "bad referee": Case(),
    "bad referee, sample of 40": Case(sample=40),
    "bad referee, sample of 200": Case(sample=200),
    "bad referee, 3,000 photos": Case(photos=3000, sample=200, copying=0.5),
    "no referee": Case(referee=None),
    "no referee, 97% right": Case(referee=None, accuracy=0.97),
    "careless validators": Case(careless=0.25),
    "careless, two classes, all judged": Case(0.9, 2, 1000, 1000, careless=0.3),
    "careless, disputes unsettled": Case(careless=0.15, settles=False),
    "unrecognisable photos": Case(unclear=0.3),
    "bursts": Case(burst=12),
    "bursts, all judged": Case(burst=12, sample=300),
    "unfinished": Case(sample=200, finished=0.3),
    "unfinished, by priority": Case(sample=200, finished=0.5, by_priority=True),
    "half labelled": Case(labelled=0.5),
}


def _choose_other(label: int, classes: int, rng: np.random.Generator) -> int:
    return int(label + rng.integers(1, classes)) % classes


def draw_photos(case: Case, rng: np.random.Generator) -> tuple[list[FieldPhoto], list[int]]:
    """Return the photos, and the class that a careful person sees. A burst shares everything."""
    photos: list[FieldPhoto] = []
    seen: list[int] = []
    while len(photos) < case.photos:
        truth = int(rng.integers(case.classes))
        is_right = rng.random() < case.accuracy
        predicted = truth if is_right else _choose_other(truth, case.classes, rng)
        referee_class = probability = None
        if case.referee is not None:
            is_sound = rng.random() < case.referee
            referee_class = truth if is_sound else _choose_other(truth, case.classes, rng)
            if not is_right and rng.random() < case.copying:
                referee_class = predicted
            probability = rng.beta(8, 1) if referee_class == truth else rng.beta(4, 2)
        photo = FieldPhoto(
            *(0, "", "", len(photos)),
            label=truth if rng.random() < case.labelled else None,
            answers=[predicted],
            confidence=rng.beta(5, 1) if is_right else rng.beta(3, 2),
            referee_class=referee_class,
            referee_probability=probability,
            features=None,
            attributes=b"",
            columns={},
            image=None,
        )
        is_unclear = not is_right and rng.random() < case.unclear
        size = int(rng.integers(1, case.burst + 1))
        photos += [photo] * size
        seen += [NONE if is_unclear else truth] * size
    return photos[: case.photos], seen[: case.photos]


def draw_sample(case: Case, photos: list[FieldPhoto], rng: np.random.Generator) -> list[int]:
    """Return the rows to judge, in the order in which they are served."""
    suspects = [row for row, photo in enumerate(photos) if _is_suspect(photo)]
    others = [row for row, p in enumerate(photos) if p.label is None and not _is_suspect(p)]
    rows = suspects
    if case.sample:
        strata = [stratum for stratum in (suspects, others) if stratum]
        unlabelled = [sum(photos[row].label is None for row in stratum) for stratum in strata]
        sizes = list(map(len, strata))
        counts = allocate(case.sample, sizes, [0] * len(strata), weigh_strata(unlabelled))
        pairs = zip(strata, counts, strict=True)
        rows = [row for stratum, count in pairs for row in rng.permutation(stratum)[:count]]
    if case.by_priority:
        return sorted(rows, key=lambda row: -photos[row].referee_probability)
    return list(rng.permutation(rows))


def _is_suspect(photo: FieldPhoto) -> bool:
    return photo.likely_class not in (None, photo.predicted)


def answer(case: Case, seen: int, rng: np.random.Generator) -> list[int]:
    answers: list[int] = []
    while count_answers_wanted(answers, 2) and (case.settles or len(answers) < 2):
        guess = UNSURE if rng.random() < 0.1 else int(rng.integers(case.classes))
        answers.append(guess if rng.random() < case.careless else seen)
    return answers


def simulate(case: Case, rng: np.random.Generator) -> FieldAccuracy:
    photos, seen = draw_photos(case, rng)
    served = draw_sample(case, photos, rng)
    answered = [FieldAnswers(_is_suspect(photo)) for photo in photos]
    for place, row in enumerate(served):
        given = answer(case, seen[row], rng) if place < case.finished * len(served) else []
        answered[row] = answered[row]._replace(
            answers=given,
            majority=find_majority(given, 2),
            is_sampled=bool(case.sample),
            is_by_priority=case.by_priority and bool(given),
        )
    return weigh_evidence(photos, answered, case.trust, case.classes, "simulated")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    lowest = 1.0
    print("case | by votes, by the referee, withheld | covered or withheld | width | mean error")
    for name, case in CASES.items():
        rng = np.random.default_rng(options.seed)
        results = [simulate(case, rng) for _ in range(options.repeats)]
        bases = [result.basis for result in results]
        shares = (f"{bases.count(basis) / len(bases):.0%}" for basis in ("people", "referee", None))
        told = np.array([[r.accuracy, *r.interval] for r in results if r.interval]).reshape(-1, 3)
        error, low, high = told.T - case.accuracy
        coverage = 1 - ((low > 0) | (high < 0)).sum() / len(results)
        figures = f"{(high - low).mean():.3f} | {error.mean():+.3f}" if len(told) else "- | -"
        print(name, ", ".join(shares), f"{coverage:.1%}", figures, sep=" | ", flush=True)
        lowest = min(lowest, coverage)
    print(f"lowest coverage: {lowest:.1%}")
    return int(lowest < 0.93)


if __name__ == "__main__":
    sys.exit(main())
