"""Match the images' classes to the model's labels: by name, by WordNet id, or by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.labels import LabelCountError, class_of_each
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import short_name
from gen_testing.errors import InputError
from gen_testing.utils.class_names import UNMAPPED, normalize_name
from gen_testing.utils.formatting import list_some
from gen_testing.utils.wordnet import IMAGENET_LABELS, WORDNET_ID, read_imagenet

ClassOfEach = tuple[int, ...]  # for each of the model's labels


class Matching(NamedTuple):
    """The orders that the labels may have, by their descriptions, the likeliest first."""

    orders: dict[str, ClassOfEach]
    label_names: tuple[str, ...]
    is_stated: bool  # by the user or by the labels' names, and not by position


class TooFewLabelsError(LabelCountError):
    """The model's labels have names, and most of the classes are not among them."""


def find_label_names(adapter: Adapter, stated: ClassifierOptions, count: int) -> tuple[str, ...]:
    if stated.label_names and len(stated.label_names) != count:
        raise InputError(
            f"--labels names {len(stated.label_names):,} labels, but {adapter.name} has {count:,}. "
            "Give a name for each, in the model's order."
        )
    names = stated.label_names or adapter.label_names
    return names if len(names) == count else ()


def match_labels(
    adapter: Adapter, stated: ClassifierOptions, classes: Sequence[str], count: int
) -> Matching:
    own = find_label_names(adapter, stated, count)
    named = own or _guess_imagenet_names(classes, count)
    matched = _match_names(classes, named)
    if stated.labels:
        mapping = class_of_each(stated.labels, count, classes, named, adapter.name)
        mapping = mapping or tuple(range(count))
        fits_names = mapping == _invert(matched, count)  # which bears a guess of them out
        return Matching({"as stated": mapping}, named if fits_names else own, True)
    if len(matched) == len(classes):
        return Matching({"by name": _invert(matched, count)}, named, bool(own))
    if count == len(classes) and not stated.label_names:
        return Matching(_list_positions(classes, matched if own else {}), own, False)
    orders = {} if matched else _list_numbers(classes, count)
    if not named and len(classes) < count <= 2 * len(classes):
        spare = (UNMAPPED,) * (count - len(classes))
        orders["by position, with spare labels last"] = (*range(len(classes)), *spare)
        orders["by position, with spare labels first"] = (*spare, *range(len(classes)))
    if orders:
        return Matching(orders, named, False)
    if not named:
        raise LabelCountError.between(adapter.name, count, classes)
    if 2 * len(matched) >= len(classes):
        return Matching({"by name": _invert(matched, count)}, named, bool(own))
    missing = [name for number, name in enumerate(classes) if number not in matched]
    raise TooFewLabelsError(
        f"The classifier {short_name(adapter.name)} has no label for {len(missing):,} of "
        f"{len(classes):,} classes ({list_some(missing)}).",
        "To map them, list every class's labels, by name or index, in a config: [classifier] "
        f'labels = {{ "{missing[0]}" = [LABEL, ...], ... }}.',
    )


def _invert(labels_by_class: Mapping[int, Sequence[int]], count: int) -> ClassOfEach:
    mapping = [UNMAPPED] * count
    for number, labels in labels_by_class.items():
        for label in labels:
            mapping[label] = number
    return tuple(mapping)


def _list_positions(
    classes: Sequence[str], matched: Mapping[int, Sequence[int]]
) -> dict[str, ClassOfEach]:
    """List the orders in which loaders sort classes. Labels that match by name keep their class."""
    numbers = range(len(classes))
    sortings = {
        "by position": list(numbers),
        "sorted as text, as ImageFolder does": sorted(numbers, key=lambda n: classes[n]),
        "sorted without regard to case": sorted(numbers, key=lambda n: classes[n].casefold()),
        "sorted by the numbers in their names": sorted(numbers, key=lambda n: _split(classes[n])),
    }
    by_name = _invert({number: labels[:1] for number, labels in matched.items()}, len(classes))
    orders: dict[str, ClassOfEach] = {}
    for description, order in sortings.items():
        others = (number for number in order if number not in matched)
        mapping = tuple(next(others) if number == UNMAPPED else number for number in by_name)
        if mapping not in orders.values():
            orders[description] = mapping
    return orders


def _split(name: str) -> list[str | int]:
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _list_numbers(classes: Sequence[str], count: int) -> dict[str, ClassOfEach]:
    """List the orders in which each class's name is the number of its label."""
    if not all(re.fullmatch(r"[0-9]{1,9}", name) for name in classes):
        return {}
    shifts = {"by number": 0, "by number, behind a background": 1, "by number, from 1": -1}
    orders = {}
    for description, shift in shifts.items():
        labels = {number: [int(name) + shift] for number, name in enumerate(classes)}
        if all(0 <= label < count for (label,) in labels.values()):
            orders[description] = _invert(labels, count)
    return orders


def _guess_imagenet_names(classes: Sequence[str], count: int) -> tuple[str, ...]:
    """Take 1,000 unnamed labels for ImageNet's, and 1,001 for those behind a background."""
    if count not in (IMAGENET_LABELS, IMAGENET_LABELS + 1):
        return ()
    if len(classes) == count and not any(map(WORDNET_ID.match, classes)):
        return ()
    background = ("background",) * (count - IMAGENET_LABELS)
    return background + read_imagenet()[1]


def _match_names(classes: Sequence[str], own: Sequence[str]) -> dict[int, list[int]]:
    """Return the labels of each class that has any. A whole name goes before a synonym."""
    exact = defaultdict(list)
    whole = defaultdict(list)
    synonyms = defaultdict(list)
    for label, text in enumerate(own):
        exact[text].append(label)
        whole[normalize_name(text)].append(label)
        for synonym in set(map(normalize_name, text.split(","))):
            synonyms[synonym].append(label)
    by_id = _label_wordnet_ids(own) if any(map(WORDNET_ID.match, classes)) else {}
    matched = {}
    for number, name in enumerate(classes):
        key = normalize_name(name)
        unnumbered = re.sub(r"^\d+[ .]+", "", key)
        labels = (
            exact[name] or by_id.get(key[:9]) or whole[key] or synonyms[key] or whole[unnumbered]
        )
        if labels:
            matched[number] = labels
    uses = Counter(label for labels in matched.values() for label in labels)
    return {n: labels for n, labels in matched.items() if all(uses[each] == 1 for each in labels)}


def _label_wordnet_ids(own: Sequence[str]) -> dict[str, list[int]]:
    """Map WordNet ids to labels, if the model's labels are ImageNet's or start with ids."""
    ids, descriptions = read_imagenet()
    start = len(own) - IMAGENET_LABELS
    if start in (0, 1):
        pairs = zip(own[start:], descriptions, strict=True)
        same = sum(_first_name(ours) == _first_name(theirs) for ours, theirs in pairs)
        if same > 0.9 * IMAGENET_LABELS:
            return {wordnet_id: [label] for label, wordnet_id in enumerate(ids, start)}
    return {text[:9].lower(): [n] for n, text in enumerate(own) if WORDNET_ID.match(text)}


def _first_name(text: str) -> str:
    return normalize_name(text.partition(",")[0])
