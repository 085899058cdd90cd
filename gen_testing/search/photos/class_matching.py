"""Match the photos' classes to the classifier's labels: by name, by WordNet id, or by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.classifiers.adapter import Adapter
from gen_testing.errors import InputError
from gen_testing.utils.class_names import normalize_name

_IMAGENET_LABELS = 1000
_WORDNET_ID = re.compile(r"n\d{8}(?!\d)", re.IGNORECASE)


class Matching(NamedTuple):
    names: tuple[str, ...]
    labels: dict[str, list[int]] | None  # classifier.labels; None if they are the classes in order
    is_unlabelled: bool
    warnings: list[str]


def match_classes(names: Sequence[str] | None, adapter: Adapter, count: int) -> Matching:
    """`names` are the photos' classes, if they have any, and `count` the model's labels."""
    own = adapter.label_names if len(adapter.label_names) == count else ()
    own = () if own and re.fullmatch(r"LABEL_\d+", own[0]) else own
    if names is None:
        return Matching(_name_labels(own, count), None, True, [])
    warnings, has_ids = [], any(map(_WORDNET_ID.match, names))
    if not own and count == _IMAGENET_LABELS and (has_ids or len(names) != count):
        own = adapter.label_names = _read_imagenet()[1]
        warnings.append(
            "The classifier has 1,000 labels and no names for them, so they are taken for "
            "ImageNet's. If they are not, set classifier.labels in a config."
        )
    matched = _match_names(names, own, has_ids)
    if len(matched) == len(names):
        return Matching(tuple(names), matched, False, warnings)
    if count == len(names):
        if own:
            warnings.append(
                "The classifier's label names are not the class names, so they are matched by "
                f"position: {own[0]!r} is {names[0]!r}, and so on. classifier.labels overrules it."
            )
        return Matching(tuple(names), None, False, warnings)

    missing = [name for name in names if name not in matched]
    example = f'[classifier] labels = {{ "{missing[0]}" = [LABEL, ...], ... }}'
    if not own:
        raise InputError(
            f"The classifier scores {count:,} classes, but the photos have {len(names):,}. Say "
            f"which are which in a config, as in {example}, or pass --unlabelled to use the "
            "model's own answers as labels."
        )
    listed = ", ".join(missing[:8]) + ", ..." * (len(missing) > 8)
    cause = f"The classifier has no label for {len(missing):,} of {len(names):,} classes ({listed})"
    advice = f"To map them, list every class's labels, by name or index, in a config: {example}."
    if 2 * len(matched) >= len(names):
        warnings.append(f"{cause}, so their photos are left out. {advice}")
        return Matching(tuple(names), matched, False, warnings)
    warnings.append(f"{cause}, so the photos' own labels are not used. {advice}")
    return Matching(_name_labels(own, count), None, True, warnings)


def _match_names(names: Sequence[str], own: Sequence[str], has_ids: bool) -> dict[str, list[int]]:
    """Return the labels of each class that has any. A whole name goes before a synonym."""
    whole, synonyms = defaultdict(list), defaultdict(list)
    for label, text in enumerate(own):
        whole[normalize_name(text)].append(label)
        for synonym in set(map(normalize_name, text.split(","))):
            synonyms[synonym].append(label)
    ids = _label_wordnet_ids(own) if has_ids else {}
    matched = {}
    for name in names:
        key, wordnet_id = normalize_name(name), _WORDNET_ID.match(name)
        by_id = ids.get(wordnet_id[0].lower()) if wordnet_id else None
        if labels := by_id or whole[key] or synonyms[key]:
            matched[name] = labels
    uses = Counter(label for labels in matched.values() for label in labels)
    return {
        name: labels for name, labels in matched.items() if max(map(uses.__getitem__, labels)) == 1
    }


def _label_wordnet_ids(own: Sequence[str]) -> dict[str, list[int]]:
    """Map WordNet ids to labels, if the model's labels are ImageNet's or start with ids."""
    ids, descriptions = _read_imagenet()
    pairs = zip(own, descriptions, strict=False)
    same = sum(normalize_name(a.split(",")[0]) == normalize_name(b.split(",")[0]) for a, b in pairs)
    if len(own) == _IMAGENET_LABELS and same > 0.9 * len(own):
        return {wordnet_id: [label] for label, wordnet_id in enumerate(ids)}
    return {
        m[0].lower(): [label] for label, text in enumerate(own) if (m := _WORDNET_ID.match(text))
    }


def _read_imagenet() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the WordNet ids and the names of ImageNet's 1,000 labels."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo()
    return tuple(info.label_names()), tuple(info.label_descriptions())


def _name_labels(own: Sequence[str], count: int) -> tuple[str, ...]:
    """Give each label a short name that no other has."""
    short = [text.partition(",")[0].strip()[:150] for text in own] or list(map(str, range(count)))
    uses = Counter(short)
    return tuple(n if n and uses[n] == 1 else f"{n} ({label})" for label, n in enumerate(short))
