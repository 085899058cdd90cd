"""Diversity of the candidates, measured once and then kept beside the run."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels
from gen_testing.reports.diversity_groups import Member
from gen_testing.reports.metric_weights import FALLBACK, HOW_TO_ADD, LPIPS, Metric, find_metric
from gen_testing.utils.atomic import write_atomically
from gen_testing.utils.log import note
from gen_testing.utils.model_files import sha256_of

_UNMEASURED = ("diversity", "diversity_by_class", "diversity_overall", "source_distance")


class Diversity(BaseModel):
    members_sha256: str = ""
    metric: str | None = None
    weights_sha256: str = ""
    groups: dict[str, dict[str, float | dict[str, float] | None]] = {}

    def get_group(self, group: str) -> dict[str, Any]:
        return (
            dict.fromkeys(_UNMEASURED)
            | self.groups.get(group, {})
            | {"diversity_metric": self.metric}
        )

    @property
    def caveat(self) -> str | None:
        if self.metric == FALLBACK:
            return (
                "AlexNet was not available, so distances are between ResNet-18 features and "
                f"cannot be compared with LPIPS figures. {HOW_TO_ADD}"
            )
        if self.metric is None and self.members_sha256:
            return (
                "Diversity is not measured: neither AlexNet nor ResNet-18 could be loaded. "
                f"{HOW_TO_ADD}"
            )
        return None


@dataclass
class DiversityMeter:
    """Measures with LPIPS or, failing that, with ResNet-18. Looks for each at most once.

    No failure of a metric stops the report. Only an `alexnet` argument that does not name
    AlexNet's weights is an error.
    """

    load: Callable[[str], Pixels]
    alexnet: Path | None
    offline: bool
    quiet: bool
    _metrics: dict[str, Metric | None] = field(default_factory=dict)  # None: cannot be used

    def measure(self, members: list[Member], cache: Path) -> Diversity:
        if not members:
            return Diversity()
        digest = hashlib.sha256(json.dumps(members).encode()).hexdigest()
        known = _read_cache(cache, digest)
        if known.metric == LPIPS and self.alexnet is None:
            return known
        # Someone who names AlexNet's file wants LPIPS, and no download.
        for name in (LPIPS,) if self.alexnet else (LPIPS, FALLBACK):
            try:
                found = self._measure_with(name, members, known)
            except InputError:
                raise
            except Exception as error:  # torch, torchvision and lpips fail with many types
                note(f"Diversity cannot be measured with {name}: {one_line(error)}")
                found = self._metrics[name] = None
            if found is not None:
                if found is not known:
                    with suppress(OSError):  # a run in a read-only folder can still be reported
                        write_atomically(cache, found.model_dump_json().encode(), durable=False)
                return found
        return known

    def _measure_with(self, name: str, members: list[Member], known: Diversity) -> Diversity | None:
        if name not in self._metrics:
            self._metrics[name] = find_metric(self.alexnet, offline=self.offline, name=name)
        if (metric := self._metrics[name]) is None:
            return None
        weights_sha256 = sha256_of(metric.weights)
        if weights_sha256 == known.weights_sha256:
            return known
        try:
            import_module("torchvision")
        except (ImportError, RuntimeError) as error:  # as beside a torch of another release
            raise RuntimeError(
                f"torchvision does not load ({one_line(error)}). Install the one for your torch."
            ) from error

        from gen_testing.reports.distances import measure_distances
        from gen_testing.reports.perceptual import WeightsError, load_embedding

        try:
            embed = load_embedding(metric)
        except WeightsError as error:
            problem = f"{metric.weights} does not hold the weights for {name} ({error})."
            if self.alexnet:
                raise InputError(f"{problem} {HOW_TO_ADD}") from error
            raise RuntimeError(f"{problem} Delete it to have it downloaded again.") from error
        return Diversity(
            members_sha256=known.members_sha256,
            metric=name,
            weights_sha256=weights_sha256,
            groups=measure_distances(members, self.load, embed, quiet=self.quiet),
        )


def _read_cache(path: Path, digest: str) -> Diversity:
    with suppress(OSError, ValidationError):
        known = Diversity.model_validate_json(path.read_bytes())
        if known.members_sha256 == digest:
            return known
    return Diversity(members_sha256=digest)
