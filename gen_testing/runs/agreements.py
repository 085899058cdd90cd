"""Read the field photos that are no candidates, which people judge to tell the accuracy."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.runs.store import Store

# A report may hide some rows of `flips`, and that does not make their photos agreements.
_CANDIDATES = "SELECT seed, id FROM main.flips WHERE failed IS NULL"
# Past the first photo without a stored image, those that have one are no random sample.
_AGREEMENTS = f"""
    SELECT seed, answers, image FROM field
    WHERE label IS NULL AND seed NOT IN (SELECT seed FROM ({_CANDIDATES}))
        AND seed <= coalesce((SELECT min(seed) - 1 FROM field WHERE image IS NULL), seed)
    ORDER BY seed
"""
_UNLABELLED = f"""
    SELECT seed IN (SELECT seed FROM ({_CANDIDATES})), count(*) FROM field
    WHERE seed IS NOT NULL AND label IS NULL GROUP BY 1
"""


class FieldAgreement(NamedTuple):
    """A field photo without a label, on which no referee contradicts the classifier."""

    id: str  # in the form of a candidate's
    number: int  # its integer
    answers: Sequence[int]  # the classifier's, for each way that it may be fed
    image_key: str

    @property
    def predicted(self) -> int:
        return self.answers[0]


class Unlabelled(NamedTuple):
    """The numbers of a run's field photos that have no label."""

    suspects: int
    agreements: int


def read_agreements(store: Store) -> list[FieldAgreement]:
    """Return those that can be shown to people. They are a random sample of all."""
    agreements = []
    for number, answers, image in store.rows(_AGREEMENTS):
        digest = hashlib.sha256(f"agreement {number} {image}".encode()).hexdigest()
        agreements.append(FieldAgreement(f"x{digest[:15]}", number, json.loads(answers), image))
    return agreements


def count_unlabelled(store: Store) -> Unlabelled:
    counts = dict(map(tuple, store.rows(_UNLABELLED)))
    return Unlabelled(suspects=counts.get(1, 0), agreements=counts.get(0, 0))


def read_suspect_ids(store: Store) -> dict[int, str]:
    """Return the id of each field photo that is a candidate, by its integer."""
    return dict(map(tuple, store.rows(f"{_CANDIDATES} AND seed IN (SELECT seed FROM field)")))
