"""The results of `rank`, `explain` and `crosscheck`."""

import os
from collections.abc import Iterator

from gen_testing.reports.sections import analyses
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.utils.paths import PathLike
from gen_testing.utils.result import Json, Result

_LISTED = 10


class Ranks(Result):
    """The result of `rank`."""

    version: int
    method: str
    selection: str | None
    checkpoints: list[str]
    notes: list[str]
    metrics: dict[str, float | None] | None
    ranking: list[Json]
    class_names: list[str]

    out: PathLike | None = None  # the table, if one was written

    @property
    def ids(self) -> list[str]:
        """The images, with the likeliest error first."""
        return [row["id"] for row in self.ranking]

    def _describe(self) -> Iterator[str]:
        images = format_count(len(self.ranking), "image")
        yield f"{images}, {analyses.describe_ranking(self)}:"
        for place, row in enumerate(self.ranking[:_LISTED], 1):
            predicted = row["predicted_name"]
            yield f"{place:4}  {row['id']}, read as {predicted} (score {row['score']:.3g})"
        if self.metrics:
            yield analyses.describe_ranking_quality(self.metrics)
        if self.out:
            yield f"Wrote {self.out}."
        elif len(self.ranking) > _LISTED:
            yield "For all of them, pass --out FILE.csv."


class Explanations(Result):
    """The result of `explain`."""

    version: int
    class_names: list[str]
    explanations: list[Json]

    out: PathLike | None = None  # the pictures' file, if one was written
    run: PathLike | None = None  # if the images are a run's

    def _describe(self) -> Iterator[str]:
        for explanation in self.explanations:
            text = f"{explanation['id']} is {self._describe_side(explanation['candidate'])}"
            if explanation["source"]:
                text += f"; its source is {self._describe_side(explanation['source'])}"
            yield f"{text}."
        if self.out:
            yield f"Wrote {self.out}."
        elif self.run:
            yield f"For the pictures: gen-testing report {quote_path(os.fspath(self.run))}"
        else:
            yield "For the pictures, pass --out X.png."

    def _describe_side(self, side: Json) -> str:
        label = class_name(side["label"], self.class_names, side["name"])
        return f"read as {label} from {format_count(side['pixels'], 'pixel')}"


class Crosschecked(Result):
    """The result of `crosscheck`."""

    version: int
    ok: bool
    classifier: str
    images: int
    always_misread: int
    sometimes_misread: list[Json]
    runtimes: list[Json]
    pairs: list[Json]
    findings: list[Json]
    mutants: Json | None

    def _describe(self) -> Iterator[str]:
        width = max(len(row["name"]) for row in self.runtimes)
        for row in self.runtimes:
            yield f"{row['name']:<{width}}  {analyses.describe_runtime(row)}"
        yield analyses.describe_misread(self)
        for fault in self.sometimes_misread[:_LISTED]:
            yield f"  {fault['id']} only in {', '.join(fault['runtimes'])}"
        if len(self.sometimes_misread) > _LISTED:
            yield f"  and {len(self.sometimes_misread) - _LISTED:,} more"
        if self.mutants:
            yield analyses.describe_mutants(self.mutants)
        for finding in self.findings:
            yield f"Finding: {analyses.describe_finding(finding)}"
            yield f"  python {quote_path(finding['script'])}"
        if self.ok:
            yield "No finding: the runtimes agree."
