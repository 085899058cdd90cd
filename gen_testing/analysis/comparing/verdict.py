"""The verdict of a comparison, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from gen_testing.analysis.comparing.differences import (
    UNDECIDED,
    Json,
    find_apparent_outcome,
    select_deciding,
)
from gen_testing.analysis.comparing.feeds import Feeds
from gen_testing.utils.formatting import format_count, format_percent, list_some
from gen_testing.workloads.answers import Answers, FieldBasis

SET_NAMES = {
    "stress": "the stress sample",
    "real": "the real images",
    "conditions": "the photos under conditions",
    "untouched": "the untouched photos",
    "field": "the field photos",
}


def name_sets(answers: Answers) -> dict[str, str]:
    return SET_NAMES | {"untouched": "the labelled photos"} if answers.field else SET_NAMES


def format_points(value: float) -> str:
    """Format a difference of two rates, in percentage points."""
    sign = "+" if value > 0 else ""
    return sign + format_percent(value)[:-1]


def state_verdict(
    models: Sequence[Json],
    pairs: Sequence[Json],
    ranking: Sequence[int],
    answers: Answers,
    feeds: Feeds,
) -> str:
    field = answers.field
    if field and field.reason:
        return f"Cannot tell which is better on the field photos. {field.reason}"
    if len(models) == 2:
        sentences = [_state_for_two(models, pairs[0], field)]
    else:
        sentences = [_state_for_several(models, pairs, ranking)]
        sentences += _state_apparent_outcomes(models, pairs)
    sentences += [
        _state_possible_loss(models, pair)
        for pair in pairs
        if pair["first"] == 0 and pair["outcome"] == UNDECIDED
    ]
    for pair in pairs:
        for key, owner in (("lost_classes", "second"), ("gained_classes", "first")):
            if pair[key] and pair["first"] == 0:
                name = models[pair[owner]]["name"]
                sentences += _state_lost_classes(name, pair[owner], pair[key], answers)
    if field:
        sentences.append(_state_basis(field))
        sentences += _state_contrasts(models, pairs)
    if feeds.differences:
        sentences.append(
            f"The models were found to need different input: {'; '.join(feeds.differences)}."
        )
    return " ".join(sentences)


def _state_basis(field: FieldBasis) -> str:
    if field.check is None:
        return "This rests on the field photos' labels."
    labels = f"{format_count(field.labelled, 'label')} and " if field.labelled else ""
    return (
        f"This rests on {labels}the text referee's reading of the field photos, and allows for its "
        f"errors: it reads {format_percent(field.check.accuracy)} of "
        f"{format_count(field.check.photos, 'labelled photo')} right."
    )


def _state_apparent_outcomes(models: Sequence[Json], pairs: Sequence[Json]) -> list[str]:
    sentences = []
    for outcome in ("better", "worse"):
        own = [p for p in pairs if p["first"] == 0 and find_apparent_outcome(p) == outcome]
        if own:
            names = _join([models[pair["second"]]["name"] for pair in own])
            sentences.append(
                f"Seemingly {outcome} than {models[0]['name']}, though the referee's errors could "
                f"explain it: {names}."
            )
    return sentences


def _state_contrasts(models: Sequence[Json], pairs: Sequence[Json]) -> list[str]:
    """Say where the labelled photos show a difference from the baseline, and the field does not."""
    sentences = []
    for pair in pairs:
        outcome = pair["sets"].get("untouched", {}).get("outcome", UNDECIDED)
        if pair["first"] == 0 and outcome not in (UNDECIDED, pair["outcome"]):
            sentences.append(
                f"On the labelled photos, {models[pair['second']]['name']} is {outcome} than "
                f"{models[0]['name']}."
            )
    return sentences


def describe_field(answers: Answers) -> Json | None:
    """Return the key `field` of the result."""
    field = answers.field
    if field is None:
        return None
    refereed = field.photos.refereed
    return {
        "photos": len(field.photos.files),
        "labelled": field.labelled,
        "differing": int(field.photos.differ.sum()),
        "basis": field.basis,
        "reason": field.reason,
        "referee": field.referee,
        "referee_accuracy": field.check.accuracy if field.check else None,
        "referee_error": refereed.error if refereed else None,
    }


def _state_lost_classes(name: str, model: int, labels: list[int], answers: Answers) -> list[str]:
    known = answers.classifiers[model].classes
    phrases = {
        "has no label for": [label for label in labels if label not in known],
        "hardly ever recognises": [label for label in labels if label in known],
    }
    return [
        f"{name} {phrase} {list_some([answers.class_names[label] for label in own])}."
        for phrase, own in phrases.items()
        if own
    ]


def _state_for_several(
    models: Sequence[Json], pairs: Sequence[Json], ranking: Sequence[int]
) -> str:
    best, *others = ranking
    outcomes = {(pair["first"], pair["second"]): pair["outcome"] for pair in pairs}
    beaten: list[str] = []
    level: list[str] = []
    for other in others:
        is_beaten = (
            outcomes.get((best, other)) == "worse" or outcomes.get((other, best)) == "better"
        )
        (beaten if is_beaten else level).append(models[other]["name"])
    name = models[best]["name"]
    if not level:
        return f"{name} is the best: it is better than {_join(beaten)}, beyond chance."
    text = (
        f"Cannot tell which is best: {name} leads, but is not clearly better than {_join(level)}."
    )
    return f"{text} It is better than {_join(beaten)}." if beaten else text


def _state_for_two(
    models: Sequence[Json], pair: Mapping[str, Any], field: FieldBasis | None
) -> str:
    first, second = (model["name"] for model in models)
    sets = select_deciding(pair["sets"])
    decided = {k: v["outcome"] for k, v in sets.items() if v["outcome"] != UNDECIDED}
    if len(set(decided.values())) > 1:
        parts = " and ".join(f"{outcome} on {SET_NAMES[key]}" for key, outcome in decided.items())
        return f"Cannot tell which is better: against {first}, {second} is {parts}."
    phrases = []
    for key in sets:
        before, after = _format_apart(*(model["sets"][key]["error_rate"] for model in models))
        phrases.append(f"{after} of {SET_NAMES[key]} wrong, against {before}")
    rates = ", and ".join(phrases)
    if pair["outcome"] == "mixed":
        return f"Cannot tell which is better: {second} gets {rates} for {first}."
    if pair["outcome"] != UNDECIDED:
        return f"{second} is {pair['outcome']} than {first}: it gets {rates}."
    apparent = find_apparent_outcome(pair)
    if apparent:
        return (
            f"{second} seems {apparent} than {first}: it gets {rates}. Chance cannot explain "
            "that, but the referee's errors could, if they favour one model."
        )
    causes = "Chance and the referee's errors" if field and field.photos.refereed else "Chance"
    return (
        f"Cannot tell which is better: {second} gets {rates} for {first}. {causes} can explain "
        "that."
    )


def _format_apart(first: float, second: float) -> tuple[str, str]:
    """Format two rates, with a decimal if they are too close to compare without."""
    if first != second and abs(first - second) < 0.02 and 0.1 <= first <= 0.9:
        return f"{first:.1%}", f"{second:.1%}"
    return format_percent(first), format_percent(second)


def _state_possible_loss(models: Sequence[Json], pair: Mapping[str, Any]) -> str:
    losses = [
        f"{format_percent(each['difference_interval'][1])[:-1]} points worse on {SET_NAMES[key]}"
        for key, each in select_deciding(pair["sets"]).items()
    ]
    return f"{models[pair['second']]['name']} could still be up to {', and '.join(losses)}."


def _join(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
