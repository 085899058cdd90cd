"""How field photos differ from the labelled ones, and which of them fit the user's words."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gen_testing.reports.sections.base import THUMBNAILS, Section
from gen_testing.reports.sections.field import Field
from gen_testing.reports.sections.shifts import Shift
from gen_testing.reports.wording import name_votes
from gen_testing.runs.pooled_photos import PooledPhotos
from gen_testing.runs.sample_queries import StoredSample
from gen_testing.utils.formatting import format_count, list_some
from gen_testing.validation.field_accuracy import FieldAccuracy
from gen_testing.weaknesses.contents import mark_columns
from gen_testing.weaknesses.wording import FIELD_NOUN

_IN_TERMINAL = 3


class OwnWord(NamedTuple):
    description: str
    examples: list[str]


class Content(Section):
    """It also gives the samples in which the weaknesses of field photos are sought."""

    template = "sections/content.html"

    @property
    def _field(self) -> Field:
        return self.report.get(Field)

    @property
    def _pooled(self) -> PooledPhotos:
        return self._field.pooled

    @cached_property
    def samples(self) -> list[StoredSample]:
        told = self._field.told
        labels = [photo.label for photo in self._pooled.photos if photo.seed is not None]
        if told.accuracy is None:
            return self._pooled.list_samples([None] * len(labels))
        # People see the suspects first, so their answers on some photos are no fair sample.
        if not told.trust.is_trusted and told.judged < labels.count(None):
            return self._pooled.list_samples(labels, noun=f"labelled {FIELD_NOUN}")
        return self._pooled.list_samples(told.classes[: len(labels)], _describe_errors(told))

    @property
    def lacks_classes(self) -> bool:
        """Whether the accuracy is known, but too few photos' classes are to seek weaknesses."""
        is_searched = any(stored.sample.has_field for stored in self.samples)
        return self._field.told.accuracy is not None and not is_searched

    @property
    def has_words(self) -> bool:
        return self._pooled.words is not None

    @property
    def can_compare(self) -> bool:
        """Whether there are words, and labelled photos."""
        return self.has_words and not self._pooled.is_field.all()

    @property
    def shifts(self) -> list[Shift]:
        return self._field.figures.shifts

    @cached_property
    def own_words(self) -> list[OwnWord]:
        """How many photos each of the user's words fits, which they can check by the examples."""
        words = self._pooled.words
        is_field = self._pooled.is_field
        if words is None:
            return []
        described = []
        for place, term in enumerate(words.terms):
            if not term.is_own:
                continue
            fits = words.marks[:, place] > 0
            text = f'"{term.word}" clearly fits {fits[is_field].sum():,} of '
            text += format_count(int(is_field.sum()), "field photo")
            if self.can_compare:
                text += f", and {fits[~is_field].sum():,} of {(~is_field).sum():,} labelled ones"
            rows = np.concatenate([np.flatnonzero(fits & side) for side in (is_field, ~is_field)])
            described.append(OwnWord(f"{text}.", self._pooled.list_images(rows, THUMBNAILS)))
        return described

    def describe_columns(self) -> str:
        """Name the field's columns that have values on enough photos to be searched."""
        if not any(stored.sample.has_field for stored in self.samples):
            return ""
        contents = mark_columns([photo.columns for photo in self._field.photos])
        headings = list(dict.fromkeys(item.column or "" for item in contents.items))
        return f"Weaknesses were also sought by {list_some(headings)}." if headings else ""

    def format_lines(self) -> Iterator[str]:
        yield from (word.description for word in self.own_words)
        if self.shifts:
            yield self.shifts[0].description

    def format_details(self) -> Iterator[str]:
        yield from (shift.description for shift in self.shifts[1:_IN_TERMINAL])
        if len(self.shifts) > _IN_TERMINAL:
            yield f"Those are the first of {len(self.shifts):,} such differences."
        if self.describe_columns():
            yield self.describe_columns()


def _describe_errors(told: FieldAccuracy) -> str:
    """Say who holds the field photos to be wrong, unless that is only the user's labels."""
    votes = name_votes(told.origin)
    names = {"labels": "your labels", "people": votes, "referee": "the referee"}
    sources = [name for origin, name in names.items() if origin in told.origins]
    sentences = []
    if sources != [names["labels"]]:
        sentences.append(f"Field photos are judged by {', or else by '.join(sources)}.")
    if None in told.classes:
        sentences.append("Photos without an agreed class are left out.")
    return " ".join(sentences)
