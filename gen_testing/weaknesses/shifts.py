"""Find the words by which the field photos of a class differ from its labelled ones.

The photos of each class are shuffled between the two sets. A word is named only if its difference
exceeds the largest that shuffling gives among all classes and words (Westfall and Young's test).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.weaknesses.sample import Integers, Mask
from gen_testing.weaknesses.vocabulary import Term
from gen_testing.weaknesses.words import Floats, Words, list_stems

# The chance of naming a shift of any class, and one of the whole, if there is none.
_CLASS_ALPHA = 0.02
_WHOLE_ALPHA = 0.01
_SHUFFLES = 999
_MAX_PHOTOS = 2000  # of a class in each set
_MIN_PHOTOS = 5  # of a class in each set, for a shift of its own
_MIN_FITTING = 3  # photos that a word fits
_MIN_CHANGE = 0.2  # of the share of the photos that it fits
_MAX_WORDS = 4
_MIN_STRENGTH = 0.4  # against the first word of a shift. Weaker ones are often mere associations.

Rows = NDArray[np.intp]


class Change(NamedTuple):
    place: int  # of the term
    term: Term
    is_more: bool  # in the field


class Shift(NamedTuple):
    label: int | None  # None for all the classes that have no shift of their own
    changes: list[Change]  # those with `is_more` first, and then the largest first
    size: float  # the largest change of the share of the photos that a word fits
    field_rows: Rows  # the photos that show it best come first
    labelled_rows: Rows

    @property
    def words(self) -> list[str]:
        return [c.term.word if c.is_more else f"not {c.term.word}" for c in self.changes]


class _Test(NamedTuple):
    """One group of photos, with a value for each of the terms that fit some of them."""

    rows: Rows
    places: Rows
    differences: Floats  # of the mean scores, in standard errors
    changes: Floats  # of the share of the photos that it fits
    largest: Floats  # the largest difference after each shuffle


def find_shifts(words: Words, labels: Integers, is_field: Mask, *, by_class: bool) -> list[Shift]:
    """Return the shifts, the largest first.

    Args:
        words: A row for each unit, in a random order within each set.
        labels: Each photo's class, found in the same way for both sets.
        is_field: Which set each photo is of.
        by_class: Whether the labels are good enough to name a class.
    """
    rng = np.random.default_rng(0)
    classes = _group_by_class(labels, is_field)
    shifts = []
    if by_class:
        tests = {
            label: _test(words, is_field, [rows], rng)
            for label, rows in classes.items()
            if min(is_field[rows].sum(), (~is_field[rows]).sum()) >= _MIN_PHOTOS
        }
        shifts = _name_shifts(tests, words, is_field, _CLASS_ALPHA)
    named = {shift.label for shift in shifts}
    others = [rows for label, rows in classes.items() if label not in named]
    if 2 * sum(is_field[rows].sum() for rows in others) > is_field.sum():
        whole = {None: _test(words, is_field, others, rng)}
        shifts += _name_shifts(whole, words, is_field, _WHOLE_ALPHA)
    return sorted(shifts, key=lambda shift: (shift.label is not None, -shift.size))


def _group_by_class(labels: Integers, is_field: Mask) -> dict[int, Rows]:
    """Return the rows of each class that both sets have."""
    order = np.argsort(labels, kind="stable")
    classes, starts = np.unique(labels[order], return_index=True)
    groups = {}
    for label, rows in zip(classes.tolist(), np.split(order, starts[1:]), strict=False):
        field = rows[is_field[rows]][:_MAX_PHOTOS]
        labelled = rows[~is_field[rows]][:_MAX_PHOTOS]
        if len(field) and len(labelled):
            groups[label] = np.concatenate([field, labelled])
    return groups


def _test(words: Words, is_field: Mask, strata: Sequence[Rows], rng: np.random.Generator) -> _Test:
    """Compare the two sets within each stratum, so that the balance of classes plays no part."""
    all_rows = np.concatenate(strata)
    fitting = (words.marks[all_rows] > 0).sum(axis=0)
    smaller_set = min(is_field[all_rows].sum(), (~is_field[all_rows]).sum())
    places = np.flatnonzero(fitting >= max(_MIN_FITTING, _MIN_CHANGE * smaller_set))
    sums = np.zeros((1 + _SHUFFLES, len(places)), np.float32)
    variances = np.zeros(len(places), np.float32)
    changes = np.zeros(len(places), np.float32)
    weights = 0.0
    for rows in strata:
        sides = is_field[rows]
        scores = words.scores[np.ix_(rows, places)]
        scores -= scores.mean(axis=0)
        shuffled = rng.permuted(np.tile(sides, (_SHUFFLES, 1)), axis=1)
        sums += np.vstack([sides, shuffled]).astype(np.float32) @ scores
        weight = float(sides.sum() * (1 - sides.mean()))
        variances += weight * scores.var(axis=0, ddof=1)
        fits = words.marks[np.ix_(rows, places)] > 0
        changes += weight * (fits[sides].mean(axis=0) - fits[~sides].mean(axis=0))
        weights += weight
    differences = sums / np.sqrt(variances + 1e-6)
    largest = np.abs(differences[1:]).max(axis=1, initial=0)
    return _Test(all_rows, places, differences[0], changes / weights, largest)


def _name_shifts(
    tests: dict[int, _Test] | dict[None, _Test], words: Words, is_field: Mask, alpha: float
) -> list[Shift]:
    if not tests:
        return []
    largest = np.sort(np.max([test.largest for test in tests.values()], axis=0))
    # A shuffle can repeat the real split, and must then tie with it whatever the rounding.
    limit = largest[-int(alpha * (1 + _SHUFFLES))] + 1e-3
    shifts = []
    for label, test in tests.items():
        sizes = test.changes * np.sign(test.differences)
        is_named = (np.abs(test.differences) > limit) & (sizes >= _MIN_CHANGE)
        strengths = sizes * np.abs(test.differences) * is_named
        is_named &= strengths >= _MIN_STRENGTH * strengths.max(initial=0)
        order = np.argsort(-strengths, kind="stable")
        changes = [
            Change(place, words.terms[place], bool(test.changes[number] > 0))
            for number, place in zip(order, test.places[order].tolist(), strict=True)
            if is_named[number]
        ]
        if changes:
            changes = sorted(_drop_repeats(changes)[:_MAX_WORDS], key=lambda c: not c.is_more)
            rows = _sort_by_fit(test.rows, changes, words)
            size = float(sizes[is_named].max())
            shifts.append(
                Shift(label, changes, size, rows[is_field[rows]], rows[~is_field[rows]][::-1])
            )
    return shifts


def _drop_repeats(changes: Sequence[Change]) -> list[Change]:
    """Keep the first of words such as "on ice" and "ice"."""
    kept = []
    said: set[tuple[str, bool]] = set()
    for change in changes:
        stems = {(stem, change.is_more) for stem in list_stems(change.term.word)}
        if said.isdisjoint(stems):
            kept.append(change)
            said |= stems
    return kept


def _sort_by_fit(rows: Rows, changes: Sequence[Change], words: Words) -> Rows:
    """Put first the photos that are most as the words say of the field."""
    marks = words.marks[:, [change.place for change in changes]][rows]
    signs = np.array([1 if change.is_more else -1 for change in changes])
    return rows[np.argsort(-(marks @ signs), kind="stable")]
