"""From the labels that files carry to class numbers."""

import re
from collections.abc import Collection, Sequence

from gen_testing.errors import InputError, suggestion
from gen_testing.progress import note
from gen_testing.sheets import folded

MAX_CLASSES = 100_000
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def in_order(labels: Collection[str]) -> tuple[str, ...]:
    """Numbers by their value, and names as torchvision's ImageFolder sorts them."""
    if len(labels) > MAX_CLASSES:
        raise InputError(f"The labels name over {MAX_CLASSES:,} classes. Check the label column.")
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        if spellings.setdefault(folded(label), label) != label and len(label) > 1:  # a is not A
            note(f"Warning: {spellings[folded(label)]!r} and {label!r} count as two classes.")
    return tuple(sorted(sorted(labels), key=int if _are_numbers(labels) else str))


def numbered(labels: Collection[str], names: Sequence[str], place: object) -> dict[str, int]:
    """Each label's class: by its name, however it is punctuated, or else by its number."""
    for key in (str, folded, _plain, lambda text: _plain(re.sub(r"^\d+[-_ ]", "", text))):
        index = {key(name): number for number, name in enumerate(names)}
        if len(index) == len(names) and all(key(label) in index for label in labels):
            return {label: index[key(label)] for label in labels}
    if _are_numbers(labels) and all(0 <= int(label) < len(names) for label in labels):
        return {label: int(label) for label in labels}
    odd = min(labels, key=lambda label: (_plain(label) in map(_plain, names), label))
    raise InputError(
        f"{place} has a class {odd!r}, which is not among the {len(names)} of data.class_names. "
        f"Use the config that belongs to the data, or rename it. {suggestion(odd, names[:30])}"
    )


def _are_numbers(labels: Collection[str]) -> bool:
    return all(map(_NUMBER.fullmatch, labels))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))
