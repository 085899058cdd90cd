"""The source of a scan: the user's labelled photos, and the commands that go on with them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

from gen_testing.config.schema import ScanOptions
from gen_testing.data.options import ReadOptions
from gen_testing.reports.figures import Figures, Inline
from gen_testing.reports.sections.base import Source
from gen_testing.reports.sections.conditions import ConditionFigures, Conditions
from gen_testing.reports.sections.untouched import Untouched, UntouchedFigures
from gen_testing.reports.wording import format_argument, format_caps, format_path
from gen_testing.runs import photo_queries, sample_queries
from gen_testing.runs.run import Candidate
from gen_testing.sources.condition_choice import keep_applicable, split_entry
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.paths import shorten_path
from gen_testing.utils.user_code import is_object_spec
from gen_testing.weaknesses.attributes import Values


class PhotoFigures(Figures):
    untouched: Annotated[UntouchedFigures, Inline()]
    searched: Annotated[ConditionFigures, Inline()]


class Photos(Source):
    key = "photos"
    template = "sections/photos.html"
    role = "Photos"
    noun = "photos"
    sample_name = "untouched"
    has_large_images = True

    @property
    def has_labels(self) -> bool:
        return not self.run.settings.scan.unlabelled

    @property
    def untouched(self) -> Untouched:
        return self.report.get(Untouched)

    @property
    def conditions(self) -> Conditions:
        return self.report.get(Conditions)

    @property
    def figures(self) -> PhotoFigures | None:
        return PhotoFigures(untouched=self.untouched.measured, searched=self.conditions.measured)

    @property
    def has_more(self) -> bool:
        """Whether some photos are not scanned yet."""
        return self.untouched.measured.readable > self.conditions.measured.scanned

    @cached_property
    def samples(self) -> list[sample_queries.StoredSample]:
        """The untouched photos, and then the changed ones."""
        with self.run.store.transaction():
            untouched = sample_queries.read_untouched_photos(self.run.store)
            changed = sample_queries.read_changed_photos(self.run.store)
        return [sample for sample in (untouched, changed) if sample]

    def measure_attributes(self, finds: Sequence[Candidate]) -> Values:
        """Return those of each find's untouched photo."""
        untouched = self.samples[0].sample
        return untouched.attributes[untouched.numbers.searchsorted([f.number for f in finds])]

    def format_lines(self) -> Iterator[str]:
        """Yield nothing. The sections on untouched photos and conditions replace the funnel."""
        yield from ()

    def format_advice(self) -> Iterator[str]:
        if self.has_more:
            limit = min(2 * self.conditions.measured.scanned, self.untouched.measured.readable)
            yield f"For more photos: {self._format_call(str(self.run.path), limit)}"

    def suggest_search(self) -> str:
        folder = shorten_path(self.run.path)
        if not self.run.is_complete:
            return self._format_call(folder, None)
        if not self.has_more:
            return "gen-testing scan --classifier MODEL --data MORE-PHOTOS"
        return self._format_call(folder, 2 * len(self.run.settings.search.seeds))

    def count_seeds(self, label: int) -> float:
        return self._photos_by_class[label]

    @cached_property
    def _photos_by_class(self) -> Counter[int]:
        return Counter(row.seed.label for row in photo_queries.read_photos(self.run.store))

    def _format_call(self, folder: str, limit: int | None) -> str:
        """Return the command that goes on with the scan. Python objects need a Python call."""
        arguments = self._list_python_arguments()
        if arguments:
            more = f", limit={limit}" if limit else ""
            return f"gen_testing.scan({arguments}, out={folder!r}{more})"
        more = f" --limit {limit}" if limit else ""
        return f"gen-testing scan --out {quote_path(folder)}{more}"

    def _list_python_arguments(self) -> str | None:
        settings = self.run.settings
        return None if settings.data.path and settings.classifier.file else "model, data"

    def list_comparison_flags(self) -> list[str] | None:
        if not self.has_labels:
            return None
        settings = self.run.settings
        flags = ["--data", shorten_path(settings.data.path or "PHOTOS")]
        chosen = dict(map(split_entry, settings.scan.conditions))
        defaults = keep_applicable(ScanOptions().conditions, settings.data.channels)
        caps = {format_path(spec): cap for spec, cap in chosen.items() if not is_object_spec(spec)}
        if caps and chosen != dict(map(split_entry, defaults)):
            flags += ["--conditions", format_caps(caps, ",")]
        return flags + self._list_read_flags()

    def _list_read_flags(self) -> list[str]:
        flags = []
        for key in ReadOptions.model_fields:
            value = getattr(self.run.settings.data, key)
            if value is not None:
                flags += [f"--{key.replace('_', '-')}", format_argument(value)]
        return flags

    def list_changes(self, candidate: Candidate) -> list[str]:
        changes = super().list_changes(candidate)
        mix = candidate.recipe.mix
        if mix:
            changes.append(f"with the light of a {self.run.class_names[mix.donor.label]}")
        return changes
