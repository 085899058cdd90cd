"""Confirm the chosen slices on the half of a sample that played no part in choosing them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gen_testing.stats.proportions import (
    one_sided_fisher,
    one_sided_sign_test,
    one_sided_stratified,
    wilson_interval,
)
from gen_testing.weaknesses.choosing import MIN_RATIO, choose_slices
from gen_testing.weaknesses.content_choice import choose_contents
from gen_testing.weaknesses.sample import Mask, Sample, Slice

# The chance of confirming a slice, and a condition, if errors do not depend on them.
ALPHA = 0.025
CONDITION_ALPHA = 0.015
_MIN_CONFIRMED_RATIO = 1.25
_NESTED = 0.6  # the share of its errors that lie in the larger one


class Measurement(NamedTuple):
    """The errors in a slice, against their base.

    The base of a condition is the same photos untouched. That of a slice within a condition is the
    rest of the photos under it, and that of a content is the photos that lack it. That of any other
    slice is all images.
    """

    images: int
    errors: int
    base_rate: float
    p_value: float

    @property
    def rate(self) -> float:
        return self.errors / max(self.images, 1)

    @property
    def excess_errors(self) -> float:
        return self.errors - self.images * self.base_rate


class Weakness(NamedTuple):
    part: Slice
    similar: tuple[Slice, ...]
    origin: int  # the place of its sample among those that were given
    sample: Sample  # that sample, with one photo of each unit
    confirmation: Measurement  # on images that played no part in choosing it
    errors_explained: float  # in the whole sample, beyond the base rate


def measure_slice(sample: Sample, part: Slice, among: Mask | bool = True) -> Measurement:
    if part.is_whole_condition:
        return _measure_condition(sample, sample.select(part) & among)
    peers = sample.select_peers(part) & among
    inside = sample.select(part) & peers
    others = peers & ~inside
    images = int(inside.sum())
    errors = int((sample.select_errors(part) & inside).sum())
    if part.content:  # within each class, or a content could stand for a weak class
        p_value = one_sided_stratified(sample.is_error[peers], inside[peers], sample.labels[peers])
    else:
        other_errors = int(sample.is_error[others].sum())
        p_value = one_sided_fisher(errors, images, other_errors, int(others.sum()))
    base = sample.is_error[others if part.condition or part.content else peers]
    return Measurement(images, errors, int(base.sum()) / max(len(base), 1), p_value)


def _measure_condition(sample: Sample, rows: Mask) -> Measurement:
    assert sample.was_error is not None
    before = sample.was_error[rows]
    after = sample.is_error[rows]
    p_value = one_sided_sign_test(int((after & ~before).sum()), int((before & ~after).sum()))
    return Measurement(
        len(after), int(after.sum()), int(before.sum()) / max(len(before), 1), p_value
    )


def find_weaknesses(samples: Sequence[Sample]) -> list[Weakness]:
    """Confirm the conditions and the chosen slices, and rank by the errors that each explains."""
    slices = []
    conditions = []
    for origin, whole in enumerate(samples):
        sample = whole.one_per_unit()
        chosen = [] if whole.is_pooled else choose_slices(sample)
        for part, similar in chosen + choose_contents(sample):
            confirmation = measure_slice(sample, part, sample.is_held_out)
            explained = measure_slice(sample, part).excess_errors
            slices.append(Weakness(part, similar, origin, sample, confirmation, explained))
        # Every condition is tested, and none is chosen, so each can use all the photos.
        for name in [] if sample.conditions is None else np.unique(sample.conditions).tolist():
            part = Slice(condition=name)
            measured = measure_slice(sample, part)
            conditions.append(Weakness(part, (), origin, sample, measured, measured.excess_errors))
    confirmed = _confirm(slices, ALPHA) + _confirm(conditions, CONDITION_ALPHA)
    return _rank(_merge_nested(_rank(confirmed)))


def _confirm(tested: list[Weakness], alpha: float) -> list[Weakness]:
    """Apply Holm's method."""
    confirmed = []
    for place, weakness in enumerate(sorted(tested, key=lambda w: w.confirmation.p_value)):
        measured = weakness.confirmation
        if measured.p_value > alpha / (len(tested) - place):
            break
        if measured.rate >= _MIN_CONFIRMED_RATIO * measured.base_rate:
            confirmed.append(weakness)
    return confirmed


def _rank(weaknesses: list[Weakness]) -> list[Weakness]:
    """Sort by the errors explained for each image, since the samples differ in size."""

    def explained_per_photo(weakness: Weakness) -> float:
        images = weakness.sample.select(Slice(condition=weakness.part.condition))
        return weakness.errors_explained / int(images.sum())

    return sorted(weaknesses, key=explained_per_photo, reverse=True)


def _merge_nested(ranked: list[Weakness]) -> list[Weakness]:
    """Merge the weaknesses that lie within a larger one.

    The first of them is kept, with only the errors that it adds. The others are listed as
    `similar` to the larger one.
    """
    kept: list[Weakness] = []
    has_part: set[int] = set()
    for weakness in ranked:
        sample = weakness.sample
        part = weakness.part
        errors = sample.select_errors(part)
        for place, other in enumerate(kept):
            if other.sample is sample and sample.select(other.part)[errors].mean() > _NESTED:
                if place in has_part:
                    kept[place] = other._replace(similar=(*other.similar, part))
                    break
                has_part.add(place)
                expected = measure_slice(sample, other.part).rate * sample.select(part).sum()
                kept.append(weakness._replace(errors_explained=max(errors.sum() - expected, 0)))
                break
        else:
            kept.append(weakness)
    return kept


def holds(measured: Measurement) -> bool | None:
    """Whether a weakness shows in further images. None if they are too few to tell."""
    if measured.p_value < 0.05 and measured.rate >= _MIN_CONFIRMED_RATIO * measured.base_rate:
        return True
    _, highest_rate = wilson_interval(measured.errors, measured.images)
    return False if highest_rate < MIN_RATIO * measured.base_rate else None
