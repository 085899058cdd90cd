"""Divide classes into the fixed groups from which the validators' short lists are made.

The searched classes are cut into groups of three neighbours, with up to two groups of two. A list
is the same whichever member of its group is intended, so earlier lists do not tell which one is.
Knowing which classes are common still helps a guesser, as it does on a full list.
"""

import math
from collections.abc import Collection, Sequence

MAX_FULL_LIST = 30  # with more classes, each image gets a short list
GROUP_SIZE = 3

Groups = dict[int, tuple[int, ...]]  # the group of each label, which includes the label


def group_neighbours(labels: Sequence[int]) -> Groups:
    """Cut `labels` into runs of three. Up to two runs of two take up the remainder."""
    groups: Groups = {}
    count = math.ceil(len(labels) / GROUP_SIZE)
    for number in range(count):
        start = number * len(labels) // count
        end = (number + 1) * len(labels) // count
        group = tuple(labels[start:end])
        groups |= dict.fromkeys(group, group)
    return groups


def group_classes(count: int, searched: Collection[int]) -> Groups:
    """Group the searched classes apart from the others, which no image is meant to show.

    Neighbours in ImageNet's order, or in sorted names, are often related. What a search finds has
    no say in the groups, so they stay the same while it goes on.
    """
    if len(searched) < 2:
        return group_neighbours(range(count))
    others = [label for label in range(count) if label not in searched]
    return group_neighbours(sorted(searched)) | group_neighbours(others)
