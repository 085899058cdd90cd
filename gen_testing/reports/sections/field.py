"""How a classifier does on the field photos, and which of them it gets wrong.

Where its accuracy cannot be told, there is no rate of any kind, and the candidates are suspects.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gen_testing.referees.trust import METHOD_WORDS, Check, Method, Trust, judge_trust
from gen_testing.reports.counts import Pair
from gen_testing.reports.figures import Figures
from gen_testing.reports.gallery import Item, RunCards
from gen_testing.reports.sections import errors
from gen_testing.reports.sections.base import Section
from gen_testing.reports.sections.shifts import Shift, list_shifts
from gen_testing.reports.sections.untouched import SkippedFile, Untouched, list_skipped
from gen_testing.reports.wording import name_votes
from gen_testing.runs import field_queries
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.pooled_photos import PooledPhotos
from gen_testing.runs.run import Candidate
from gen_testing.stats.field_accuracy import refereed_interval
from gen_testing.utils.formatting import format_count, list_some, quote_path
from gen_testing.validation.field_accuracy import Basis, FieldAccuracy, tell_accuracy

_SAMPLE = 100  # photos that people are asked to judge
_MAX_CARDS = 120  # of misread photos that are no candidates


class RefereeFigures(Figures):
    """How the text referee did on labelled photos. Unchecked, it judges by the names."""

    trusted: bool
    reason: str | None  # why it is not trusted
    method: Method
    checked_photos: int
    checked_accuracy: float | None

    def describe_method(self) -> str:
        return f"The referee, an image-text model, judges {METHOD_WORDS[self.method]}."

    def describe(self) -> str:
        text = self.describe_method()
        if self.checked_accuracy is None:
            return text
        checked = format_count(self.checked_photos, "labelled photo")
        return f"{text} Checked on {checked}, it was right on {self.checked_accuracy:.0%}."


class FieldFigures(Figures):
    photos: int
    available: int | None
    units: int
    labelled: int
    accuracy: float | None
    accuracy_interval: list[float] | None
    basis: Basis | None
    reason: str | None  # why there is no accuracy
    candidates: int
    suspects: int  # the candidates that have no label
    referee: RefereeFigures | None
    by_class: list[errors.ClassAccuracy]  # the worst first
    confusions: list[errors.Confusion]  # among the photos whose class is known
    shifts: list[Shift]
    unreadable: list[SkippedFile]

    @property
    def readable(self) -> int:
        return (self.available or 0) - len(self.unreadable)

    @property
    def percents(self) -> errors.Percents | None:
        return errors.format_if_known(self.accuracy, self.accuracy_interval)

    @property
    def wrong(self) -> int:
        return sum(confusion.photos for confusion in self.confusions)


class _Known(NamedTuple):
    photo: FieldPhoto
    label: int
    origin: Basis | None


class Field(Section):
    key = "field"
    template = "sections/field.html"

    @cached_property
    def photos(self) -> list[FieldPhoto]:
        return field_queries.read_field_photos(self.run.store)

    @cached_property
    def pooled(self) -> PooledPhotos:
        photos = self.photos[: len(self.told.classes)]  # a scan may be going on
        return PooledPhotos.read(self.run.store, photos, self.run.class_names)

    @cached_property
    def told(self) -> FieldAccuracy:
        annotations = self.verdicts.get_annotations(self.run)
        return tell_accuracy(self.run, annotations, self.verdicts.origin)

    @property
    def trust(self) -> Trust:
        return self.told.trust

    @property
    def needs_people(self) -> bool:
        """Whether there is no accuracy, or only one by votes that are not people's."""
        is_rehearsal = self.told.basis == "people" and self.verdicts.origin != "person"
        return self.told.accuracy is None or (is_rehearsal and not self.trust.is_trusted)

    @cached_property
    def _check(self) -> Check | None:
        return field_queries.read_check(self.run.store)

    @cached_property
    def _known(self) -> list[_Known]:
        """The photos whose class is known. A running scan may have added some between two reads."""
        rows = zip(self.photos, self.told.classes, self.told.origins, strict=False)
        return [_Known(photo, label, origin) for photo, label, origin in rows if label is not None]

    @cached_property
    def _classes(self) -> dict[int | None, int]:
        """The known classes, by the photo's integer."""
        return {photo.seed: label for photo, label, _ in self._known}

    @cached_property
    def _other_errors(self) -> list[_Known]:
        """The misread photos that are no candidates."""
        found = {candidate.number for candidate in self.run.field_candidates}
        misread = (each for each in self._known if each.photo.predicted != each.label)
        return [each for each in misread if each.photo.seed not in found]

    @cached_property
    def _by_seed(self) -> dict[int | None, FieldPhoto]:
        return {photo.seed: photo for photo in self.photos}

    @cached_property
    def _by_id(self) -> dict[str, Candidate]:
        return {candidate.id: candidate for candidate in self.run.field_candidates}

    @cached_property
    def figures(self) -> FieldFigures:
        files = self.run.store.optional_meta(field_queries.FIELD_FILES)
        candidates = self.run.field_candidates
        misread = [
            errors.Misread(
                Pair(label, photo.predicted, self._name_answer(photo)), photo.unit, photo.image
            )
            for photo, label, _ in self._known
            if photo.predicted != label
        ]
        return FieldFigures(
            photos=len(self.photos),
            available=files.get("available"),
            units=len({photo.unit for photo in self.photos}),
            labelled=sum(photo.label is not None for photo in self.photos),
            accuracy=self.told.accuracy,
            accuracy_interval=self.told.interval,
            basis=self.told.basis,
            reason=self.told.reason,
            candidates=len(candidates),
            suspects=sum(self._by_seed[c.number].label is None for c in candidates),
            referee=self._describe_referee() if self.run.has_referee else None,
            by_class=self._measure_classes(),
            confusions=errors.count_confusions(misread, self.run.class_names),
            shifts=list_shifts(self.pooled, is_trusted=self.told.trust.is_trusted),
            unreadable=list_skipped(files.get("unreadable", {})),
        )

    def _name_answer(self, photo: FieldPhoto) -> str:
        return self.run.name_answer(photo.predicted, photo.image)

    def _describe_referee(self) -> RefereeFigures:
        check = self._check
        return RefereeFigures(
            trusted=self.trust.is_trusted,
            reason=self.trust.reason,
            method=check.method if check else "names",
            checked_photos=check.photos if check else 0,
            checked_accuracy=check.accuracy if check else None,
        )

    def _measure_classes(self) -> list[errors.ClassAccuracy]:
        """Return none if only a judged sample has classes, since that favours the suspects."""
        unlabelled = sum(photo.label is None for photo in self.photos)
        is_whole = self.trust.is_trusted or self.told.judged == unlabelled
        known = self._known
        if self.told.accuracy is None or not is_whole or not known:
            return []
        labels = [each.label for each in known]
        units = np.array([each.photo.unit for each in known])
        is_right = np.array([each.photo.answers for each in known]) == np.array(labels)[:, None]

        def estimate(rows: list[int]) -> list[float]:
            guessed = [known[row].photo for row in rows if known[row].origin == "referee"]
            trust = judge_trust(self._check, guessed)
            share = len(guessed) / len(rows)
            wrong = (share * trust.error, share * trust.possible_error)
            return refereed_interval(is_right[rows].T, units[rows], *wrong)

        names = self.run.class_names
        return errors.measure_classes(labels, is_right, units.tolist(), names, estimate)

    @cached_property
    def suspects(self) -> list[errors.Confusion]:
        """The unjudged candidates of unknown class, by the two answers."""
        names = self.run.class_names
        unsettled = [
            errors.Misread(Pair.of(c), self._by_seed[c.number].unit, c.image_key)
            for c in self.run.field_candidates
            if c.number not in self._classes and not self.verdicts.get(c)
        ]
        groups = []
        for group in errors.count_confusions(unsettled, names):
            name = f"read as {group.predicted_name}, where the referee sees {names[group.label]}"
            groups.append(group.model_copy(update={"name": name}))
        return groups

    @property
    def labelled_classes(self) -> dict[int, errors.ClassAccuracy]:
        return {each.label: each for each in self.report.get(Untouched).measured.by_class}

    def describe_source(self) -> str:
        """Return what follows the accuracy: who tells it, and what it is held against."""
        if self.told.basis == "people":
            text = f"by {name_votes(self.verdicts.origin)}"
        else:
            text = "by their labels" if self.told.basis == "labels" else "by the referee"
        labelled = self.report.get(Untouched).measured.percents
        if labelled is None:
            return text
        others = "the other photos" if self.figures.labelled else "the labelled ones"
        return f"{text}, against {labelled.accuracy} of {others}"

    def describe_basis(self) -> str:
        """Say which photos these are, and what the accuracy rests on."""
        field = self.figures
        sentences = []
        if field.photos:
            sentences += errors.describe_sample(field.photos, field.readable, field.units)
        if field.basis is None and field.labelled:
            sentences.append(f"Only {field.labelled:,} of them have a label.")
        if field.basis in ("people", "referee") and (self.told.judged or field.labelled):
            sentences.append(self.told.describe_basis())
        if field.basis == "people" and field.by_class and "referee" in self.told.origins:
            sentences.append("The figures by class also rest on the referee.")
        if field.basis == "referee" and field.referee:
            sentences += [field.referee.describe(), "The interval allows for its errors."]
        if field.basis is None and field.referee:
            sentences.append(field.referee.describe_method())
        return " ".join(sentences)

    def describe_other_errors(self) -> str:
        """Say why some misread photos are no candidates."""
        doubtful = sum(photo.predicted != photo.likely_class for photo, _, _ in self._other_errors)
        if not doubtful:
            return ""
        return (
            f"Of the misread photos, {doubtful:,} would be right under another preprocessing that "
            "could not be ruled out, so they are no candidates. If you know it, scan again with "
            "--preprocess and another --out."
        )

    def describe_suspects(self) -> str:
        count = format_count(sum(group.photos for group in self.suspects), "suspect")
        return (
            f"{count}: photos on which it and the referee disagree. Either may be wrong, so this "
            "is no count of errors."
        )

    def ask_for_people(self, folder: str) -> str:
        return f"gen-testing annotate {quote_path(folder)} --sample {_SAMPLE}"

    def format_lines(self) -> Iterator[str]:
        field = self.figures
        photos = format_count(field.photos, "field photo")
        if field.percents is None:
            yield f"Its accuracy on {photos} cannot be told. {field.reason}"
        else:
            about = "" if field.basis == "labels" else "about "
            accuracy = "{} right ({})".format(*field.percents)
            yield f"On {photos} it is {about}{accuracy}, {self.describe_source()}."
        if self.describe_basis():
            yield self.describe_basis()
        if field.confusions:
            yield f"Wrong in the field, {errors.list_commonest(field.confusions)}."
        if self.suspects:
            yield self.describe_suspects()
        if field.accuracy is None and field.photos:
            yield f"Two people can tell it: {self.ask_for_people(str(self.run.path))}"

    def format_details(self) -> Iterator[str]:
        if self.figures.by_class:
            yield from errors.format_classes(self.figures.by_class, self.labelled_classes)

    def format_cautions(self) -> Iterator[str]:
        field = self.figures
        if self.describe_other_errors():
            yield self.describe_other_errors()
        if field.unreadable:
            files = list_some([entry.file for entry in field.unreadable], 3)
            yield f"Unreadable field photos: {files}."

    def list_highlights(self) -> Iterator[Candidate]:
        by_image = {candidate.image_key: candidate for candidate in self.run.field_candidates}
        for group in [*self.figures.confusions, *self.suspects]:
            yield from (by_image[image] for image in group.images[:2] if image in by_image)

    def add_cards(self, cards: RunCards) -> None:
        """Add the misread photos that are no candidates, such as those that people noticed."""
        cards.linked.update(candidate.id for candidate in self.list_highlights())
        for photo, label, _ in self._other_errors[: _MAX_CARDS // self.run.runs_in_report]:
            if photo.image:
                answer = self._name_answer(photo)
                item = cards.add_error(
                    photo.file, photo.image, label, answer, "field", "field photo"
                )
                item.facts = [("Field photo", photo.file), *self._list_opinions(photo)]

    def extend_card(self, cards: RunCards, item: Item) -> None:
        candidate = self._by_id.get(item.id)
        if candidate is None:
            return
        photo = self._by_seed[candidate.number]
        label = self._classes.get(photo.seed)
        item.origin = "cleared" if label == candidate.predicted else "field"
        item.subtitle = "field photo"
        if label is None:
            item.origin = "cleared" if self.verdicts.get(candidate) else "suspect"
            item.title = (f"{item.title[0]}?", item.title[1])
        elif label not in (candidate.label, candidate.predicted):
            item.title = (self.run.class_names[label], item.title[1])
            others = [tag for tag in item.tags if not tag.startswith("class=")]
            item.tags = [*others, *cards.tag_classes(label, candidate.predicted_name)]
        stability = [fact for fact in item.facts if fact[0] == "Stability"]
        item.facts = [("Field photo", photo.file), *self._list_opinions(photo), *stability]

    def _list_opinions(self, photo: FieldPhoto) -> Iterator[tuple[str, str]]:
        names = self.run.class_names
        if photo.label is not None:
            yield "Label", names[photo.label]
        if photo.referee_class is not None:
            doubt = f"{photo.referee_probability:.0%}" if self.trust.is_trusted else "not trusted"
            yield "The referee sees", f"{names[photo.referee_class]} ({doubt})"

    def describe_unjudged(self, candidate: Candidate) -> tuple[str, str]:
        """Return the CSS class and the text of the badge of a field photo without a verdict."""
        if self._by_seed[candidate.number].label is not None:
            return "labelled", "wrong by its label"
        if self.trust.is_trusted and candidate.is_estimated_valid:
            return "estimated", "estimated valid"
        return "suspect", "suspect"
