"""A classifier's answers on images that were chosen without regard to it, and slices of them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.weaknesses.attributes import Values
from gen_testing.weaknesses.contents import Content, Contents

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]

_MIN_TO_RANK = 10  # images of a class, below which they are ranked among all classes


class Tail(NamedTuple):
    """The images of each class in which an attribute is lowest, or highest."""

    attribute: int  # an index into ATTRIBUTES
    is_high: bool
    share: float


class Slice(NamedTuple):
    """A kind of image. With `predicted`, only that wrong answer counts as an error."""

    label: int | None = None
    tails: tuple[Tail, ...] = ()
    condition: str | None = None
    predicted: int | None = None
    content: Content | None = None

    @property
    def is_whole_condition(self) -> bool:
        return self.condition is not None and self.terms == 1

    @property
    def terms(self) -> int:
        others = (self.label, self.condition, self.content)
        return len(self.tails) + sum(term is not None for term in others)


@dataclass(frozen=True)
class Sample:
    """A row for each classified image."""

    numbers: Integers  # the rows of one photo share a number; any other image has its own
    units: Integers  # photos that count as one piece of evidence share a unit
    labels: Integers
    predicted: Integers
    attributes: Values  # for a changed photo, those of the untouched one
    # Only for changed photos: the condition, at its strongest, and whether the untouched photo is
    # read wrongly.
    conditions: NDArray[np.str_] | None = None
    was_error: Mask | None = None
    contents: Contents | None = None
    # Only in a scan of field photos. Any others are labelled ones, which have a sample of their own
    # and stand here for the contrast in their contents.
    is_field: Mask | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_field(self) -> bool:
        return self.is_field is not None and bool(self.is_field.any())

    @property
    def is_pooled(self) -> bool:
        return self.is_field is not None and not self.is_field.all()

    def subset(self, rows: Mask) -> "Sample":
        columns = {f.name: getattr(self, f.name) for f in fields(self)}
        return replace(self, **{name: v[rows] for name, v in columns.items() if v is not None})

    def one_per_unit(self) -> "Sample":
        """Return the rows of each unit's first photo, which are independent of all others."""
        _, first_rows = np.unique(self.units, return_index=True)
        return self.subset(np.isin(self.numbers, self.numbers[first_rows]))

    @cached_property
    def is_error(self) -> Mask:
        return np.asarray(self.labels != self.predicted)

    @cached_property
    def is_held_out(self) -> Mask:
        """The half that confirms weaknesses, by a multiplicative hash. The other chooses them."""
        hashes = self.units.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return np.asarray(hashes >> np.uint64(63) == 1)

    @cached_property
    def percentiles(self) -> Values:
        return self.rank(self.labels, self.attributes)

    def rank(self, labels: Integers, attributes: Values) -> Values:
        """Return where each value lies, from 0 to 1, among the sample's of the same class."""
        _, first_rows = np.unique(self.numbers, return_index=True)
        known = self.attributes[first_rows]
        known_labels = self.labels[first_rows]
        ranks = np.full(attributes.shape, np.nan, np.float32)
        classes, sizes = np.unique(known_labels, return_counts=True)
        large = classes[sizes >= _MIN_TO_RANK]
        groups = [(labels == label, known[known_labels == label]) for label in large]
        for rows, peers in [*groups, (~np.isin(labels, large), known)]:
            ordered = np.sort(peers, axis=0)
            for column, values in enumerate(ordered.T):
                values = values[np.isfinite(values)]
                asked = attributes[rows, column]
                places = values.searchsorted(asked, "left") + values.searchsorted(asked, "right")
                ranks[rows, column] = places / (2 * len(values) or np.nan)
        return np.where(np.isfinite(attributes), ranks, np.float32(np.nan))

    def select(self, part: Slice) -> Mask:
        ranks = self.percentiles if part.tails else self.attributes  # ranking takes time
        rows = select_images(part, self.labels, ranks)
        if part.content and self.contents:
            rows &= self.contents.marks[:, part.content.place] == part.content.mark
        return rows if part.condition is None else rows & (self.conditions == part.condition)

    def select_peers(self, part: Slice) -> Mask:
        """Select the images that a slice is compared within.

        Under a condition, these are the photos that it could break: those read right untouched.
        For a content, they are those of the slice's class that clearly have it or clearly lack it.
        """
        if part.content:
            return self.select(part) | self.select(part._replace(content=part.content.negate()))
        if part.condition is None or self.was_error is None:
            return np.ones(len(self), bool)
        return np.asarray((self.conditions == part.condition) & ~self.was_error)

    def select_errors(self, part: Slice) -> Mask:
        is_wrong = self.is_error if part.predicted is None else self.predicted == part.predicted
        return np.asarray(self.select(part) & is_wrong)


def select_images(part: Slice, labels: Integers, percentiles: Values) -> Mask:
    """Select by the slice's class and attributes."""
    rows = np.ones(len(labels), bool) if part.label is None else labels == part.label
    for attribute, is_high, share in part.tails:
        rows &= (1 - percentiles[:, attribute] if is_high else percentiles[:, attribute]) <= share
    return rows
