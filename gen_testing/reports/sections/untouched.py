"""What a classifier gets wrong among the user's labelled photos, as they are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gen_testing.reports.counts import Pair
from gen_testing.reports.figures import ClassIndex, Figures
from gen_testing.reports.gallery import RunCards
from gen_testing.reports.sections import errors
from gen_testing.reports.sections.base import Section
from gen_testing.runs import photo_queries
from gen_testing.runs.photo_queries import UntouchedPhoto
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count, list_some

NOT_TESTED = (
    "New places and subjects were not tested: to test them, add `--field FOLDER`, with photos from "
    "where the model is used, which need no labels."
)

_LABEL_ERROR_PROBABILITY = 0.8  # that the referee must give the classifier's answer
_MIN_NEVER_RIGHT = 5  # units of a class
_MAX_CARDS = 180  # of misread photos, so that they leave room for the candidates


class WrongPhoto(Figures):
    file: str
    label: ClassIndex
    predicted: int
    predicted_name: str
    confidence: float
    likely_label_error: bool
    image: str


class SkippedFile(Figures):
    file: str
    reason: str


class UntouchedFigures(Figures):
    labelled: bool
    available: int | None
    measured: int  # for the accuracy, which can take more photos than are scanned
    measured_right: int
    units: int
    classes_never_right: list[int]
    accuracy: float | None
    accuracy_interval: list[float] | None  # it spans the ways that the classifier may be fed
    by_class: list[errors.ClassAccuracy]  # of the measured photos, the worst first
    confusions: list[errors.Confusion]  # of the measured photos, the commonest first
    classes_without_label: list[int]
    found_scaling: str | None
    ignored_labels: str | None
    detected: list[str]
    wrong_untouched: list[WrongPhoto]  # of the scanned photos
    unreadable: list[SkippedFile]
    changed: list[SkippedFile]  # only in runs of formats 3 and 4, which went on after a change

    @property
    def readable(self) -> int:
        return (self.available or 0) - len(self.unreadable)

    @property
    def percents(self) -> errors.Percents | None:
        return errors.format_if_known(self.accuracy, self.accuracy_interval)

    @property
    def wrong(self) -> int:
        return self.measured - self.measured_right

    @property
    def label_errors(self) -> int:
        return sum(photo.likely_label_error for photo in self.wrong_untouched)


class Untouched(Section):
    """Its figures are part of `runs[].photos`."""

    template = "sections/untouched.html"
    not_tested = NOT_TESTED

    @property
    def is_shown(self) -> bool:
        return bool(self._photos)

    @cached_property
    def _photos(self) -> list[UntouchedPhoto]:
        store = self.run.store
        with store.transaction():
            return photo_queries.read_untouched(store) or photo_queries.read_scanned(store)

    @cached_property
    def _misread(self) -> list[UntouchedPhoto]:
        return [photo for photo in self._photos if photo.predicted != photo.label]

    @cached_property
    def measured(self) -> UntouchedFigures:
        store = self.run.store
        names = self.run.class_names
        photos = self._photos
        files = store.optional_meta("files")
        detected = store.optional_meta("detected")
        has_labels = not self.run.settings.scan.unlabelled
        right = len(photos) - len(self._misread)
        accuracy = interval = None
        by_class = []
        if photos and has_labels:
            units = [photo.unit for photo in photos]
            is_right = np.array([list(photo.errors) for photo in photos]) == "0"
            accuracy = right / len(photos)
            interval = errors.estimate_accuracy(is_right, np.array(units))
            by_class = errors.measure_classes([p.label for p in photos], is_right, units, names)
        misread = [errors.Misread(self._to_pair(p), p.unit, p.image) for p in self._misread]
        return UntouchedFigures(
            labelled=has_labels,
            available=files.get("available"),
            measured=len(photos),
            measured_right=right,
            units=len({photo.unit for photo in photos}),
            classes_never_right=_list_never_right(photos),
            accuracy=accuracy,
            accuracy_interval=interval,
            by_class=by_class,
            confusions=errors.count_confusions(misread, names),
            classes_without_label=detected.get("without_label", []),
            found_scaling=detected.get("scaling"),
            ignored_labels=detected.get("ignored_labels"),
            detected=detected.get("notes", []),
            wrong_untouched=list(map(self._describe_wrong, photo_queries.read_wrong_photos(store))),
            unreadable=list_skipped(files.get("unreadable", {})),
            changed=list_skipped(files.get("changed", {})),
        )

    def _to_pair(self, photo: UntouchedPhoto) -> Pair:
        answer = self.run.name_answer(photo.predicted, photo.image, photo.sha256)
        return Pair(photo.label, photo.predicted, answer)

    def _describe_wrong(self, photo: photo_queries.WrongPhoto) -> WrongPhoto:
        is_referee_sure = (photo.referee_probability or 0) >= _LABEL_ERROR_PROBABILITY
        return WrongPhoto(
            file=photo.file,
            label=photo.label,
            predicted=photo.predicted,
            predicted_name=class_name(photo.predicted, self.run.class_names, photo.model_label),
            confidence=round(photo.confidence, 4),
            likely_label_error=is_referee_sure and photo.referee_class == photo.predicted,
            image=photo.image,
        )

    def describe_missing_labels(self) -> str:
        cause = self.measured.ignored_labels or "The photos have no labels."
        has_names = not all(map(str.isdecimal, self.run.class_names))
        hint = "" if has_names else " Its labels are shown by number: `--labels` names them."
        return (
            f"{cause} The model's answer on each untouched photo stands in. An error here is a "
            f"change of that answer, which may have been wrong to begin with.{hint}"
        )

    def describe_base(self) -> str:
        """Say which photos the accuracy is of, where that is not simply all of them."""
        photos = self.measured
        names = self.run.class_names
        sentences = errors.describe_sample(photos.measured, photos.readable, photos.units)
        if photos.classes_without_label:
            classes = list_some([names[label] for label in photos.classes_without_label])
            sentences.append(f"It has no label for {classes}, so those photos count as wrong.")
        never_right = sorted(set(photos.classes_never_right) - set(photos.classes_without_label))
        if never_right:
            classes = list_some([names[label] for label in never_right])
            sentences.append(f"It reads no photo of {classes} right.")
        return " ".join(sentences)

    def format_lines(self) -> Iterator[str]:
        photos = self.measured
        if photos.percents:
            noun = "labelled photo" if self.run.has_field else "photo"
            share = f"{photos.measured_right:,} of {format_count(photos.measured, noun)}"
            accuracy = "{} ({})".format(*photos.percents)
            yield f"The classifier reads {share} right: {accuracy}. {self.describe_base()}".rstrip()
        if not photos.labelled and self.is_shown:
            yield self.describe_missing_labels()
        if photos.confusions and not self.run.has_field:
            yield f"Wrong untouched, {errors.list_commonest(photos.confusions)}."

    def format_details(self) -> Iterator[str]:
        photos = self.measured
        if photos.confusions and not self.report.source.has_field_classes:
            yield from errors.format_classes(photos.by_class)
        if photos.confusions and self.run.has_field:
            yield f"Wrong among the labelled photos, {errors.list_commonest(photos.confusions)}."

    def format_cautions(self) -> Iterator[str]:
        photos = self.measured
        if photos.label_errors:
            yield f"Likely label errors, which the report marks: {photos.label_errors:,}."
        skipped = {
            "Unreadable": photos.unreadable,
            "Changed or gone since scanning": photos.changed,
        }
        for heading, entries in skipped.items():
            if entries:
                yield f"{heading}: {list_some([entry.file for entry in entries], 3)}."
        if not self.run.has_field:
            yield NOT_TESTED

    @cached_property
    def pictured(self) -> list[UntouchedPhoto]:
        """The misread photos that the gallery shows: likely label errors, and each confusion's."""
        marked = {p.file for p in self.measured.wrong_untouched if p.likely_label_error}
        room = _MAX_CARDS // self.run.runs_in_report
        stored = [photo for photo in photo_queries.spread_errors(self._misread) if photo.image]
        first = [photo for photo in stored if photo.file in marked][: room // 2]
        return list(dict.fromkeys([*first, *stored]))[:room]

    def add_cards(self, cards: RunCards) -> None:
        scanned = {photo.file: photo for photo in self.measured.wrong_untouched}
        for photo in self.pictured:
            assert photo.image
            answer = self._to_pair(photo).answer
            item = cards.add_error(
                photo.file, photo.image, photo.label, answer, "untouched", "untouched"
            )
            item.subtitle = photo.file
            if photo.file in scanned:
                item.bars = [(answer, scanned[photo.file].confidence)]
                if scanned[photo.file].likely_label_error:
                    item.badge = ("doubt", "likely label error")
                    item.tags.append(cards.gallery.tag("verdict", *item.badge, order=True))


def list_skipped(reasons: dict[str, str]) -> list[SkippedFile]:
    return [SkippedFile(file=file, reason=reason) for file, reason in sorted(reasons.items())]


def _list_never_right(photos: Sequence[UntouchedPhoto]) -> list[int]:
    sizes = Counter(label for label, _ in {(photo.label, photo.unit) for photo in photos})
    read = {photo.label for photo in photos if "0" in photo.errors}
    return sorted(n for n, size in sizes.items() if size >= _MIN_NEVER_RIGHT and n not in read)
