"""The results of `export` and `replay`."""

from collections.abc import Iterator
from pathlib import Path

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.data.collection import REFEREE_ORIGINS
from gen_testing.reports.wording import describe_preprocessing
from gen_testing.suites.gate import describe_controls, describe_field_photos, describe_hard_images
from gen_testing.suites.manifest import read_case_pixels, read_manifest
from gen_testing.suites.results import describe_failure, list_failed_checks
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count, list_some, quote_path
from gen_testing.utils.result import Json, Picture, Result

_ORIGINS = {
    "people": "labelled by people",
    "labels": "labelled by you",
    "referee": "estimated valid by the referee",
    "unchecked": "unchecked",
}
_FEW_HARD_IMAGES = 150
_LISTED = 10


class Exported(Result):
    """The counts of `export`. As a path, it stands for the suite's folder."""

    suite: str
    images: int
    from_other_runs: int
    relabelled: int
    hard_images: int
    hard_units: int | None
    field_photos: int | None  # None if the suite has none, and no run has any
    reference: str | None
    by_origin: dict[str, int]
    removed: list[Json]

    def __fspath__(self) -> str:
        return self.suite

    def _describe(self) -> Iterator[str]:
        parts = [f"{count:,} {_ORIGINS[origin]}" for origin, count in self.by_origin.items()]
        if self.relabelled:
            parts.append(f"of all, {self.relabelled:,} relabelled")
        if self.from_other_runs:
            parts.append(f"of all, {self.from_other_runs:,} kept from earlier exports")
        holds = f"{self.suite} holds {format_count(self.images, 'image')}"
        yield f"{holds}: {'; '.join(parts)}." if parts else f"{holds}."
        if self.removed:
            moved = sum(entry["new_file"] is not None for entry in self.removed)
            removed = f"Removed {format_count(len(self.removed) - moved, 'image')}"
            yield f"{removed}, and changed the class of {moved:,}." if moved else f"{removed}."
        if self.hard_images or self.field_photos is None:
            yield from self._describe_hard_images()
        if self.field_photos is not None:
            yield from self._describe_field_photos()
        if self.images:
            yield f"Next: gen-testing replay {quote_path(self.suite)} --classifier SPEC"

    def _describe_hard_images(self) -> Iterator[str]:
        if not self.hard_images:
            yield (
                "It has no hard images. For those, give the run a stress sample: "
                "generate --stress N"
            )
            return
        hard = format_count(self.hard_images, "hard image")
        yield (
            f"It also has {hard}, on which `replay` fails a model that is clearly worse than "
            f"{self.reference}. To measure against another model, export its run into a new folder."
        )
        units = self.hard_units or self.hard_images
        if units < self.hard_images:
            yield f"With duplicates and bursts as one, they count as {units:,}."
        if units < _FEW_HARD_IMAGES:
            yield f"So few catch only a much worse one. Ten points need {_FEW_HARD_IMAGES}."

    def _describe_field_photos(self) -> Iterator[str]:
        if not self.field_photos:
            yield (
                "It does not guard the accuracy in the field. That takes labels for a random "
                "sample: annotate --sample 200"
            )
            return
        photos = format_count(self.field_photos, "random field photo")
        yield f"`replay` also fails a model that is clearly worse on its {photos}."
        if self.field_photos < _FEW_HARD_IMAGES:
            yield f"So few catch only a much worse one. Ten points need {_FEW_HARD_IMAGES}."
        yield "They cannot test a model that is trained on them, as after `export --for-training`."

    def _list_pictures(self) -> Iterator[Picture]:
        folder = Path(self.suite)
        suite = read_manifest(folder)
        for case in suite.images:
            predicted = class_name(case.predicted, suite.readable_names, case.model_label)
            caption = f"{suite.readable_names[case.label]} → {predicted}"
            yield Picture(read_case_pixels(folder, case, suite), caption)


class TrainingSet(Result):
    """The counts of `export` with `for_training`. As a path, it stands for the folder."""

    folder: str
    table: str
    images: int
    left_out: int
    to_judge: int  # of those, the suspects that `annotate` would ask people about
    runs: list[str]
    by_origin: dict[str, int]
    by_class: dict[str, int]

    def __fspath__(self) -> str:
        return self.folder

    def _describe(self) -> Iterator[str]:
        origins = _ORIGINS | {
            "referee": "labelled by the referee",
            "unchecked": "labelled by a referee that is unsure or not trusted",
        }
        parts = "; ".join(f"{count:,} {origins[key]}" for key, count in self.by_origin.items())
        yield f"{self.folder} holds {format_count(self.images, 'field photo')}: {parts}."
        yield f"{self.table} has each one's label, its origin and its source file."
        endings = [f"_{origin}" for origin in REFEREE_ORIGINS if origin in self.by_origin]
        if endings:
            yield (
                "No person has checked the referee's labels, and some may be wrong. The names of "
                f"those files end in {' or '.join(endings)}."
            )
        if self.left_out:
            yield f"Left out: {self.left_out:,} without a sure label. Some may show no class."
        if self.to_judge:
            runs = " ".join(map(quote_path, self.runs))
            yield (
                f"The classifier may misread {self.to_judge:,} of those. To add them, have people "
                f"judge them, and export again: gen-testing annotate {runs}"
            )
        empty = [name for name, count in self.by_class.items() if not count]
        if empty:
            yield (
                f"No photo is of {list_some(empty)}. Empty folders keep the classes in order, and "
                "ImageFolder needs allow_empty=True for them."
            )
        yield "Next: train with them added, and measure the new model on newer field photos."
        yield "On these, or on their suite, `scan`, `compare` and `replay` would flatter it."


class Replay(Result):
    """The result of `replay`."""

    version: int
    suite: str
    classifier: dict[str, str]
    preprocessing: Json
    control_accuracy: float | None
    warnings: list[str]
    ok: bool
    images: int
    fixed: int
    fixed_by_chance: float
    hard_images: Json | None
    field_photos: Json | None
    controls: Json | None
    failures: int
    still_failing: int
    newly_broken: int | None
    estimated: int
    unchecked: int
    max_failures: int
    baseline: dict[str, int] | None
    results: list[Json]

    def _describe(self) -> Iterator[str]:
        counts = f"{self.fixed:,} fixed, {self.still_failing:,} still failing"
        if self.baseline:
            counts += f", {self.newly_broken:,} newly broken"
        yield f"{self.classifier['name']} on {format_count(self.images, 'image')}: {counts}."
        if self.fixed:
            chance = round(self.fixed_by_chance)
            yield f"Chance alone would fix about {chance:,}, in a retraining that is no better."
        if self.baseline:
            fixed = self.baseline["newly_fixed"]
            added = format_count(self.baseline["new_images"], "image")
            yield f"Since the baseline: {fixed:,} newly fixed, and {added} added."
        if self.hard_images:
            yield describe_hard_images(self.hard_images)
        if self.field_photos:
            yield describe_field_photos(self.field_photos)
            if self.field_photos["errors"] < self.field_photos["reference_errors"]:
                yield "If it was trained on these photos, that shows no gain. Scan newer ones."
        if self.controls:
            feed = describe_preprocessing(ClassifierOptions(**self.preprocessing))
            yield f"{describe_controls(self.controls)} ({feed})."
        if self.estimated:
            yield f"{self.estimated:,} of the labels are the referee's estimates, not people's."
        if self.unchecked:
            yield f"Nobody has checked {self.unchecked:,} of the labels, so they may be wrong."
        yield from self._describe_outcome()

    def _describe_outcome(self) -> Iterator[str]:
        failures = self._list_counted_failures()
        for row in failures[:_LISTED]:
            yield f"  {describe_failure(row)}"
        if len(failures) > _LISTED:
            yield f"  and {len(failures) - _LISTED:,} more"
        kind = "newly broken" if self.baseline else "still failing"
        reasons = f"{len(failures):,} {kind}, and {self.max_failures:,} allowed"
        checks = [name.replace("_", " ") for name in list_failed_checks(self)]
        if checks:
            reasons = f"clearly worse on the {' and the '.join(checks)}; {reasons}"
        yield f"{'Passed' if self.ok else 'Failed'}: {reasons}."

    def _list_counted_failures(self) -> list[Json]:
        status = "newly_broken" if self.baseline else "still_failing"
        return [row for row in self.results if row["status"] == status]

    def _list_pictures(self) -> Iterator[Picture]:
        folder = Path(self.suite)
        suite = read_manifest(folder)
        cases = {case.id: case for case in suite.images}
        for row in self._list_counted_failures():
            if row["id"] in cases:  # a later export may have removed it
                caption = f"{row['class_name']} → {row['predicted_name']}"
                yield Picture(read_case_pixels(folder, cases[row["id"]], suite), caption)
