"""The source of a run whose images a StyleGAN generator draws."""

from collections.abc import Iterator

from gen_testing.reports.sections.base import Source
from gen_testing.runs.run import Candidate
from gen_testing.sources.recipe import LatentOffset, Mix
from gen_testing.utils.formatting import format_count
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.ranges import MAX_INTEGER, Ranges


class Generator(Source):
    template = "sections/generator.html"
    role = "Generator"
    has_psi = True

    def format_heading(self) -> str:
        noun = "further seed" if self.run.counts.repeated_seeds else "seed"
        seeds = max(arm.counts.seeds for arm in self.run.counted_arms)
        heading = f"{super().format_heading()} from {format_count(seeds, noun)}"
        cutoff = self.run.settings.search.cutoff
        return f"{heading}, cutoff {cutoff}" if cutoff else heading

    def format_advice(self) -> Iterator[str]:
        if self.run.counts.accepted and not self.run.candidates:
            yield f"To search more seeds: {self.suggest_search()}"

    def suggest_search(self) -> str:
        command = super().suggest_search()
        if not self.run.is_complete:
            return command
        seeds = self.run.settings.search.seeds
        last = min(seeds.last + len(seeds), MAX_INTEGER)
        first = min(seeds.last + 1, last)
        return f"{command} --seeds {Ranges.parse(range(first, last + 1))}"

    def list_comparison_flags(self) -> list[str] | None:
        if not self.run.has_referee:
            return None
        file = self.run.settings.generator.file or ""
        if file.startswith(BUNDLED):
            return ["--config", file.removeprefix(BUNDLED).partition("-generator")[0]]
        return ["--config", "CONFIG"]

    def describe_origin(self, candidate: Candidate) -> str:
        return f"seed {candidate.number} at ψ = {candidate.psi:.3g}"

    def list_changes(self, candidate: Candidate) -> list[str]:
        changes = super().list_changes(candidate)
        recipe = candidate.recipe
        if recipe.mix:
            changes.append(self.describe_mix(recipe.mix))
        if recipe.offset:
            changes.append(self.describe_offset(recipe.offset))
        if not changes and candidate.source_key:
            changes.append(f"ψ set to {recipe.psi:.3g}")
        return changes

    def describe_mix(self, mix: Mix) -> str:
        layers = ", ".join(map(str, mix.layers))
        donor = self.run.class_names[mix.donor.label]
        return f"{mix.weight:.0%} of the style of a {donor}, in layer {layers}"

    def describe_offset(self, offset: LatentOffset) -> str:
        return f"moved by {offset.distance:.2f} in the latent space"
