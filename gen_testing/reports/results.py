"""What `report`, `study` and `scan` return."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gen_testing.reports.model import Summary
from gen_testing.reports.sections.content import Content
from gen_testing.reports.sections.field import Field
from gen_testing.reports.terminal import format_in_full
from gen_testing.runs.database import open_store
from gen_testing.utils.result import Picture, Result

_PICTURES = 12

if TYPE_CHECKING:
    from gen_testing.reports.counts import Counts
    from gen_testing.reports.distances import Diversity
    from gen_testing.reports.totals.estimates import Estimates
    from gen_testing.reports.totals.validation import Agreement, Judged

    class _Totals(Result, Counts, Judged, Agreement, Estimates, Diversity):  # type: ignore[misc]
        """Gives a type checker the types of the totals. Any other key is plain JSON."""

        _field_lines: list[str]
        _captions: dict[Path, dict[str, str]]

        def __getattr__(self, name: str) -> Any: ...

else:
    _Totals = Result


class Report(_Totals):
    """The report's JSON, as docs/formats.md describes it, and the path of its `page`."""

    @classmethod
    def of(cls, summary: Summary, page: Path, lines: Iterable[str]) -> Self:
        """Make the result that prints as `lines`. It stays usable after the stores are closed."""
        result = cls(**summary.figures.model_dump(), page=str(page))  # type: ignore[call-arg]
        result.with_lines(lines)
        result._captions = {}  # by run, and then by image
        for report in summary.reports:
            run = report.run
            count = math.ceil(_PICTURES / run.runs_in_report)
            finds = report.list_first_finds(run.field_candidates or run.candidates, count)
            result._captions[run.path.absolute()] = {
                find.image_key: f"{run.class_names[find.label]} read as {find.predicted_name}"
                for find in finds
            }
        return result

    def _list_pictures(self) -> Iterator[Picture]:
        for folder, captions in self._captions.items():
            with open_store(folder) as store:
                pictures = [Picture(store.pixels(key), text) for key, text in captions.items()]
            yield from pictures


class Scanned(Report):
    """The report of a scan. As a path, it stands for the run folder."""

    @classmethod
    def of(cls, summary: Summary, page: Path, lines: Iterable[str]) -> Self:
        result = super().of(summary, page, lines)
        sections = [s for s in summary.reports[0].sections if isinstance(s, Field | Content)]
        result._field_lines = list(format_in_full(sections))
        return result

    @property
    def accuracy(self) -> float | None:
        """The share of the untouched photos of `data` that are read right. None without labels."""
        accuracy: float | None = self._get("photos", "accuracy")
        return accuracy

    @property
    def accuracy_interval(self) -> list[float] | None:
        """The two bounds of its 95% interval."""
        interval: list[float] | None = self._get("photos", "accuracy_interval")
        return interval

    @property
    def field_accuracy(self) -> float | None:
        """The share of the field photos that are read right. None where it cannot be told."""
        accuracy: float | None = self._get("field", "accuracy")
        return accuracy

    @property
    def field_accuracy_interval(self) -> list[float] | None:
        """The two bounds of its 95% interval, which allows for the referee's errors."""
        interval: list[float] | None = self._get("field", "accuracy_interval")
        return interval

    @property
    def field(self) -> Result | None:
        """`runs[0]["field"]`, with keys such as `basis`, `reason` and `shifts` as attributes."""
        figures = self.runs[0]["field"]
        return None if figures is None else Result(figures).with_lines(self._field_lines)

    def _get(self, section: str, key: str) -> Any:
        figures = self.runs[0][section]
        return None if figures is None else figures[key]

    def __fspath__(self) -> str:
        return str(self.runs[0]["run"])
