"""Decide whether the text referee's answers on field photos can stand in for labels.

Two things must both be small: its share of errors on labelled photos, and the share that it expects
on the field photos by its own probabilities. The first shows classes that it cannot tell apart, and
the second a field that is harder for it than the labelled photos were.

A field photo of a class that had no labelled photo counts as an expected error.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel

from gen_testing.stats.proportions import exact_interval
from gen_testing.utils.formatting import format_count

MAX_ERROR = 0.08  # on the labelled photos
MAX_EXPECTED_ERROR = 0.1  # on the field photos
MAX_HEAD_RISE = 0.04  # from the one to the other, since a head shares the classifier's shortcuts
MAX_MARGIN = 0.1  # by which its error on such labelled photos may be higher than was measured
_DESCRIBE = "If the names of the classes do not say what they look like, --describe may help."

Method = Literal["names", "head", "both"]
METHOD_WORDS = {
    "names": "by the names of the classes",
    "head": "by a head that it has learnt from the labelled photos",
    "both": "by the names of the classes and a head that it has learnt from the labelled photos",
}


class Check(BaseModel):
    """How the referee did on labelled photos that it had not learnt from."""

    method: Method
    photos: int
    independent: float  # the number of independent photos that these are worth
    accuracies: dict[Method, float]  # of each method that was tried
    classes: list[int]  # that had photos

    @property
    def accuracy(self) -> float:
        return self.accuracies[self.method]


class Judged(Protocol):
    """A field photo."""

    @property
    def label(self) -> int | None: ...
    @property
    def referee_class(self) -> int | None: ...
    @property
    def referee_probability(self) -> float | None: ...


class Trust(NamedTuple):
    """Both shares are of the field photos that have no label.

    Attributes:
        reason: Why the referee is not trusted, and what may help. None if it is trusted.
        error: The share that it likely gets wrong.
        possible_error: The share that it gets wrong at most, with 97.5% confidence.
    """

    reason: str | None
    error: float = 1.0
    possible_error: float = 1.0

    @property
    def is_trusted(self) -> bool:
        return self.reason is None


def judge_trust(check: Check | None, photos: Sequence[Judged]) -> Trust:
    """`check` is None if there were no labelled photos."""
    if any(photo.referee_class is None for photo in photos):
        return Trust("This run began without the text referee. To use it, scan into a new folder.")
    if check is None:
        return Trust(
            "The referee was not checked, since there are no labelled photos. To check it, pass "
            "some with --data."
        )
    judged = [photo for photo in photos if photo.label is None] or photos
    checked = set(check.classes)
    doubts = [
        1 - (photo.referee_probability or 0) if photo.referee_class in checked else 1
        for photo in judged
    ]
    on_labelled = 1 - check.accuracy
    expected = float(np.mean(doubts)) if doubts else 0.0
    error = max(on_labelled, expected)
    margin = exact_interval(on_labelled, check.independent)[1] - on_labelled
    return Trust(_explain(check, expected, margin), error, min(error + margin, 1))


def _explain(check: Check, expected: float, margin: float) -> str | None:
    if 1 - check.accuracy > MAX_ERROR:
        return (
            f"The referee reads only {check.accuracy:.0%} of the labelled photos right. "
            + _DESCRIBE
        )
    is_head_lost = check.method != "names" and expected > 1 - check.accuracy + MAX_HEAD_RISE
    if expected > MAX_EXPECTED_ERROR or is_head_lost:
        advice = "" if check.method == "names" else f" {_DESCRIBE}"
        return (
            f"The referee reads {check.accuracy:.0%} of the labelled photos right, but it is "
            "unsure of many field photos. They may be harder, or show none of the classes." + advice
        )
    if margin > MAX_MARGIN:
        return (
            f"The referee was checked on only {format_count(check.photos, 'labelled photo')}, "
            "which are too few to trust it. Pass more with --data."
        )
    return None
