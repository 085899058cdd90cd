"""Diversity of the candidates, measured once and then kept beside the run."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gen_testing.errors import one_line
from gen_testing.models.files import sha256_of
from gen_testing.models.recipe import Pixels
from gen_testing.progress import note
from gen_testing.reports.groups import Member
from gen_testing.reports.weights import FALLBACK, HOW_TO_ADD, LPIPS, Metric, find_metric
from stylegan2_ada.files import write_atomically

_UNMEASURED = ("diversity", "diversity_by_class", "diversity_overall", "source_distance")


class Diversity(BaseModel):
    members_sha256: str = ""
    metric: str | None = None
    weights_sha256: str = ""
    groups: dict[str, dict[str, float | dict[str, float] | None]] = {}

    def of(self, group: str) -> dict[str, Any]:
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
class Meter:
    """Looks for weights at most once and only if it must."""

    load: Callable[[str], Pixels]
    alexnet: Path | None
    offline: bool
    quiet: bool

    @cached_property
    def _metric(self) -> Metric | None:
        metric = find_metric(self.alexnet, offline=self.offline)
        try:
            if metric:
                import_module("torchvision")
        except (ImportError, RuntimeError) as error:  # as beside a torch of another release
            note(f"torchvision does not load ({one_line(error)}). Install the one for your torch.")
            return None
        return metric

    def measure(self, members: list[Member], cache: Path) -> Diversity:
        if not members:
            return Diversity()
        digest = hashlib.sha256(json.dumps(members).encode()).hexdigest()
        known = _cached(cache, digest)
        if (known.metric == LPIPS and self.alexnet is None) or self._metric is None:
            return known
        weights_sha256 = sha256_of(self._metric.weights)
        if weights_sha256 == known.weights_sha256:
            return known

        from gen_testing.reports.distances import measure
        from gen_testing.reports.perceptual import load_embedding

        found = Diversity(
            members_sha256=digest,
            metric=self._metric.name,
            weights_sha256=weights_sha256,
            groups=measure(members, self.load, load_embedding(self._metric), quiet=self.quiet),
        )
        with suppress(OSError):  # a run in a read-only folder can still be reported
            write_atomically(cache, found.model_dump_json().encode(), durable=False)
        return found


def _cached(path: Path, digest: str) -> Diversity:
    with suppress(OSError, ValidationError):
        known = Diversity.model_validate_json(path.read_bytes())
        if known.members_sha256 == digest:
            return known
    return Diversity(members_sha256=digest)
