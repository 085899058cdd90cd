"""Turn the labels that files carry into class numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from gen_testing.errors import InputError, suggest
from gen_testing.utils.csv_tables import normalize_cell
from gen_testing.utils.log import warn

MAX_CLASSES = 100_000
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def sort_class_names(labels: Collection[str]) -> tuple[str, ...]:
    """Sort numbers by their value, and names as torchvision's ImageFolder sorts them.

    macOS stores "é" as two characters. Such names are sorted as stored, and then composed.
    """
    if len(labels) > MAX_CLASSES:
        raise InputError(f"The labels name over {MAX_CLASSES:,} classes. Check the label column.")
    ordered = sorted(sorted(labels), key=int if are_numbers(labels) else str)
    names = tuple(dict.fromkeys(map(_compose, ordered)))
    spellings: dict[str, str] = {}
    for name in names:
        if spellings.setdefault(normalize_cell(name), name) != name and len(name) > 1:  # a is not A
            warn(f"{spellings[normalize_cell(name)]!r} and {name!r} count as two classes.")
    return names


def match_names(labels: Collection[str], names: Sequence[str]) -> dict[str, int] | None:
    """Return each label's index in `names`, ignoring case and punctuation, or None."""
    distinct = len(set(map(normalize_cell, labels)))
    for key in (str, _compose, normalize_cell, _plain, _without_number):
        index = {key(name): number for number, name in enumerate(names)}
        keys = set(map(key, labels))
        # Without its punctuation "C++" must not become the class "C".
        if len(index) == len(names) and keys <= index.keys() and len(keys) >= distinct:
            return {label: index[key(label)] for label in labels}
    return None


def match_some_names(labels: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """Return the index in `names` of those labels that name a class."""
    for key in (_without_number, _plain, normalize_cell, str):
        keys = set(map(key, names))
        known = [label for label in labels if key(label) in keys]
        index = match_names(known, names)
        if index:
            return index
    return {}


def match_labels(labels: Collection[str], names: Sequence[str], place: object) -> dict[str, int]:
    """Return each label's class: by its name, however it is punctuated, or else by its number."""
    by_name = match_names(labels, names)
    if by_name is not None:
        return by_name
    if are_numbers(labels) and all(0 <= int(label) < len(names) for label in labels):
        return {label: int(label) for label in labels}
    plain = set(map(_plain, names))
    odd = min(labels, key=lambda label: (_plain(label) in plain, label in names, label))
    raise InputError(
        f"{place} has a class {odd!r}, which is not among the {len(names)} of data.class_names. "
        f"Use the config that belongs to the data, or rename it. {suggest(odd, names[:30])}"
    )


def choose_per_class(labels: Iterable[int | None], count: int) -> list[int]:
    """Return the first `count` rows of each class."""
    seen = Counter[int | None]()
    rows = []
    for row, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= count:
            rows.append(row)
    return rows


def _compose(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def are_numbers(labels: Collection[str]) -> bool:
    return all(map(_NUMBER.fullmatch, labels))


def _without_number(name: str) -> str:
    return _plain(re.sub(r"^\d+[-_ ]", "", name))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_cell(name))
