"""Tell the accuracy on a run's field photos, from labels, people or a trusted referee.

With people's answers, the assisted count estimates the suspects and the agreements separately, and
the user's own labels count as they are. The interval also allows for these:

- Duplicates and bursts count as one photo.
- A disputed photo counts as right and as wrong, if anyone named the prediction.
- So does a photo that shows no class, while the figure leaves it out. After a short list, "none of
  these" is an error of the classifier.
- For careless validators, it widens by the square of the share of photos on which the first two
  answers differ.

People's answers give the figure once they cover a random sample of 30 photos. A trusted referee's
figure stays while their interval is wider than its own, and than 30 points. With other answers, the
figure is the referee's, with those answers in place of its classes. It is withdrawn if people
contradict the referee more often than its check allows for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import multimode
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gen_testing.referees.trust import Trust, judge_trust
from gen_testing.runs.field_queries import FieldPhoto, read_check, read_field_photos
from gen_testing.runs.run import Run
from gen_testing.stats.field_accuracy import refereed_interval
from gen_testing.stats.judged_accuracy import (
    Estimate,
    JudgedStratum,
    bound_wrong_verdicts,
    estimate_judged_accuracy,
)
from gen_testing.stats.proportions import exact_interval, span_intervals
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.formatting import format_count
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.field_answers import (
    FieldAnswers,
    is_cut_short,
    read_field_answers,
    select_random,
    split_strata,
)
from gen_testing.validation.votes import UNSURE

Basis = Literal["labels", "people", "referee"]

MIN_JUDGED = 30  # photos of the random sample, unless those are all
_USEFUL_WIDTH = 0.3  # a wider interval does not replace a narrower one by the referee
_ANSWERS = {
    None: "people's answers",
    "person": "people's answers",
    "model": "model-labelled votes (not people's)",
    "simulated": "simulated votes (not people's)",
}


@dataclass(frozen=True)
class FieldAccuracy:
    """The accuracy, and what is known of each field photo, in the order of `read_field_photos`.

    Attributes:
        basis: "people" stands for the votes of `origin`, which may be a model's or simulated.
        reason: Why there is no figure.
        classes: The user's label, else the majority's class, else the referee's if it is trusted.
            None if there is none, or if validators dispute the photo or recognise no class.
        origins: Where each of `classes` is from.
        missed: The rows of the photos that are no candidates, but misread according to a majority.
        trust: As by the referee's check, unless the votes have contradicted it.
        judged: How many photos without a label have two answers or more.
        unsettled: How many of those are disputed, or show no class.
    """

    accuracy: float | None
    interval: list[float] | None
    basis: Basis | None
    reason: str | None
    classes: list[int | None]
    origins: list[Basis | None]
    missed: list[int]
    trust: Trust
    origin: str | None = None
    judged: int = 0
    unsettled: int = 0

    def describe_basis(self) -> str:
        """Say what the figure rests on, or why there is none."""
        if self.basis is None:
            return self.reason or ""
        if self.basis == "labels":
            return "This is by your labels."
        answers = f"{_ANSWERS[self.origin]} on {format_count(self.judged, 'photo')}"
        labelled = self.origins.count("labels")
        labels = f"your labels for {format_count(labelled, 'photo')}, and " if labelled else ""
        if self.basis == "referee":
            corrected = f", corrected by {answers}" if self.judged else ""
            return f"This is estimated from {labels}the referee's classes{corrected}."
        text = f"This is estimated from {labels}{answers}."
        if self.unsettled:
            text += (
                f" The interval allows for the {self.unsettled:,} that are disputed or show none "
                "of the classes."
            )
        return text


def tell_accuracy(run: Run, annotations: Annotations | None, origin: str | None) -> FieldAccuracy:
    """Count the votes of `origin`, if there are `annotations`."""
    photos = read_field_photos(run.store)
    answers = read_field_answers(run, photos, annotations, origin)
    trust = judge_trust(read_check(run.store), photos)
    return weigh_evidence(photos, answers, trust, len(run.class_names), origin)


def weigh_evidence(
    photos: Sequence[FieldPhoto],
    answers: Sequence[FieldAnswers],
    trust: Trust,
    class_count: int,
    origin: str | None = "person",
) -> FieldAccuracy:
    """Choose the best basis that these photos, the answers on each, and the referee allow."""
    evidence = _Evidence(photos, answers, class_count)
    if trust.is_trusted and evidence.bound_referee_errors() > trust.possible_error:
        trust = Trust(
            f"The referee is not trusted, since {_ANSWERS[origin]} contradict it on more field "
            "photos than its check allows for."
        )
    told = evidence.describe_photos(trust, origin)
    if not photos:
        return replace(told, reason="No field photo has been read yet.")
    basis: Basis = "referee" if evidence.strata else "labels"
    estimate = (
        evidence.estimate_by_classes(trust) if trust.is_trusted or not evidence.strata else None
    )

    lack = evidence.explain_lack_of_answers()
    if evidence.strata and not lack:
        by_people = evidence.estimate_by_people()
        if not estimate or _width(by_people) <= max(_width(estimate), _USEFUL_WIDTH):
            estimate = by_people
            basis = "people"
    if not estimate:
        return replace(told, reason=f"{trust.reason} {lack}" if told.judged else trust.reason)
    return replace(told, accuracy=estimate.accuracy, interval=estimate.interval, basis=basis)


def _width(estimate: Estimate) -> float:
    return estimate.interval[1] - estimate.interval[0]


class _Evidence:
    """The field photos with the answers on them.

    Attributes:
        strata: The rows of the suspects and of the agreements without a label, if there are any.
    """

    def __init__(
        self, photos: Sequence[FieldPhoto], answers: Sequence[FieldAnswers], class_count: int
    ) -> None:
        self._photos = photos
        self._answers = answers
        self._named = [each.get_class(class_count) for each in answers]
        self._units = np.array([photo.unit for photo in photos])
        self.strata = split_strata(photos, answers)
        self._judged = [row for rows in self.strata for row in rows if answers[row].is_judged]

    def describe_photos(self, trust: Trust, origin: str | None) -> FieldAccuracy:
        """Return all but the figure."""
        known = [self._find_class(row, trust) for row in range(len(self._photos))]
        missed = [
            row
            for row in self._judged
            if not self._answers[row].is_suspect
            and self._named[row] not in (None, *self._photos[row].answers)
        ]
        unsettled = [
            row
            for row in self._judged
            if self._named[row] is None and not self._answers[row].shows_unlisted_class
        ]
        return FieldAccuracy(
            accuracy=None,
            interval=None,
            basis=None,
            reason=None,
            classes=[label for label, _ in known],
            origins=[source for _, source in known],
            missed=missed,
            trust=trust,
            origin=origin,
            judged=len(self._judged),
            unsettled=len(unsettled),
        )

    def bound_referee_errors(self) -> float:
        """Return the least share of the unlabelled photos on which a majority would overrule it."""
        errors = 0.0
        for rows in self.strata:
            decided = [row for row in rows if self._answers[row].majority is not None]
            overruled = sum(self._named[row] != self._photos[row].referee_class for row in decided)
            if overruled:
                least = exact_interval(overruled / len(decided), len(decided))[0]
                errors += overruled + least * (len(rows) - len(decided))
        return errors / max(sum(map(len, self.strata)), 1)

    def estimate_by_classes(self, trust: Trust) -> Estimate:
        """Take the label, else the majority's answer, else the referee's class, as the truth."""
        classes = []
        for photo, answers, named in zip(self._photos, self._answers, self._named, strict=True):
            is_decided = photo.label is None and (named is not None or answers.shows_unlisted_class)
            classes.append(named if is_decided else photo.likely_class)
        agrees = self._list_predictions() == np.array(classes)
        unlabelled = sum(map(len, self.strata)) / len(classes)
        by_people = self._bound_wrong_verdicts() * len(self._judged) / len(classes)
        error = trust.error * unlabelled + by_people
        possible_error = trust.possible_error * unlabelled + by_people
        interval = refereed_interval(agrees, self._units, error, possible_error)
        return Estimate(float(agrees[0].mean()), interval)

    def explain_lack_of_answers(self) -> str | None:
        """Say why the answers cannot tell the accuracy, or return None if they can."""
        drawn = [select_random(rows, self._answers) for rows in self.strata]
        for rows, own in zip(self.strata, drawn, strict=True):
            if own:
                continue
            if is_cut_short(rows, self._answers):
                return "The sample was served by priority, so it counts only once all is judged."
            kind = "candidates" if self._answers[rows[0]].is_suspect else "no candidates"
            return f"No random sample of the photos that are {kind} is judged yet."
        count = sum(map(len, drawn))
        needed = min(MIN_JUDGED, sum(map(len, self.strata)))
        if count < needed:
            return f"A figure takes {needed} judged photos of a random sample, and has {count}."
        return None

    def estimate_by_people(self) -> Estimate:
        """The figure is for the first way that the classifier may be fed, the interval for all."""
        labelled = [row for row, photo in enumerate(self._photos) if photo.label is not None]
        wrong_verdicts = self._bound_wrong_verdicts() * (1 - len(labelled) / len(self._photos))
        estimates = []
        for predictions in self._list_predictions():
            strata = [self._build_stratum(rows, predictions) for rows in self.strata]
            if labelled:
                right = np.array([predictions[n] == self._photos[n].label for n in labelled], float)
                strata.append(JudgedStratum(right, right, right, right, np.ones(len(right))))
            estimates.append(estimate_judged_accuracy(strata, self._units, wrong_verdicts))
        return Estimate(estimates[0].accuracy, span_intervals(e.interval for e in estimates))

    def _find_class(self, row: int, trust: Trust) -> tuple[int | None, Basis | None]:
        photo = self._photos[row]
        if photo.label is not None:
            return photo.label, "labels"
        if self._named[row] is not None:
            return self._named[row], "people"
        if trust.is_trusted and not self._answers[row].is_judged:
            return photo.referee_class, "referee"
        return None, None

    def _list_predictions(self) -> NDArray[np.int64]:
        """Return the classifier's answers, by way of feeding it and by photo."""
        return np.array([photo.answers for photo in self._photos]).T

    def _bound_wrong_verdicts(self) -> float:
        differ = sum(self._answers[row].first_two_differ for row in self._judged)
        return bound_wrong_verdicts(differ / max(len(self._judged), 1))

    def _build_stratum(self, rows: Sequence[int], predictions: NDArray[np.int64]) -> JudgedStratum:
        drawn = select_random(rows, self._answers)
        scores = [_guess_chance(self._photos[row], predictions[row]) for row in rows]
        values = np.full((len(rows), 4), np.nan)
        for place, row in enumerate(rows):
            if row in drawn:
                values[place] = _grade(self._answers[row], self._named[row], predictions[row])
        return JudgedStratum(np.array(scores), *values.T)


def _guess_chance(photo: FieldPhoto, predicted: int) -> float:
    """Return a rough chance that the answer is right. The verdicts recalibrate it."""
    if photo.referee_probability is None:
        return photo.confidence
    is_agreed = predicted == photo.referee_class
    return photo.referee_probability if is_agreed else 1 - photo.referee_probability


def _grade(answers: FieldAnswers, named: int | None, predicted: int) -> tuple[float, ...]:
    """Return a judged photo's `right`, `least`, `most` and `has_class`."""
    if named is not None or answers.shows_unlisted_class:
        right = float(named == predicted)
        return right, right, right, 1
    given = [answer for answer in answers.answers if answer != UNSURE]
    if not answers.is_disputed or not given:
        return 0, 0, 1, 0
    if predicted == UNMAPPED or (len(given) >= 2 and predicted not in given):
        return 0, 0, 0, 1  # all agree that the classifier is wrong
    commonest = multimode(given)
    return commonest.count(predicted) / len(commonest), 0, 1, 1
