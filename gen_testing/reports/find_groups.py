"""A run's candidates in a handful of groups: by class pair, and within one by appearance."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.images import without_grey_axis
from gen_testing.reports.counts import Candidate, RunCounts
from gen_testing.store.reader import Store
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count

SHOWN = 8
_PER_CLASS = 2  # of the groups shown, while other classes have some, so that they are distinct
_MEMBERS_SHOWN = 5
_SIDE = 10  # appearance is the image at this size: its shape and tone, not its texture
_MIN_CLUSTER_SIZE = 5
_MIN_GAIN = 0.3  # the share of the variance that a split must explain

_Floats = NDArray[np.float32]


def list_groups(
    finds: Sequence[Candidate], run: RunCounts, store: Store, outcomes: Mapping[str, str | None]
) -> list[dict[str, Any]]:
    """Return the largest groups, each with its most typical find first."""
    pairs: dict[tuple[int, int], list[Candidate]] = defaultdict(list)
    for find in finds:
        pairs[find.label, find.predicted].append(find)
    groups = []
    for pair in heapq.nlargest(4 * SHOWN, sorted(pairs), key=lambda pair: len(pairs[pair])):
        members = pairs[pair]
        thumbnails = np.stack([_load_thumbnail(store, c.image) for c in members])
        for rows in find_clusters(thumbnails):
            gaps = np.square(thumbnails[rows] - thumbnails[rows].mean(axis=0)).sum(axis=1)
            groups.append([members[row] for row in rows[gaps.argsort(kind="stable")]])
    return [_describe_group(group, len(finds), run, outcomes) for group in _pick_varied(groups)]


def _load_thumbnail(store: Store, image: str) -> _Floats:
    picture = Image.fromarray(without_grey_axis(store.pixels(image)))
    return np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32).ravel()


def find_clusters(points: _Floats, depth: int = 2) -> Iterator[NDArray[np.int64]]:
    """Yield the rows of each cluster. Two-means splits them while it explains enough variance."""
    rows, total = np.arange(len(points)), np.square(points - points.mean(axis=0)).sum()
    if depth and len(points) >= 2 * _MIN_CLUSTER_SIZE and total:
        from sklearn.cluster import KMeans  # slow to import

        split = KMeans(2, n_init=3, random_state=0).fit(points)
        halves = [rows[split.labels_ == side] for side in (0, 1)]
        if min(map(len, halves)) >= _MIN_CLUSTER_SIZE and split.inertia_ <= (1 - _MIN_GAIN) * total:
            for half in sorted(halves, key=min):
                yield from (half[inner] for inner in find_clusters(points[half], depth - 1))
            return
    yield rows


def _pick_varied(groups: list[list[Candidate]]) -> list[list[Candidate]]:
    groups = sorted(groups, key=len, reverse=True)
    labels = [group[0].label for group in groups]
    order = sorted(range(len(groups)), key=lambda n: labels[:n].count(labels[n]) >= _PER_CLASS)
    return [groups[n] for n in sorted(order[:SHOWN])]


def _describe_group(
    group: Sequence[Candidate], finds: int, run: RunCounts, outcomes: Mapping[str, str | None]
) -> dict[str, Any]:
    """A search chose these images, so the rates are finds for each seed, and confirm nothing."""
    names, pair = run.settings.names, (group[0].label, group[0].predicted)
    name = f"{names[pair[0]]} read as {class_name(pair[1], names)}"
    trials = max(sum(arm["seeds"] for arm in run.arms), 1)
    shared = set.intersection(*({name for name, _ in c.recipe.conditions} for c in group))
    return count_group(pair, group, run, outcomes) | {
        "description": f"{name}: {format_count(len(group), 'find')}.",
        "name": name,
        "confirmed": False,
        "conditions": sorted(shared),
        "rate": min(len(group) * len(run.settings.labels) / trials, 1),
        "base_rate": min(finds / trials / (len(names) - 1), 1),
        "finds": [c.id for c in group],
    }


def count_group(
    pair: tuple[int, int],
    group: Sequence[Candidate],
    run: RunCounts,
    outcomes: Mapping[str, str | None],
) -> dict[str, Any]:
    return {
        "class": pair[0],
        "predicted": pair[1],
        "images": len(group),
        "valid": sum(outcomes.get(c.id) == "valid" for c in group) if outcomes else None,
        "estimated_valid": sum(map(run.is_estimated_valid, group)) if run.has_referee else None,
        "typical": [c.id for c in group[:_MEMBERS_SHOWN]],
    }
