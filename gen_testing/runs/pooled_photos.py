"""A scan's field photos together with its labelled ones, for weaknesses by content and shifts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from gen_testing.runs import field_queries
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.sample_queries import StoredSample
from gen_testing.runs.store import Store
from gen_testing.weaknesses.attributes import from_bytes
from gen_testing.weaknesses.contents import mark_columns
from gen_testing.weaknesses.sample import Integers, Mask, Sample
from gen_testing.weaknesses.shifts import Shift, find_shifts
from gen_testing.weaknesses.vocabulary import Term
from gen_testing.weaknesses.wording import FIELD_NOUN
from gen_testing.weaknesses.words import Words, match_words

_UNKNOWN = -1  # a class


class PooledPhotos:
    """The labelled photos on which the referee was checked, and then the field photos.

    Attributes:
        words: None if the run has no text referee.
    """

    def __init__(
        self, photos: Sequence[FieldPhoto], words: Words | None, names: Sequence[str]
    ) -> None:
        self.photos = photos
        self.words = words
        self.names = names
        self.is_field = np.array([photo.seed is not None for photo in photos], bool)
        self._units = _join_units(photos)

    @classmethod
    def read(
        cls, store: Store, field: Sequence[FieldPhoto], names: Sequence[str]
    ) -> "PooledPhotos":
        photos = [*field_queries.read_checked_photos(store), *field]
        stored = field_queries.read_terms(store)
        features = [photo.features for photo in photos if photo.features is not None]
        if not stored or not field or len(features) < len(photos):
            return cls(photos, None, names)
        terms = [Term(**fields) for fields, _ in stored]
        texts = np.stack([text for _, text in stored])
        return cls(photos, match_words(np.stack(features), terms, texts), names)

    def list_samples(
        self, classes: Sequence[int | None], remark: str = "", noun: str = FIELD_NOUN
    ) -> list[StoredSample]:
        """Return the field photos with their columns, and then all photos with their words.

        Args:
            classes: That of each field photo, or None to leave the photo out.
            remark: What a sentence on the errors of field photos must add.
            noun: What the field photos that take part are called.
        """
        labelled = [photo.label for photo in compress(self.photos, ~self.is_field)]
        labels = _to_labels([*labelled, *classes])
        is_known = labels != _UNKNOWN
        in_field = is_known & self.is_field
        words = None
        if self.words:
            words = self.words.without_class_names(labels, self.names).to_contents()

        samples = []
        if in_field.any():
            contents = mark_columns([photo.columns for photo in compress(self.photos, in_field)])
            if words and not labelled:
                contents = contents.join(words[in_field])
            stored = self._to_sample(in_field, labels)
            sample = replace(stored.sample, contents=contents)
            samples.append(stored._replace(sample=sample, noun=noun, remark=remark))
        if words and labelled:
            stored = self._to_sample(is_known, labels)
            stored = stored._replace(sample=replace(stored.sample, contents=words[is_known]))
            if in_field.any():
                remark = f"Field and labelled photos are counted together. {remark}".rstrip()
                samples.append(stored._replace(noun="photos", remark=remark))
            else:
                samples.append(stored._replace(noun="labelled photos"))
        return samples

    def find_shifts(self, *, is_trusted: bool) -> list[Shift]:
        """Return the shifts, with rows of `photos`. `is_trusted` is said of the referee.

        Unless all photos have labels, the referee gives the classes of the labelled ones too.
        Otherwise its errors, being in one set only, would look like a shift.
        """
        if self.words is None:
            return []
        labels = _to_labels([photo.label for photo in self.photos])
        has_labels = bool((labels != _UNKNOWN).all())
        if not has_labels:
            labels = _to_labels([photo.referee_class for photo in self.photos])
        _, rows = np.unique(self._units, return_index=True)
        rows = np.sort(rows[labels[rows] != _UNKNOWN])
        words = self.words.take(rows).without_class_names(labels[rows], self.names)
        by_class = has_labels or is_trusted
        return [
            shift._replace(
                field_rows=rows[shift.field_rows], labelled_rows=rows[shift.labelled_rows]
            )
            for shift in find_shifts(words, labels[rows], self.is_field[rows], by_class=by_class)
        ]

    def list_images(self, rows: Iterable[int], count: int) -> list[str]:
        """Return the keys of the first images that the run has stored."""
        images = (self.photos[row].image for row in rows)
        return list(islice(filter(None, images), count))

    def _to_sample(self, rows: Mask, labels: Integers) -> StoredSample:
        photos = list(compress(self.photos, rows))
        numbers = [-1 - n if photo.seed is None else photo.seed for n, photo in enumerate(photos)]
        sample = Sample(
            np.array(numbers),
            self._units[rows],
            labels[rows],
            np.array([photo.predicted for photo in photos]),
            from_bytes([photo.attributes for photo in photos]),
            is_field=self.is_field[rows],
        )
        return StoredSample(sample, [photo.image for photo in photos], np.ones(len(photos)))


def _to_labels(classes: Sequence[int | None]) -> Integers:
    return np.array([_UNKNOWN if label is None else label for label in classes], np.int64)


def _join_units(photos: Sequence[FieldPhoto]) -> Integers:
    """Each set numbers its own units. One that shares a file with an earlier unit joins that."""
    own = [2 * photo.unit + (photo.seed is not None) for photo in photos]
    by_file: dict[str, int] = {}
    joined = {}
    for photo, unit in zip(photos, own, strict=True):
        first = by_file.setdefault(photo.sha256, unit)
        if first != unit:
            joined[unit] = first
    return np.array([joined.get(unit, unit) for unit in own], np.int64)
