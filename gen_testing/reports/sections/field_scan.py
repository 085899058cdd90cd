"""The source of a scan with field photos, which may have labelled photos too."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gen_testing.referees.options import DEFAULT_TEXT_MODEL, TEXT
from gen_testing.reports.sections.base import Step
from gen_testing.reports.sections.field import Field
from gen_testing.reports.sections.photos import PhotoFigures, Photos
from gen_testing.reports.sections.remedies import Remedies
from gen_testing.reports.wording import format_path
from gen_testing.runs import field_queries
from gen_testing.runs.run import Candidate
from gen_testing.utils.paths import shorten_path


class FieldScan(Photos):
    template = "sections/field_scan.html"

    @cached_property
    def meta(self) -> dict[str, Any]:
        return self.run.store.meta(field_queries.FIELD)

    @property
    def field(self) -> Field:
        return self.report.get(Field)

    @property
    def has_data(self) -> bool:
        return bool(self.meta["has_data"])

    @property
    def has_labels(self) -> bool:
        return self.has_data and super().has_labels

    @property
    def has_examples(self) -> bool:
        return self.run.has_true_examples

    @property
    def has_field_classes(self) -> bool:
        return bool(self.field.figures.by_class)

    @property
    def figures(self) -> PhotoFigures | None:
        return super().figures if self.has_data else None

    @property
    def is_shown(self) -> bool:
        return True

    @property
    def has_more(self) -> bool:
        return self._has_more_field or (self.conditions.is_shown and super().has_more)

    @property
    def _has_more_field(self) -> bool:
        return self.field.figures.readable > self.field.figures.photos

    def format_heading(self) -> str:
        heading = super().format_heading()
        if not self.run.search_candidates:
            return heading
        field = len(self.run.field_candidates)
        changed = len(self.run.search_candidates)
        return f"{heading}, {field:,} from the field and {changed:,} under conditions"

    def format_advice(self) -> Iterator[str]:
        if self.has_more:
            yield f"For more photos: {self._format_call(str(self.run.path), self._choose_limit())}"

    def suggest_search(self) -> str:
        folder = shorten_path(self.run.path)
        if not self.run.is_complete:
            return self._format_call(folder, None)
        if self.has_more:
            return self._format_call(folder, self._choose_limit())
        return "gen-testing scan --classifier MODEL --data PHOTOS --field MORE-PHOTOS"

    def _choose_limit(self) -> int:
        """Return a --limit that adds field photos if there are more. It applies to both sets."""
        field = self.field.figures
        if self._has_more_field:
            return min(2 * field.photos, field.readable)
        labelled = min(2 * self.conditions.measured.scanned, self.untouched.measured.readable)
        return max(labelled, field.photos)

    def _list_python_arguments(self) -> str | None:
        settings = self.run.settings
        has_paths = settings.field.path and (settings.data.path or not self.has_data)
        if has_paths and settings.classifier.file:
            return None
        return "model, data, field=field" if self.has_data else "model, field=field"

    def describe_comparison(self) -> Step:
        if not self.report.get(Remedies).advises_field:
            return super().describe_comparison()
        text = "Then compare the models on newer field photos, which neither has learnt from"
        return Step(text, [], is_first=self.run.is_complete)

    def list_comparison_flags(self) -> list[str] | None:
        """The field photos rank models only by their labels, or by a trusted referee."""
        field = self.field
        is_learnt = self.report.get(Remedies).advises_field
        if field.figures.basis != "labels" and not field.trust.is_trusted:
            if is_learnt:
                return ["--field", "NEWER-LABELLED-PHOTOS"]
            return super().list_comparison_flags()
        settings = self.run.settings
        flags = ["--data", format_path(settings.data.path or "PHOTOS")] if self.has_labels else []
        photos = "NEWER-PHOTOS" if is_learnt else settings.field.path or "FIELD-PHOTOS"
        flags += ["--field", format_path(photos), *self._list_read_flags()]
        if settings.referee.model != DEFAULT_TEXT_MODEL:
            flags += ["--referee", f"{TEXT}:{shorten_path(settings.referee.model)}"]
        for name, text in settings.referee.descriptions.items():
            flags += ["--describe", f"{name}={text}"]
        return flags

    def describe_unjudged(self, candidate: Candidate) -> tuple[str, str]:
        if self.run.is_of_field(candidate):
            return self.field.describe_unjudged(candidate)
        return super().describe_unjudged(candidate)
