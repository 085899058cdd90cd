"""What validators have said of each field photo."""

from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.runs.agreements import read_suspect_ids
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.run import Run
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.votes import NONE, UNSURE


class FieldAnswers(NamedTuple):
    """The answers on one field photo.

    Attributes:
        answers: Those that count, in the order in which they were given.
        majority: The answer of a majority, which need not be a class.
        is_sampled: Whether the run's random sample holds the photo.
        is_by_priority: Whether it was served in another order than a random one.
        had_short_list: Whether only some of the classes were on offer.
    """

    is_suspect: bool
    answers: Sequence[int] = ()
    majority: int | None = None
    is_sampled: bool = False
    is_by_priority: bool = False
    had_short_list: bool = False

    @property
    def is_judged(self) -> bool:
        """Two answers suffice. Waiting for a majority would favour the easy photos."""
        return len(self.answers) >= 2

    @property
    def is_disputed(self) -> bool:
        return self.is_judged and self.majority is None

    @property
    def shows_unlisted_class(self) -> bool:
        """Whether "none of these" rejects only a short list, which holds the prediction."""
        return self.majority == NONE and self.had_short_list

    @property
    def first_two_differ(self) -> bool:
        given = [answer for answer in self.answers if answer != UNSURE]
        return len(set(given[:2])) > 1

    def get_class(self, classes: int) -> int | None:
        """Return the class that a majority named, if the run has that many `classes`."""
        is_class = self.majority is not None and 0 <= self.majority < classes
        return self.majority if is_class else None


def read_field_answers(
    run: Run, photos: Sequence[FieldPhoto], annotations: Annotations | None, origin: str | None
) -> list[FieldAnswers]:
    """Return the answers of one origin on each of the run's `photos`."""
    suspects = read_suspect_ids(run.store)
    if annotations is None or origin is None:
        return [FieldAnswers(photo.seed in suspects) for photo in photos]
    ids = suspects | {each.number: each.id for each in annotations.get_agreements(run)}
    sample = annotations.get_sample(run)
    answered = []
    for photo in photos:
        image = photo.image or ""
        votes = sorted(annotations.get_counted_votes(image, origin), key=annotations.answer_order)
        answers = FieldAnswers(
            is_suspect=photo.seed in suspects,
            answers=[vote.answer for vote in votes if vote.answer is not None],
            majority=annotations.get_majority(image, origin),
            is_sampled=photo.seed is not None and ids.get(photo.seed) in sample,
            is_by_priority=any(vote.served for vote in votes),
            had_short_list=any(vote.options for vote in votes),
        )
        answered.append(answers)
    return answered


def split_strata(photos: Sequence[FieldPhoto], answers: Sequence[FieldAnswers]) -> list[list[int]]:
    """Return the rows of the suspects and of the agreements without a label, unless empty."""
    unlabelled = [row for row, photo in enumerate(photos) if photo.label is None]
    suspects = [row for row in unlabelled if answers[row].is_suspect]
    agreements = [row for row in unlabelled if not answers[row].is_suspect]
    return [rows for rows in (suspects, agreements) if rows]


def select_random(rows: Sequence[int], answers: Sequence[FieldAnswers]) -> set[int]:
    """Return the judged photos of a stratum that stand for all of it."""
    judged = {row for row in rows if answers[row].is_judged}
    if len(judged) == len(rows):
        return judged
    if is_cut_short(rows, answers):
        return set()
    return {row for row in judged if answers[row].is_sampled}


def is_cut_short(rows: Sequence[int], answers: Sequence[FieldAnswers]) -> bool:
    """Whether a stratum's sample is unfinished, and its judged part was taken by priority."""
    sampled = [answers[row] for row in rows if answers[row].is_sampled]
    is_unfinished = not all(each.is_judged for each in sampled)
    return is_unfinished and any(each.is_by_priority for each in sampled)
