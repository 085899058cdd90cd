"""Mean distances within many sets of images, embedding each image once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gen_testing.images import Pixels
from gen_testing.reports.diversity_groups import Member
from gen_testing.reports.perceptual import Embed
from gen_testing.utils.progress import progress

_BATCH_PIXELS = 64 * 64 * 64


@dataclass
class _Moments:
    """All that the distances between a set's embeddings depend on."""

    count: int = 0
    total: Tensor = field(default_factory=lambda: torch.zeros(1, dtype=torch.float64))
    squares: float = 0.0

    def add(self, other: "_Moments") -> None:
        self.count += other.count
        self.total = self.total + other.total
        self.squares += other.squares


@dataclass
class _Pairs:
    count: int = 0
    total: float = 0.0

    def add(self, of: _Moments) -> None:
        """Σ‖a − b‖² over all pairs is n·Σ‖a‖² − ‖Σa‖², so linear time is enough."""
        if of.count > 1:
            self.count += of.count * (of.count - 1) // 2
            self.total += max(of.count * of.squares - float(of.total @ of.total), 0.0)

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass
class _Distances:
    within: _Pairs = field(default_factory=_Pairs)
    overall: _Pairs = field(default_factory=_Pairs)
    by_class: dict[int, _Pairs] = field(default_factory=lambda: defaultdict(_Pairs))
    from_source: dict[tuple[str, str], float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "diversity": self.within.mean,
            "diversity_by_class": {str(c): p.mean for c, p in self.by_class.items() if p.count},
            "diversity_overall": self.overall.mean,
            "source_distance": fmean(self.from_source.values()) if self.from_source else None,
        }


def measure_distances(
    members: Iterable[Member], load: Callable[[str], Pixels], embed: Embed, *, quiet: bool
) -> dict[str, dict[str, Any]]:
    """For each set: the mean distance within classes, over all classes, and from the sources.

    Identical images count once in a set. No embedding outlives its batch.
    """
    ordered = sorted(members, key=lambda m: m[:3])
    sets: dict[str, _Distances] = defaultdict(_Distances)
    done = 0
    with progress("images", len({m[:3] for m in ordered}), show=not quiet) as show:
        for _, in_domain in groupby(ordered, key=lambda m: m.domain):
            all_classes: dict[str, _Moments] = defaultdict(_Moments)
            for label, in_class in groupby(in_domain, key=lambda m: m.label):
                this_class: dict[str, _Moments] = defaultdict(_Moments)
                images = [list(same) for _, same in groupby(in_class, key=lambda m: m.image)]
                step = max(_BATCH_PIXELS // max(len(load(images[0][0].image)), 64) ** 2, 1)
                for start in range(0, len(images), step):
                    batch = images[start : start + step]
                    _add_batch([m for same in batch for m in same], load, embed, this_class, sets)
                    done += len(batch)
                    show(done, "measuring diversity")
                for group, moments in this_class.items():
                    sets[group].within.add(moments)
                    sets[group].by_class[label].add(moments)
                    all_classes[group].add(moments)
            for group, moments in all_classes.items():
                sets[group].overall.add(moments)
    return {group: distances.to_dict() for group, distances in sets.items()}


def _add_batch(
    batch: list[Member],
    load: Callable[[str], Pixels],
    embed: Embed,
    moments: dict[str, _Moments],
    sets: dict[str, _Distances],
) -> None:
    pairs = {(m.image, m.source) for m in batch if m.source}
    keys = sorted({m.image for m in batch} | {source for _, source in pairs})
    embedded = dict(zip(keys, embed(np.stack([load(key) for key in keys])), strict=True))
    gaps = {(a, b): float(torch.dist(embedded[a], embedded[b])) ** 2 for a, b in pairs}

    images: dict[str, set[str]] = defaultdict(set)
    for m in batch:
        images[m.group].add(m.image)
        if m.source:
            sets[m.group].from_source[m.image, m.source] = gaps[m.image, m.source]
    for group, in_group in images.items():
        rows = torch.stack([embedded[image] for image in sorted(in_group)])
        moments[group].add(_Moments(len(rows), rows.sum(dim=0), float(rows.square().sum())))
