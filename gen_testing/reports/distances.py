"""Measure diversity with the best metric at hand, and keep the figures beside the run."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gen_testing.errors import InputError, one_line
from gen_testing.reports.figures import Figures
from gen_testing.reports.metric_weights import FALLBACK, HOW_TO_ADD, LPIPS, Metric, find_metric
from gen_testing.stats.mean_distances import Embed, Load, MeanDistances, Member, measure_sets
from gen_testing.utils.log import note
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.progress import progress
from stylegan2_ada.atomic import write_atomically


class Diversity(Figures, MeanDistances):
    diversity_metric: str | None = None


class Measured(BaseModel):
    """The diversity of every set, as it is stored beside a run."""

    members_sha256: str = ""
    metric: str | None = None
    weights_sha256: str = ""
    groups: dict[str, MeanDistances] = {}

    def get(self, group: str) -> Diversity:
        return Diversity(**dict(self.groups.get(group, {})), diversity_metric=self.metric)


@dataclass
class DiversityMeter:
    """Measures with LPIPS or, failing that, with ResNet-18. Looks for each at most once.

    No failure of a metric stops the report. Only an `alexnet` argument that does not name
    AlexNet's weights is an error.
    """

    alexnet: Path | None
    offline: bool
    quiet: bool
    _metrics: dict[str, Metric | None] = field(default_factory=dict)  # None: cannot be used

    def measure(self, members: list[Member], load: Load, cache: Path) -> Measured:
        if not members:
            return Measured()
        known = _read_cache(cache, hashlib.sha256(json.dumps(members).encode()).hexdigest())
        if known.metric == LPIPS and self.alexnet is None:
            return known
        # Someone who names AlexNet's file wants LPIPS, and no download.
        for name in (LPIPS,) if self.alexnet else (LPIPS, FALLBACK):
            try:
                measured = self._measure_with(name, members, load, known)
            except InputError:
                raise
            except Exception as error:  # torch, torchvision and lpips fail with many types
                note(f"Diversity cannot be measured with {name}: {one_line(error)}")
                self._metrics[name] = None
                continue
            if measured is None:
                continue
            if measured is not known:
                with suppress(OSError):  # a run in a read-only folder can still be reported
                    write_atomically(cache, measured.model_dump_json().encode(), durable=False)
            return measured
        return known

    def _measure_with(
        self, name: str, members: list[Member], load: Load, known: Measured
    ) -> Measured | None:
        if name not in self._metrics:
            self._metrics[name] = find_metric(self.alexnet, offline=self.offline, name=name)
        metric = self._metrics[name]
        if metric is None:
            return None
        weights_sha256 = sha256_of(metric.weights)
        if weights_sha256 == known.weights_sha256:
            return known
        embed = self._load_embedding(metric)
        images = len({(member.domain, member.label, member.image) for member in members})
        with progress("images", images, show=not self.quiet) as show:
            groups = measure_sets(members, load, embed, lambda n: show(n, "measuring diversity"))
        return Measured(
            members_sha256=known.members_sha256,
            metric=name,
            weights_sha256=weights_sha256,
            groups=groups,
        )

    def _load_embedding(self, metric: Metric) -> Embed:
        from gen_testing.reports.perceptual import WeightsError, load_embedding  # imports torch

        try:
            return load_embedding(metric)
        except WeightsError as error:
            problem = f"{metric.weights} does not hold the weights for {metric.name} ({error})."
            if self.alexnet:
                raise InputError(f"{problem} {HOW_TO_ADD}") from error
            raise RuntimeError(f"{problem} Delete it to have it downloaded again.") from error


def _read_cache(path: Path, digest: str) -> Measured:
    with suppress(OSError, ValidationError):
        known = Measured.model_validate_json(path.read_bytes())
        if known.members_sha256 == digest:
            return known
    return Measured(members_sha256=digest)
