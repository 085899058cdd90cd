"""What the votes say of each candidate and each arm."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gen_testing.errors import InputError
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.reports.counts import Arm, CountedRun
from gen_testing.runs.run import Candidate, Run
from gen_testing.runs.votes import Vote, has_votes
from gen_testing.stats.costs import ArmData, CandidateColumns
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.progress import summarize_validators
from gen_testing.validation.votes import ORIGINS

# complete: every candidate is judged. sample: estimated from a random sample.
# bound: some are unjudged and count as not valid, so the costs can only fall.
Basis = Literal["complete", "sample", "bound"]

OUTCOME_NAMES = {
    "valid": "valid",
    "classifier_right": "the classifier was right",
    "relabelled": "relabelled",
    "unrecognisable": "nothing recognisable",
    "disputed": "disputed",
}
VALID_BY = {
    "person": "confirmed by people",
    "model": "valid by model-labelled votes",
    "simulated": "valid by simulated votes",
}


@dataclass(frozen=True)
class JudgedArm:
    arm: Arm
    outcomes: list[str | None]  # of each candidate
    votes: dict[str, list[Vote]]  # those that count, by image
    first_round: dict[str, list[Vote]]
    basis: Basis
    data: ArmData


@dataclass(frozen=True)
class Verdicts:
    """The verdicts from the votes of one origin. Without votes, every field has its default."""

    origin: str | None = None
    answers_wanted: int | None = None  # at least, until judging is complete
    uncounted: dict[str, int] = field(default_factory=dict)  # votes of other origins
    validators: list[dict[str, Any]] = field(default_factory=list)
    arms: dict[Arm, JudgedArm] = field(default_factory=dict)  # of all runs, in order
    outcomes: dict[str, str | None] = field(default_factory=dict)  # by candidate id
    annotations: dict[Run, Annotations] = field(default_factory=dict)

    def get_annotations(self, run: Run) -> Annotations | None:
        return self.annotations.get(run)

    def get(self, candidate: Candidate) -> str | None:
        return self.outcomes.get(candidate.id)

    def is_valid(self, candidate: Candidate) -> bool:
        return self.get(candidate) == "valid"

    def count_judged(self, candidates: Iterable[Candidate]) -> int:
        return sum(self.get(candidate) is not None for candidate in candidates)

    def count_valid(self, candidates: Iterable[Candidate]) -> int | None:
        """Count the valid ones. Without votes, return None."""
        return sum(map(self.is_valid, candidates)) if self.outcomes else None


def collect_verdicts(runs: Sequence[CountedRun], origin: str | None) -> Verdicts:
    """Count the votes of one origin: by default the first of `ORIGINS` that has any."""
    if origin is not None and origin not in ORIGINS:
        raise InputError(f"{origin!r} is no origin of votes. Choose from: {', '.join(ORIGINS)}.")
    if not any(has_votes(run.store) for run in runs):
        return Verdicts()
    alike = defaultdict(list)
    for run in runs:
        alike[run.domain].append(run)
    by_domain = {domain: Annotations(group) for domain, group in alike.items()}
    present: Counter[str] = Counter()
    for annotations in by_domain.values():
        present.update(vote.origin for vote in annotations.iter_votes() if vote.repeat is None)
    origin = origin or next((name for name in ORIGINS if present[name]), None)
    if origin is None:
        return Verdicts()
    if present and origin not in present:
        raise InputError(
            f"There is no vote of origin {origin}. Choose from: {', '.join(sorted(present))}."
        )

    arms = {
        arm: _judge_arm(arm, by_domain[run.domain], origin)
        for run in runs
        for arm in run.counted_arms
    }
    outcomes = {
        candidate.id: outcome
        for arm, judged in arms.items()
        for candidate, outcome in zip(arm.candidates, judged.outcomes, strict=True)
    }
    wanted = sum(
        annotations.count_wanted(image, origin)
        for annotations in by_domain.values()
        for image in annotations.asked
    )
    uncounted = {other: count for other, count in present.items() if other != origin}
    validators = summarize_validators(by_domain.values(), origin)
    by_run: dict[Run, Annotations] = {run: by_domain[run.domain] for run in runs}
    return Verdicts(origin, wanted, uncounted, validators, arms, outcomes, by_run)


def _judge_arm(arm: Arm, annotations: Annotations, origin: str) -> JudgedArm:
    votes = {
        c.image_key: annotations.get_counted_votes(c.image_key, origin) for c in arm.candidates
    }
    images = list(votes)
    if arm.stored.probe == FIELD_PROBE:  # how far validators agree is measured on all field photos
        images += [agreement.image_key for agreement in annotations.get_agreements(arm.run)]
    first_round = {image: annotations.get_first_round(image, origin) for image in images}
    outcomes = [annotations.get_verdict(candidate, origin) for candidate in arm.candidates]
    pairs = list(zip(arm.candidates, outcomes, strict=True))

    # Only what was drawn for this arm stands for it. Its images that another arm's sample
    # happens to share are no random pick.
    sample = annotations.get_sample(arm.run)
    weights = np.array([1 / sample[c.id] if o and c.id in sample else 0 for c, o in pairs])
    # Nor is the judged part of a sample, if the images came by priority.
    is_unfinished = any(c.id in sample and not outcome for c, outcome in pairs)
    is_by_priority = any(vote.served for own in votes.values() for vote in own)

    basis: Basis
    if not all(outcomes) and weights.any() and not (is_unfinished and is_by_priority):
        basis = "sample"
        weights = weights * len(weights) / weights.sum()
    else:
        basis = "complete" if all(outcomes) else "bound"
        weights = np.ones(len(weights))
    columns = CandidateColumns(
        label=np.array([c.label for c in arm.candidates], float),
        integer=np.array([c.number for c in arm.candidates], float),
        weight=weights,
        valid=np.array([outcome == "valid" for outcome in outcomes], float),
        disputed=np.array([outcome == "disputed" for outcome in outcomes], float),
        answers=np.array([len(votes[c.image_key]) for c in arm.candidates], float),
        has_verdict=np.array([outcome is not None for outcome in outcomes], float),
    )
    data = ArmData(arm.trials, columns, arm.counts.seconds)
    return JudgedArm(arm, outcomes, votes, first_round, basis, data)
