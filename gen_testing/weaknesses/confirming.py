"""Confirm the chosen slices on the half of a sample that played no part in choosing them."""

from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.utils.proportions import one_sided_fisher, wilson_interval
from gen_testing.weaknesses.choosing import MIN_RATIO, choose_slices
from gen_testing.weaknesses.sample import Mask, Sample, Slice

ALPHA = 0.025  # the chance of confirming anything, if errors do not depend on the image
_MIN_CONFIRMED_RATIO = 1.25
_NESTED = 0.6  # the share of its errors that lie in the larger one


class Measurement(NamedTuple):
    images: int
    errors: int
    base_rate: float  # of all errors, in all images
    p_value: float  # against the images outside the slice

    @property
    def rate(self) -> float:
        return self.errors / max(self.images, 1)

    @property
    def excess_errors(self) -> float:
        return self.errors - self.images * self.base_rate


class Weakness(NamedTuple):
    part: Slice
    similar: tuple[Slice, ...]
    sample: Sample
    held_out: Measurement
    errors_explained: float  # in the whole sample, beyond the overall rate


def measure_slice(sample: Sample, part: Slice, among: Mask | bool = True) -> Measurement:
    inside = sample.select(part)
    rows, others = inside & among, ~inside & among
    images, errors = int(rows.sum()), int((sample.select_errors(part) & among).sum())
    p_value = one_sided_fisher(
        errors, images, int(sample.is_error[others].sum()), int(others.sum())
    )
    everything = sample.is_error[rows | others]
    return Measurement(images, errors, int(everything.sum()) / max(len(everything), 1), p_value)


def find_weaknesses(samples: Sequence[Sample]) -> list[Weakness]:
    """Confirm by Holm's method, and rank by the errors that each explains."""
    tested = [
        Weakness(
            part,
            similar,
            sample,
            measure_slice(sample, part, sample.is_held_out),
            measure_slice(sample, part).excess_errors,
        )
        for sample in samples
        for part, similar in choose_slices(sample)
    ]
    confirmed = []
    for place, weakness in enumerate(sorted(tested, key=lambda w: w.held_out.p_value)):
        if (found := weakness.held_out).p_value > ALPHA / (len(tested) - place):
            break
        if found.rate >= _MIN_CONFIRMED_RATIO * found.base_rate:
            confirmed.append(weakness)
    return _rank(_merge_nested(_rank(confirmed)))


def _rank(weaknesses: list[Weakness]) -> list[Weakness]:
    """By the errors for each photo, since a scan's two samples have different numbers of them."""
    return sorted(weaknesses, key=lambda w: -w.errors_explained / len(set(w.sample.units.tolist())))


def _merge_nested(ranked: list[Weakness]) -> list[Weakness]:
    """Of the weaknesses within a larger one keep the first, with the errors that it adds."""
    kept, has_part = list[Weakness](), set[int]()
    for weakness in ranked:
        sample, part = weakness.sample, weakness.part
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


def holds(found: Measurement) -> bool | None:
    """Whether a weakness shows in further images. None if they are too few to tell."""
    if found.p_value < 0.05 and found.rate >= _MIN_CONFIRMED_RATIO * found.base_rate:
        return True
    is_ruled_out = wilson_interval(found.errors, found.images)[1] < MIN_RATIO * found.base_rate
    return False if is_ruled_out else None
