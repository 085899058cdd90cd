"""The result of `compare`."""

from collections.abc import Iterator

from gen_testing.reports.wording import format_error_rate, format_table
from gen_testing.utils.formatting import format_percent
from gen_testing.utils.result import Json, Result

_HEADINGS = {"stress": "stress sample", "real": "real images", "conditions": "under conditions"}
_FIELD_HEADINGS = {"field": "field photos", "untouched": "labelled photos"}
_CHANGES = {"appeared": "New in", "went": "Gone in"}
_LISTED = 5


class Compared(Result):
    """The result of `compare`."""

    version: int
    verdict: str
    is_worse: bool
    seems_worse: bool
    ok: bool
    max_loss: float | None
    possible_loss: float
    feeds_differ: bool
    sample: str
    images_used: int
    images_available: int
    next_step: str | None
    notes: list[str]
    measured_on: str
    field: Json | None
    class_names: list[str]
    models: list[Json]
    ranking: list[int]
    differences: list[Json]
    weakness_changes: list[Json]
    warnings: list[str]
    page: str

    @property
    def best(self) -> str | None:
        """The name of the first model in `ranking`. `verdict` says whether it is clearly better.

        It is None if nothing can tell the classes of the field photos.
        """
        return str(self.models[self.ranking[0]]["name"]) if self.ranking else None

    def _describe(self) -> Iterator[str]:
        yield self.verdict
        yield self.sample
        yield from self._tabulate_error_rates()
        changes = [change for change in self.weakness_changes if change["change"] in _CHANGES]
        for change in changes[:_LISTED]:
            before, after = map(format_percent, change["rates"])
            name = self.models[change["model"]]["name"]
            heading = _CHANGES[change["change"]]
            yield f"{heading} {name}: {change['name']}, from {before} to {after}."
        if self.max_loss is not None and self.ranking:
            yield from self._describe_max_loss(self.max_loss)
        if self.next_step:
            yield self.next_step
        yield f"Wrote {self.page}."

    def _tabulate_error_rates(self) -> Iterator[str]:
        names = _FIELD_HEADINGS if self.field else _HEADINGS
        headings = [names.get(key, key) for key in self.models[0]["sets"]]
        if not headings:
            return
        rows = [["error rate (95% interval)", *headings]]
        for number in self.ranking or range(len(self.models)):
            model = self.models[number]
            rows.append([model["name"], *map(format_error_rate, model["sets"].values())])
        yield from format_table(rows, gap=3)

    def _describe_max_loss(self, max_loss: float) -> Iterator[str]:
        points = "1 point" if max_loss == 1 else f"{max_loss:g} points"
        for pair in self.differences:
            if pair["first"] == 0:
                name = self.models[pair["second"]]["name"]
                outcome = "is" if pair["possible_loss"] <= max_loss / 100 else "is not"
                lost = " It has lost a class, so it fails." if pair["lost_classes"] else ""
                yield f"For {name}, a loss of over {points} {outcome} ruled out.{lost}"
