"""The weaknesses of each model, and those that appeared or went since the first."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gen_testing.stats.field_difference import Refereed, widen_difference
from gen_testing.stats.proportions import paired_interval
from gen_testing.weaknesses import confirming
from gen_testing.weaknesses.confirming import Weakness
from gen_testing.weaknesses.sample import Sample, Slice
from gen_testing.weaknesses.wording import choose_noun, describe_weakness
from gen_testing.workloads.answers import Answers, AnswerSet

_ALPHA = 0.05  # for all the weaknesses of two models together

Weaknesses = list[tuple[Weakness, AnswerSet]]


class Change(NamedTuple):
    part: Slice
    images: AnswerSet
    figures: dict[str, Any]  # as in the JSON


def find_weaknesses(answers: Answers, model: int) -> Weaknesses:
    left_out = "untouched" if answers.field else "real"
    sets = [each for each in answers.sets.values() if each.key != left_out]
    confirmed = confirming.find_weaknesses([each.samples[model] for each in sets])
    return [(weakness, sets[weakness.origin]) for weakness in confirmed]


def describe(weakness: Weakness, answers: Answers) -> dict[str, Any]:
    noun = choose_noun(answers.class_names, "photos" if answers.is_on_photos else "images")
    return describe_weakness(weakness, answers.class_names, noun)


def list_changes(answers: Answers, weaknesses: Sequence[Weaknesses]) -> Iterator[Change]:
    """A change must hold on the images that played no part in choosing the weakness."""
    for model in range(1, len(weaknesses)):
        alpha = _ALPHA / max(len(weaknesses[0]) + len(weaknesses[model]), 1)
        listed = set()
        for owner in (model, 0):
            for weakness, images in weaknesses[owner]:
                part = weakness.part._replace(tails=_ends(weakness.part))
                if part in listed:
                    continue
                listed.add(part)
                samples = images.samples[0], images.samples[model]
                rates, change = _compare_slice(*samples, weakness.part, alpha, images.refereed)
                figures = describe(weakness, answers) | {
                    "model": model,
                    "set": images.key,
                    "rates": rates,
                    "change": _name_change(change, weakness, samples, is_of_first=owner == 0),
                }
                yield Change(weakness.part, images, figures)


def _ends(part: Slice) -> Any:
    return tuple(tail[:2] for tail in part.tails)


def _compare_slice(
    first: Sample, second: Sample, part: Slice, alpha: float, refereed: Refereed | None
) -> tuple[list[float], int]:
    """Return both error rates, and 1 if the second is higher beyond chance, or −1 if lower."""
    rows = first.select(part) & (part.is_whole_condition or first.is_held_out)
    before = first.select_errors(part)[rows]
    after = second.select_errors(part)[rows]
    low, high = paired_interval(before, after, first.units[rows], alpha)
    if refereed:
        answers = first.predicted[rows], second.predicted[rows]
        low, high = widen_difference([low, high], *answers, refereed.select(rows))
    rates = [int(errors.sum()) / max(len(errors), 1) for errors in (before, after)]
    return rates, (low > 0) - (high < 0)


def _name_change(
    change: int, weakness: Weakness, samples: Sequence[Sample], *, is_of_first: bool
) -> str:
    """It has appeared or gone only if the other model does not have it too."""
    other = samples[1] if is_of_first else samples[0]
    is_shared = confirming.holds(confirming.measure_slice(other.one_per_unit(), weakness.part))
    if change > 0:
        return "worse" if is_shared or is_of_first else "appeared"
    if change < 0:
        return "better" if is_shared or not is_of_first else "went"
    return "cannot tell"
