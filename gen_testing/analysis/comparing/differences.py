"""Error rates, paired differences and the verdict."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from gen_testing.analysis.comparing.answers import ImageSet
from gen_testing.utils.formatting import format_percent
from gen_testing.utils.proportions import clustered_interval, describe_errors, paired_interval
from gen_testing.weaknesses.sample import Sample

ALPHA = 0.05  # for all pairs and sets of images together
SET_NAMES = {
    "stress": "the stress sample",
    "real": "the real images",
    "conditions": "the photos under conditions",
    "untouched": "the untouched photos",
}

Json = dict[str, Any]


def describe_rates(sets: Sequence[ImageSet], model: int) -> Json:
    """The keys of the first set stand alone too, as the model's score."""
    found = {each.key: _describe_rate(each.samples[model]) for each in sets}
    sample, groups = sets[0].samples[model], sets[0].groups
    assert groups is not None
    return found[sets[0].key] | {
        "sets": found,
        "by_group": [
            {"group": name} | describe_errors(sample.is_error[groups == name])
            for name in np.unique(groups).tolist()
        ],
        "by_class": [
            {"class": label} | _describe_rate(sample, sample.labels == label)
            for label in np.unique(sample.labels).tolist()
        ],
    }


def _describe_rate(sample: Sample, rows: Any = slice(None)) -> Json:
    interval = clustered_interval(sample.is_error[rows], sample.units[rows])
    return describe_errors(sample.is_error[rows]) | {"error_rate_interval": interval}


def compare_pairs(sets: Sequence[ImageSet]) -> list[Json]:
    """Compare every two models. The intervals are widened for their number, by Bonferroni."""
    count, pairs = len(sets[0].samples), []
    alpha = ALPHA / (comb(count, 2) * len(sets))
    for first, second in combinations(range(count), 2):
        found = {s.key: _compare_two(s.samples[first], s.samples[second], alpha) for s in sets}
        outcomes = {each["outcome"] for each in found.values()} - {"cannot tell"}
        outcome = "mixed" if len(outcomes) > 1 else next(iter(outcomes), "cannot tell")
        summary = {"first": first, "second": second, "outcome": outcome, "sets": found}
        pairs.append(found[sets[0].key] | summary)
    return pairs


def _compare_two(first: Sample, second: Sample, alpha: float) -> Json:
    low, high = paired_interval(first.is_error, second.is_error, first.units, alpha)
    return {
        "difference": float(second.is_error.mean() - first.is_error.mean()),
        "difference_interval": [low, high],
        "only_first_wrong": int((first.is_error & ~second.is_error).sum()),
        "only_second_wrong": int((second.is_error & ~first.is_error).sum()),
        "outcome": "worse" if low > 0 else "better" if high < 0 else "cannot tell",
    }


def format_points(value: float) -> str:
    """Format a difference of two rates, in percentage points."""
    return "+" * (value > 0) + format_percent(value)[:-1]


def state_verdict(models: Sequence[Json], pairs: Sequence[Json], ranking: Sequence[int]) -> str:
    if len(models) == 2:
        return _state_for_two(models, pairs[0])
    best, outcomes = ranking[0], {(p["first"], p["second"]): p["outcome"] for p in pairs}
    is_beaten = {
        other: outcomes.get((best, other)) == "worse" or outcomes.get((other, best)) == "better"
        for other in ranking[1:]
    }
    beaten, level = (
        _join([models[n]["name"] for n in is_beaten if is_beaten[n] == wanted])
        for wanted in (True, False)
    )
    if not level:
        return f"{models[best]['name']} is the best: it is better than {beaten}, beyond chance."
    text = (
        f"Cannot tell which is best: {models[best]['name']} errs least, but is not clearly better "
        f"than {level}"
    )
    return f"{text}. It is better than {beaten}." if beaten else f"{text}."


def _state_for_two(models: Sequence[Json], pair: Mapping[str, Any]) -> str:
    first, second = models
    decided = {k: v["outcome"] for k, v in pair["sets"].items() if v["outcome"] != "cannot tell"}
    key = next(iter(decided or pair["sets"]))
    before, after = (format_percent(model["sets"][key]["error_rate"]) for model in models)
    if pair["outcome"] == "mixed":
        parts = " and ".join(f"{outcome} on {SET_NAMES[k]}" for k, outcome in decided.items())
        return f"Cannot tell which is better: against {first['name']}, {second['name']} is {parts}."
    if decided:
        return (
            f"{second['name']} is {pair['outcome']} than {first['name']}: it gets {after} of "
            f"{SET_NAMES[key]} wrong, against {before}."
        )
    return (
        f"Cannot tell which is better: {first['name']} gets {before} of {SET_NAMES[key]} wrong and "
        f"{second['name']} {after}, a difference that chance can explain."
    )


def _join(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
