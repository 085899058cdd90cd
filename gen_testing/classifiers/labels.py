"""Which of the generator's classes each of the model's labels stands for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gen_testing.errors import InputError
from gen_testing.utils.class_names import UNMAPPED, class_index, normalize_name
from gen_testing.utils.ranges import Ranges

_Stated = Sequence[int | str] | Mapping[str, Sequence[int | str]] | None


class LabelCountError(InputError):
    """The model works, but needs a mapping."""

    count: int


def class_of_each(
    stated: _Stated, count: int, names: Sequence[str], own: Sequence[str], model: str
) -> tuple[int, ...] | None:
    """The class of each of `count` labels, or None where they are the classes themselves.

    `own` holds the model's names for its labels. They are used if they name every class.
    """
    if stated is None and len(own) == count:
        stated = _match_names(names, own)
    if stated is None:
        if count != len(names):
            error = LabelCountError(
                f"The classifier {model} scores {count} classes, but the images have "
                f"{len(names)}. Say which are which in a config, as in [classifier] labels = "
                f'{{ "{names[0]}" = [0, 1] }}. If it gives features, name one that gives classes.'
            )
            error.count = count
            raise error
        return None
    if isinstance(stated, Mapping):
        found = [UNMAPPED] * count
        for name, items in stated.items():
            index = class_index(name, names)
            for label in (label for item in items for label in _labels(item, count, own)):
                if found[label] not in (UNMAPPED, index):
                    raise InputError(
                        f"classifier.labels gives label {label} to both {names[found[label]]!r} "
                        f"and {name!r}. Keep one."
                    )
                found[label] = index
    elif len(stated) == count:
        found = [class_index(item, names) for item in stated]
    else:
        raise InputError(
            f"classifier.labels lists {len(stated)} classes, but {model} has {count} labels. "
            "List one for each, with -1 for a label that is none of the classes."
        )
    if max(found) == UNMAPPED:
        raise InputError("classifier.labels maps no label to a class. Name at least one.")
    return None if found == list(range(len(names))) else tuple(found)


def _match_names(names: Sequence[str], own: Sequence[str]) -> dict[str, list[int]] | None:
    """The labels of each class, if the model has a label of every class's name.

    An ImageNet label lists synonyms, as in "tench, Tinca tinca". Those count if the model has more
    labels than there are classes, no label has the whole name, and no label gets two classes.
    """
    by_name: dict[str, list[int]] = defaultdict(list)
    by_synonym: dict[str, list[int]] = defaultdict(list)
    for label, text in enumerate(own):
        by_name[normalize_name(text)].append(label)
        for synonym in set(map(normalize_name, text.split(","))) if len(own) > len(names) else ():
            by_synonym[synonym].append(label)
    found = {
        name: by_name[normalize_name(name)] or by_synonym[normalize_name(name)] for name in names
    }
    labels = [label for each in found.values() for label in each]
    return found if all(found.values()) and len(set(labels)) == len(labels) else None


def pool_labels(
    probabilities: NDArray[np.float64], mapping: Sequence[int], classes: int
) -> NDArray[np.float64]:
    """A class counts as its likeliest label, so the prediction is the model's own top label.

    Unmapped labels share one further column, which the index −1 reaches.
    """
    columns = np.zeros((classes + (UNMAPPED in mapping), len(probabilities)))
    np.maximum.at(columns, np.asarray(mapping), probabilities.T)
    return (columns / columns.sum(axis=0)).T  # type: ignore[no-any-return]


def _labels(item: int | str, count: int, own: Sequence[str]) -> list[int]:
    """A number, ranges of numbers, or a name that the model has for a label."""
    try:
        numbers = Ranges.parse(item)
    except ValueError:
        if named := [
            n
            for n, o in enumerate(own)
            if normalize_name(str(item)) in map(normalize_name, [o, *o.split(",")])
        ]:
            return named
    else:
        if numbers.last < count:
            return list(numbers)
    raise InputError(
        f"classifier.labels names {item!r}, which is no label of the model. Choose within "
        f"0-{count - 1}" + (f", or a name such as {own[0]!r}." if own else ".")
    )
