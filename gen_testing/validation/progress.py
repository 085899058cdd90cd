"""How a study stands: each validator's record, and the candidates by outcome."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any

from gen_testing.runs.agreements import FieldAgreement
from gen_testing.runs.run import Candidate, Run
from gen_testing.runs.votes import Vote
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.votes import UNSURE

_MIN_CHECKS_PASSED = 0.8  # the share of checks below which a validator is pointed out


def summarize_validators(
    all_annotations: Iterable[Annotations], origin: str
) -> list[dict[str, Any]]:
    votes: dict[str, list[Vote]] = defaultdict(list)
    checks: dict[str, int] = {}
    excluded: set[str] = set()
    for annotations in all_annotations:
        checks |= annotations.checks
        excluded |= annotations.excluded
        for vote in annotations.iter_votes():
            if vote.origin == origin:
                votes[vote.who].append(vote)

    records = []
    for who, own in sorted(votes.items()):
        on_checks = [vote for vote in own if vote.repeat is not None]
        seconds = [vote.seconds for vote in own if vote.seconds is not None]
        passed = sum(vote.answer == checks.get(vote.image) for vote in on_checks)
        records.append(
            {
                "name": min(own, key=lambda vote: vote.at).validator,
                "answers": len(own) - len(on_checks),
                "unsure": sum(vote.answer == UNSURE for vote in own if vote.repeat is None),
                "checks": len(on_checks),
                "checks_passed": passed,
                "inattentive": passed < _MIN_CHECKS_PASSED * len(on_checks),
                "median_seconds": median(seconds) if seconds else None,
                "excluded": who in excluded,
            }
        )
    return records


def group_by_outcome(annotations: Annotations, origin: str) -> dict[str | None, list[Candidate]]:
    """The key None has the candidates that are to be judged and have no verdict yet."""
    groups = defaultdict(list)
    for candidate in annotations.candidates:
        outcome = annotations.get_verdict(candidate, origin)
        if outcome or annotations.is_selected(candidate):
            groups[outcome].append(candidate)
    return groups


def list_missed(annotations: Annotations, origin: str) -> list[tuple[Run, FieldAgreement, int]]:
    """Return the agreements in which a majority sees another class, each with that class."""
    missed = []
    for run in annotations.runs:
        for agreement in annotations.get_agreements(run):
            label = annotations.get_missed_class(agreement, origin)
            if label is not None:
                missed.append((run, agreement, label))
    return missed
