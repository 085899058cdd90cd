"""Choose, on one half of a sample, the words and cells with which errors are most concentrated.

Photos are compared only within their stratum, which at first is their class, so a word that merely
stands for a weak class gains nothing. Each choice splits the strata, and a word that says the same
as an earlier one then no longer stands out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import rel_entr

from gen_testing.weaknesses.choosing import MIN_RATIO, Choice
from gen_testing.weaknesses.contents import Marks
from gen_testing.weaknesses.sample import Integers, Mask, Sample, Slice

_MAX_CHOSEN = 4
_MAX_SIMILAR = 3
_MIN_PHOTOS = 4  # on each side
_MIN_GAIN = 3.5  # in log-likelihood
_CLASS_COST = 2.0  # a slice of all classes wins unless it is clearly worse
_USUAL_SHARE = 0.2  # of the photos that a word must fit, for its absence to be worth naming
_MAX_SHARE_OF_ONE_CLASS = 0.75  # of the excess errors of a slice of all classes

_Floats = NDArray[np.float64]


class _Counts(NamedTuple):
    """Of the photos with each content and those without it. Each is groups × contents."""

    inside: _Floats
    errors: _Floats
    expected: _Floats  # the errors inside, if the content made no difference
    outside: _Floats
    other_errors: _Floats


def choose_contents(sample: Sample) -> list[Choice]:
    if sample.contents is None or not sample.contents.items:
        return []
    half = sample.subset(~sample.is_held_out)
    if half.contents is None or not half.is_error.any():
        return []
    words = [item for item in half.contents.items if item.word]
    contents = [*half.contents.items, *(word.negate() for word in words)]
    marks = np.hstack([half.contents.marks, -half.contents.marks[:, [w.place for w in words]]])
    classes, strata = np.unique(half.labels, return_inverse=True)
    class_rows = strata
    labels = [*classes.tolist(), None]
    is_present = np.array([content.mark > 0 for content in contents])
    is_open = is_present | (_measure_shares(marks < 0, class_rows) >= _USUAL_SHARE)

    chosen: list[Choice] = []
    gains = _measure_gains(marks, half.is_error, strata, class_rows) * is_open
    while len(chosen) < _MAX_CHOSEN and gains.any():
        row, column = np.unravel_index(gains.argmax(), gains.shape)
        part = Slice(labels[row], content=contents[column])
        _, strata = np.unique(2 * strata + half.select(part), return_inverse=True)
        before = gains
        gains = _measure_gains(marks, half.is_error, strata, class_rows) * (before > 0)
        gains[row, column] = 0
        is_explained = (gains[row] == 0) & (before[row] > before[row, column] / 2)
        explained = [n for n in np.argsort(-before[row]) if is_explained[n] and n != column]
        similar = [part._replace(content=contents[n]) for n in explained[:_MAX_SIMILAR]]
        chosen.append(Choice(part, tuple(similar)))
    return chosen


def _measure_shares(flags: Mask, classes: Integers) -> _Floats:
    """Return the share of each column that is set: a row for each class, and a last one for all."""
    by_class = (_make_adder(classes) @ flags) / np.bincount(classes)[:, None]
    return np.vstack([by_class, flags.mean(axis=0)])


def _measure_gains(marks: Marks, is_error: Mask, strata: Integers, classes: Integers) -> _Floats:
    """Return a score for each content, or 0: a row for each class, and a last one for all."""
    by_stratum = _count(marks, is_error, strata)
    class_of_stratum = np.zeros(strata.max() + 1, np.int64)
    class_of_stratum[strata] = classes
    add_up = _make_adder(class_of_stratum)
    by_class = _Counts(*(add_up @ counts for counts in by_stratum))
    of_all = _Counts(*(counts.sum(axis=0, keepdims=True) for counts in by_class))
    excess = by_class.errors - by_class.expected
    is_spread = excess.max(axis=0) <= _MAX_SHARE_OF_ONE_CLASS * excess.sum(axis=0)
    return np.vstack([_score(by_class, _CLASS_COST), _score(of_all, 0) * is_spread])


def _count(marks: Marks, is_error: Mask, strata: Integers) -> _Counts:
    """Count within each stratum. One that has only one side tells nothing, and counts as empty."""
    add_up = _make_adder(strata)
    add_up_errors = add_up[:, is_error]
    inside = add_up @ (marks > 0)
    outside = add_up @ (marks < 0)
    has_both = (inside > 0) & (outside > 0)
    errors = add_up_errors @ (marks[is_error] > 0)
    other_errors = add_up_errors @ (marks[is_error] < 0)
    expected = inside * (errors + other_errors) / (inside + outside).clip(1)
    return _Counts(*(n * has_both for n in (inside, errors, expected, outside, other_errors)))


def _make_adder(groups: Integers) -> csr_array:
    """Return the matrix that sums the rows of each group."""
    return csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def _score(counts: _Counts, cost: float) -> _Floats:
    """Return the log-likelihood ratio less `cost`, or 0 where the content does not stand out."""
    is_large = np.minimum(counts.inside, counts.outside) >= _MIN_PHOTOS
    is_higher = counts.errors * counts.outside >= MIN_RATIO * counts.other_errors * counts.inside
    is_open = is_large & is_higher & (counts.errors > counts.expected)
    inside, errors, expected, outside, other_errors = (n[is_open].astype(float) for n in counts)
    other_expected = errors + other_errors - expected
    ratios = _deviate(errors, expected, inside) + _deviate(other_errors, other_expected, outside)
    gains = np.zeros(is_open.shape)
    gains[is_open] = np.where(ratios >= _MIN_GAIN, ratios - cost, 0)
    return gains


def _deviate(errors: _Floats, expected: _Floats, photos: _Floats) -> _Floats:
    expected = expected.clip(1e-6, photos - 1e-6)
    return np.asarray(rel_entr(errors, expected) + rel_entr(photos - errors, photos - expected))
