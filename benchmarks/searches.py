"""Searches as the benchmarks run them: through `generate`, and then before the judges."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gen_testing
from benchmarks import judges
from gen_testing.classifiers.classifier import Classifier
from gen_testing.images import Pixels
from gen_testing.reports.counts import count_runs
from gen_testing.runs.database import open_store


class Yield(NamedTuple):
    seeds: int
    renders: int
    seconds: float  # of the search alone, as the run records them
    images: Pixels  # of the candidates
    labels: NDArray[np.int64]
    kept: NDArray[np.bool_]

    @property
    def rate(self) -> float:
        return float(self.kept.sum() / self.seconds)

    def line(self) -> str:
        kept = int(self.kept.sum())
        found = f"{self.seeds:,} seeds, {len(self.kept):,} candidates, {kept:,} kept"
        if not kept:
            return f"{found}, in {self.seconds:.0f} s"
        return (
            f"{found} ({self.kept.mean():.1%}); {self.seeds / kept:.2f} seeds and "
            f"{self.renders / kept:,.0f} renders for each; {self.rate:.2f} a second"
        )


def search(folder: Path, panel: Sequence[Classifier], **flags: Any) -> Yield:
    with open_store(gen_testing.generate(folder, quiet=True, stress=0, **flags)) as store:
        (run,) = count_runs([store])
        images = np.array([store.pixels(c.image_key) for c in run.candidates], dtype=np.uint8)
    labels = np.array([c.label for c in run.candidates], dtype=np.int64)
    kept = judges.kept(panel, images, labels)
    return Yield(run.counts.seeds, run.counts.renders, run.counts.seconds, images, labels, kept)
