"""Put a slice and its error rate in words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gen_testing.sources.conditions import CONDITION_WORDS
from gen_testing.stats.proportions import wilson_interval
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_percent
from gen_testing.weaknesses.attributes import ATTRIBUTES
from gen_testing.weaknesses.confirming import Measurement, Weakness
from gen_testing.weaknesses.contents import Content
from gen_testing.weaknesses.sample import Slice
from gen_testing.weaknesses.shifts import Shift

FIELD_NOUN = "field photos"


def choose_noun(names: Sequence[str], usual: str) -> str:
    """Return the plural for images of these classes: "digits", or else `usual`."""
    return "digits" if sorted(names) == list("0123456789") else usual


def name_slice(part: Slice, names: Sequence[str], noun: str) -> str:
    """Name it, as in "thick digits slanted to the right" or "photos of shirt out of focus"."""
    phrase = noun
    suffixes = []
    if part.label is not None:
        name = names[part.label]
        phrase = f"{name}s" if noun == "digits" else f"{noun} of {name}"
    for attribute, is_high, _ in reversed(part.tails):
        before, after = ATTRIBUTES[attribute][2 if is_high else 1].split("{}")
        phrase = before + phrase
        if after:
            suffixes.append(after)
    phrase += " and".join(reversed(suffixes))
    if part.content:
        phrase += " " + part.content.phrase
    if part.condition is not None:
        phrase += " " + CONDITION_WORDS.get(part.condition, f"under {part.condition}")
    return phrase


def describe_base(part: Slice, noun: str) -> str:
    """Name the images whose error rate a slice's is compared with."""
    if part.is_whole_condition:
        return "of the same photos untouched"
    if part.content:
        return f"of those {part.content.other_phrase}"
    if part.condition:
        return f"of the other {name_slice(Slice(condition=part.condition), (), noun)}"
    if noun.endswith(FIELD_NOUN):
        return f"of all {noun}"
    return "of all untouched photos" if noun == "photos" else "overall"


def describe_weakness(
    weakness: Weakness, names: Sequence[str], noun: str, remark: str = ""
) -> dict[str, Any]:
    """Return the keys that a confirmed weakness has in JSON. `remark` follows its sentence."""
    part = weakness.part
    measured = weakness.confirmation
    name = name_slice(part, names, noun)
    name = name[0].upper() + name[1:]
    outcome = "wrong" if part.predicted is None else f"read as {class_name(part.predicted, names)}"
    base = describe_base(part, noun)
    against = format_percent(measured.base_rate) + ("" if part.predicted is None else " wrong")
    rates = f"{format_percent(measured.rate)} {outcome}, against {against} {base}"
    if part.condition and not part.is_whole_condition:
        rates += ", among those read right untouched"
    return describe_measurement(measured) | {
        "description": f"{name}: {rates}. {remark}".rstrip(),
        "base": base,
        "name": name if part.predicted is None else f"{name}, {outcome}",
        "confirmed": True,
        "conditions": [part.condition] if part.condition else [],
        "only_class": part.label,
        "only_predicted": part.predicted,
        "attributes": [
            {"name": ATTRIBUTES[number].name, "end": "high" if is_high else "low", "share": share}
            for number, is_high, share in part.tails
        ],
        "contents": [_describe_content(part.content)] if part.content else [],
        "errors_explained": round(weakness.errors_explained),
        "similar": [name_slice(other, names, noun) for other in weakness.similar],
    }


def _describe_content(content: Content) -> dict[str, Any]:
    if content.word:
        return {"word": content.word, "present": content.mark > 0}
    return {"column": content.column, "value": content.value}


def describe_shift(shift: Shift, names: Sequence[str], *, is_alone: bool) -> str:
    """Say how field photos differ. `is_alone` is whether no other shift is named."""
    photos = FIELD_NOUN
    if shift.label is not None:
        photos += f" of {names[shift.label]}"
    elif not is_alone:
        photos += " of the classes that are not named separately"
    more = [change.term.present for change in shift.changes if change.is_more]
    fewer = [change.term.present for change in shift.changes if not change.is_more]
    sentences = []
    subject = f"Compared with the labelled photos, the {photos}"
    if more:
        sentences.append(f"{subject} {_say_how_often(more, 'more often')}.")
        subject = "They"
    if fewer:
        sentences.append(f"{subject} {_say_how_often(fewer, 'less often')}.")
    return " ".join(sentences)


def _say_how_often(phrases: Sequence[str], often: str) -> str:
    """Say each verb once: "are more often on ice or at sea, and more often show nets"."""
    by_verb = defaultdict(list)
    for phrase in phrases:
        verb, _, rest = phrase.partition(" ")
        by_verb[verb].append(rest)
    clauses = []
    for verb, rests in by_verb.items():
        start = f"are {often}" if verb == "are" else f"{often} {verb}"
        clauses.append(f"{start} {_join(rests, ' or ')}")
    return _join(clauses, ", and ")


def _join(phrases: Sequence[str], before_last: str) -> str:
    *first, last = phrases
    return f"{', '.join(first)}{before_last}{last}" if first else last


def describe_measurement(measured: Measurement) -> dict[str, Any]:
    return {
        "rate": measured.rate,
        "rate_interval": wilson_interval(measured.errors, measured.images),
        "base_rate": measured.base_rate,
        "sample_images": measured.images,
        "sample_errors": measured.errors,
    }
