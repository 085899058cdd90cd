"""The names of classes and of a model's labels.

A class has the name that the user's data gives it, such as the folder `n01698640`. That one is
stored and matched. Whatever people read shows its readable name, "American alligator".
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

from gen_testing.errors import InputError, suggest
from gen_testing.utils import wordnet

UNMAPPED = -1

_NUMBERED = re.compile(r"(.+) \(([0-9]{1,4})\)")  # as `shorten_labels` tells two labels apart


def class_name(index: int, names: Sequence[str], model_label: str | None = None) -> str:
    """Name an answer. Outside the classes it is the model's own label, if that is known."""
    if index != UNMAPPED:
        return names[index]
    return model_label or "none of the classes"


def normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def class_index(item: int | str, names: Sequence[str], key: str = "classifier.labels") -> int:
    """Return the class that has this name, readable name or index."""
    if isinstance(item, str):
        for spellings in (names, make_readable(tuple(names))):
            for form in (str, normalize_name):
                matches = [n for n, name in enumerate(spellings) if form(name) == form(item)]
                if matches:
                    return matches[0]
        if item == "":
            return UNMAPPED
        if item.isdecimal():
            item = int(item)
    if isinstance(item, int) and UNMAPPED <= item < len(names):
        return item
    indices = f"Indices run from 0 to {len(names) - 1}."
    advice = indices if isinstance(item, int) else suggest(item, names[:30])
    raise InputError(f"{key} names {item!r}, which is not a class. {advice}")


def shorten_labels(label_names: Sequence[str], count: int) -> tuple[str, ...]:
    """Give each of a model's labels a short name that no other has. It may be stored."""
    short = [_first_synonym(text)[:150] for text in label_names]
    short = short or list(map(str, range(count)))
    uses = Counter(short)
    return tuple(n if n and uses[n] == 1 else f"{n} ({label})" for label, n in enumerate(short))


def name_labels(label_names: Sequence[str], count: int) -> tuple[str, ...]:
    """Return the readable name of each of a model's labels. One without a name gets its number."""
    known = label_names if len(label_names) == count else [""] * count
    named = [
        f"label {label}" if text.strip() in ("", str(label)) else text
        for label, text in enumerate(known)
    ]
    start = count - wordnet.IMAGENET_LABELS
    if start in (0, 1):  # ImageNet's labels may stand behind a background
        imagenet = zip(*wordnet.read_imagenet(), strict=True)
        for label, (wordnet_id, synonyms) in enumerate(imagenet, start):
            if _first_synonym(named[label]) == _first_synonym(synonyms):
                named[label] = wordnet_id
    return make_readable(shorten_labels(named, count))


@lru_cache(maxsize=16)
def make_readable(names: tuple[str, ...]) -> tuple[str, ...]:
    """Replace WordNet's ids and lists of synonyms by one name each. They stay distinct."""
    ids = [_find_wordnet_id(name, len(names)) for name in names]
    if not any(ids):
        return names
    short = [
        _first_synonym(wordnet.read_synonyms()[own]) if own else name
        for name, own in zip(names, ids, strict=True)
    ]
    ambiguous = _list_repeated(short) | _list_ambiguous_in_imagenet()
    readable = [
        f"{name} ({wordnet.describe_sense(own)})"
        if own and normalize_name(name) in ambiguous
        else name
        for name, own in zip(short, ids, strict=True)
    ]
    repeated = _list_repeated(readable)
    return tuple(
        f"{own} ({name})" if own != name and normalize_name(own) in repeated else own
        for own, name in zip(readable, names, strict=True)
    )


def _find_wordnet_id(name: str, count: int) -> str | None:
    if wordnet.WORDNET_ID.match(name):
        wordnet_id = name[:9].lower()
        return wordnet_id if wordnet_id in wordnet.read_synonyms() else None
    if ", " in name or (count == wordnet.IMAGENET_LABELS and _NUMBERED.fullmatch(name)):
        return _index_imagenet().get(name)
    return None


@cache
def _index_imagenet() -> dict[str, str]:
    """Return ImageNet's ids by their lists of synonyms, and by names such as "crane (517)"."""
    index = {}
    for label, (wordnet_id, synonyms) in enumerate(zip(*wordnet.read_imagenet(), strict=True)):
        index[synonyms] = wordnet_id
        index[f"{_first_synonym(synonyms)} ({label})"] = wordnet_id
    return index


@cache
def _list_ambiguous_in_imagenet() -> set[str]:
    """Such a class always has its sense beside it, since the model can answer the other one."""
    return _list_repeated([_first_synonym(text) for text in wordnet.read_imagenet()[1]])


def _list_repeated(names: Sequence[str]) -> set[str]:
    uses = Counter(map(normalize_name, names))
    return {name for name, count in uses.items() if count > 1}


def _first_synonym(text: str) -> str:
    return text.partition(",")[0].strip()
