"""The source of a run whose images a diffusion model draws."""

from collections import Counter
from functools import cached_property
from typing import Any

from gen_testing.config.files import read_config
from gen_testing.reports.sections.generator import Generator
from gen_testing.runs.report_queries import count_seeds_by_class
from gen_testing.runs.run import Candidate
from gen_testing.sources.recipe import LatentOffset, Mix
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.paths import shorten_path

_PRESET = "cifar10-diffusion"
_UNUSED_OPTIONS = ("centre", "patience", "real", "clean", "apart", "shrink_steps")


class Diffusion(Generator):
    template = "sections/diffusion.html"
    role = "Diffusion model"
    stress_images = 300
    has_centres = False

    @cached_property
    def varies(self) -> bool:
        """Whether it varies the user's photos."""
        return self.run.store.meta("typical")["photos"] is not None

    @property
    def has_fair_preflight(self) -> bool:
        return self.varies

    def describe_options(self, probe: str) -> dict[str, Any]:
        options = super().describe_options(probe)
        return {key: value for key, value in options.items() if key not in _UNUSED_OPTIONS}

    @cached_property
    def _seeds_by_class(self) -> Counter[int]:
        return count_seeds_by_class(self.run.store)

    def count_seeds(self, label: int) -> float:
        return self._seeds_by_class[label]

    def list_comparison_flags(self) -> list[str]:
        settings = self.run.settings
        preset = read_config(_PRESET)
        is_preset = settings.generator.file == preset["generator"]["file"]
        is_preset &= list(settings.names) == preset["data"]["class_names"]
        flags = ["--config", _PRESET if is_preset else "CONFIG"]
        if settings.data.path:
            flags += ["--data", quote_path(shorten_path(settings.data.path))]
        return flags

    def describe_origin(self, candidate: Candidate) -> str:
        origin = super().describe_origin(candidate)
        return f"{candidate.source_file}, {origin}" if candidate.source_file else origin

    def describe_mix(self, mix: Mix) -> str:
        bands = ", ".join(map(str, mix.layers))
        return f"{mix.weight:.0%} of a {self.run.class_names[mix.donor.label]}, in band {bands}"

    def describe_offset(self, offset: LatentOffset) -> str:
        return f"steered by {127.5 * offset.distance:.1f} grey levels a step while denoising"
