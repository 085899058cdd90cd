"""The values that a vote can have, and how answers and validators are named."""

import unicodedata
from collections.abc import Container, Sequence

from gen_testing.errors import InputError
from gen_testing.runs.votes import normalize_name
from gen_testing.utils import class_names

NONE = -1  # the two answers that are no class
UNSURE = -2
# What a votes file may call those two. n, u and ? are the panel's keys.
ANSWER_WORDS = dict.fromkeys(("none", "none of these", "none of the above", "n"), NONE)
ANSWER_WORDS |= dict.fromkeys(("unsure", "not sure", "u", "?"), UNSURE)
REHEARSAL = "simulated"
ORIGINS = ("person", "model", REHEARSAL)
ORDERS = ("random", "rank", "score")
MAX_NAME = 100


def clean_name(name: str) -> str:
    """Normalize and check a name that a user gave. Compare the results case-folded."""
    name = normalize_name(name[: 10 * MAX_NAME])
    if not 0 < len(name) <= MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise InputError(f"A validator needs a name of 1 to {MAX_NAME} printable characters.")
    return name


def format_answer(answer: int, names: Sequence[str], other_label: str | None = None) -> str:
    if other_label:
        return other_label
    if answer >= 0:
        return names[answer]
    short, long = ("none", "none of these") if answer == NONE else ("unsure", "not sure")
    return long if short in map(str.casefold, names) else short


def name_other_label(label: str, taken: Container[str]) -> str:
    """Return a name for a model's label that cannot be read as another answer.

    ImageNet has a cardigan that is a dog, and a crane that is a machine.

    Args:
        taken: The class names, after `class_names.normalize_name`.
    """
    label = label.strip()
    if label.isdecimal():
        return f"label {label}"
    folded = class_names.normalize_name(label)
    return f"{label} (another kind)" if folded in taken or folded in ANSWER_WORDS else label
