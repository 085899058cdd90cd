"""Error rates and paired differences. Each interval spans the ways that the models may be fed."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from gen_testing.stats.field_accuracy import refereed_interval
from gen_testing.stats.field_difference import widen_difference
from gen_testing.stats.proportions import (
    clustered_interval,
    describe_errors,
    paired_interval,
    span_intervals,
)
from gen_testing.weaknesses.lost_classes import find_lost_classes
from gen_testing.weaknesses.sample import Mask
from gen_testing.workloads.answers import Answers, AnswerSet, Stopping

# For all pairs, sets of images and looks together. With the 1% for lost classes, it leaves room
# below 5% for the approximations.
ALPHA = 0.03
UNDECIDED = "cannot tell"

Json = dict[str, Any]


def describe_rates(answers: Answers, model: int) -> Json:
    """The keys of the scored set stand alone too, as the model's score."""
    by_set = {key: _describe_rate(each, model) for key, each in answers.sets.items()}
    if not answers.has_verdict:
        unknown = {"error_rate": None, "error_rate_interval": None}
        return unknown | {"sets": by_set, "by_group": [], "by_class": []}
    scored = answers.scored_set
    labels = scored.samples[model].labels
    groups = scored.groups
    by_class = []
    for label in np.unique(labels).tolist():
        by_class.append({"class": label} | _describe_rate(scored, model, labels == label))
    by_group = []
    for name in [] if groups is None else np.unique(groups).tolist():
        by_group.append({"group": name} | _describe_rate(scored, model, groups == name))
    return by_set[scored.key] | {"sets": by_set, "by_group": by_group, "by_class": by_class}


def _describe_rate(images: AnswerSet, model: int, rows: Mask | None = None) -> Json:
    sample = images.samples[model]
    if rows is None:
        rows = np.ones(len(sample), bool)
    units = sample.units[rows]
    photos = sample.numbers[rows]
    ways = np.array([errors[model, rows] for errors in images.errors_by_way])
    if images.refereed:
        part = images.refereed.select(rows)
        interval = refereed_interval(ways, units, part.error, part.possible_error)
    else:
        interval = span_intervals(clustered_interval(errors, units, photos) for errors in ways)
    return describe_errors(sample.is_error[rows]) | {
        "error_rate_interval": interval,
        "photos": len(np.unique(photos)),
        "units": len(np.unique(units)),
    }


def compare_pairs(answers: Answers) -> list[Json]:
    """Compare every two models. The intervals are widened for their number, by Bonferroni."""
    if not answers.has_verdict:
        return []
    by_set = {key: _compare_in_set(each, len(answers.sets)) for key, each in answers.sets.items()}
    pairs = []
    for first, second in by_set[answers.scored_set.key]:
        sets = {key: compared[first, second] for key, compared in by_set.items()}
        deciding = select_deciding(sets).values()
        outcomes = {each["outcome"] for each in deciding} - {UNDECIDED}
        lost = _list_lost_classes(answers, first, second)
        gained = _list_lost_classes(answers, second, first)
        if lost:
            outcomes.add("worse")
        if gained:
            outcomes.add("better")
        summary = {
            "first": first,
            "second": second,
            "outcome": "mixed" if len(outcomes) > 1 else next(iter(outcomes), UNDECIDED),
            "possible_loss": max(each["difference_interval"][1] for each in deciding),
            "lost_classes": lost,
            "gained_classes": gained,
            "sets": sets,
        }
        pairs.append(sets[answers.scored_set.key] | summary)
    return pairs


def select_deciding(sets: Mapping[str, Json]) -> Mapping[str, Json]:
    """Return the sets that the verdict rests on. Beside field photos, the others are only shown."""
    return {"field": sets["field"]} if "field" in sets else sets


def _list_lost_classes(answers: Answers, first: int, second: int) -> list[int]:
    """A loss must show however the two models may be fed."""
    sample = answers.by_class
    models = len(answers.classifiers)
    return find_lost_classes(
        sample.labels,
        sample.units,
        was_wrong=sample.errors[:, first].max(axis=0),
        is_wrong=sample.errors[:, second].min(axis=0),
        known=answers.classifiers[second].classes,
        pairs=models * (models - 1),
    )


def plan_stopping(limit: int | None, max_loss: float | None) -> Stopping:
    def can_decide_a_gate(images: AnswerSet) -> bool:
        return max_loss is not None or is_any_decided(images, sets=2)

    return Stopping(limit, partial(_is_settled, sets=2, max_loss=max_loss), can_decide_a_gate)


def _is_settled(images: AnswerSet, sets: int, max_loss: float | None) -> bool:
    """Return whether every pair is decided on these images, and so is any `max_loss`."""
    for (first, _), compared in _compare_in_set(images, sets).items():
        low, high = compared["difference_interval"]
        is_loss_open = max_loss is not None and first == 0 and low <= max_loss / 100 < high
        if compared["outcome"] == UNDECIDED or is_loss_open:
            return False
    return True


def is_any_decided(images: AnswerSet, sets: int) -> bool:
    return any(each["outcome"] != UNDECIDED for each in _compare_in_set(images, sets).values())


def is_open_only_by_feeding(answers: Answers) -> bool:
    """Return whether some pair would be decided if the models were fed in the likeliest way."""
    sets = {key: each._replace(rivals=(), rival_answers=()) for key, each in answers.sets.items()}
    both = zip(compare_pairs(answers), compare_pairs(answers._replace(sets=sets)), strict=True)
    return any(pair["outcome"] == UNDECIDED != known["outcome"] for pair, known in both)


def _compare_in_set(images: AnswerSet, sets: int) -> dict[tuple[int, int], Json]:
    count = len(images.samples)
    alpha = ALPHA * images.share / (comb(count, 2) * sets)
    return {pair: _compare_two(images, *pair, alpha) for pair in combinations(range(count), 2)}


def _compare_two(images: AnswerSet, first: int, second: int, alpha: float) -> Json:
    before = images.samples[first].is_error
    after = images.samples[second].is_error
    units = images.samples[first].units
    copies = len(units) / len(np.unique(images.samples[first].numbers))
    intervals = [
        paired_interval(errors[first], errors[second], units, alpha, copies)
        for errors in images.errors_by_way
    ]
    by_referee = {}
    if images.refereed:
        by_referee["outcome_by_referee"] = _name_outcome(*span_intervals(intervals))
        intervals = [
            widen_difference(interval, answers[first], answers[second], images.refereed)
            for interval, answers in zip(intervals, images.answers_by_way, strict=True)
        ]
    low, high = span_intervals(intervals)
    return {
        "difference": float(after.mean() - before.mean()),
        "difference_interval": [low, high],
        "only_first_wrong": int((before & ~after).sum()),
        "only_second_wrong": int((after & ~before).sum()),
        "outcome": _name_outcome(low, high),
        **by_referee,
    }


def find_apparent_outcome(pair: Mapping[str, Any]) -> str | None:
    """Return "better" or "worse" if only the referee's errors keep a pair from being decided."""
    outcome: str = pair.get("outcome_by_referee", UNDECIDED)
    return outcome if pair["outcome"] == UNDECIDED != outcome else None


def _name_outcome(low: float, high: float) -> str:
    if low > 0:
        return "worse"
    return "better" if high < 0 else UNDECIDED


def rank_models(models: Sequence[Json], pairs: Sequence[Json]) -> list[int]:
    """Order by the errors, but behind each model that is clearly better on untouched photos."""
    beaten_by: list[set[int]] = [set() for _ in models]
    for pair in pairs:
        outcome = select_deciding(pair["sets"]).get("untouched", {}).get("outcome")
        if outcome == "worse":
            beaten_by[pair["second"]].add(pair["first"])
        elif outcome == "better":
            beaten_by[pair["first"]].add(pair["second"])
    left = sorted(range(len(models)), key=lambda number: _sum_rates(models[number]))
    ranking: list[int] = []
    while left:
        ranking.append(next(number for number in left if beaten_by[number] <= set(ranking)))
        left.remove(ranking[-1])
    return ranking


def _sum_rates(model: Mapping[str, Any]) -> float:
    untouched = select_deciding(model["sets"]).get("untouched", {}).get("error_rate", 0)
    return float(model["error_rate"] + untouched)
