"""What the votes say of each candidate and each arm."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gen_testing.errors import InputError
from gen_testing.reports.counts import Candidate, Tally, trials_of
from gen_testing.reports.efficiency import Evidence
from gen_testing.reports.expected import Judged
from gen_testing.store.reader import Domain, Store
from gen_testing.store.votes import Vote, has_votes
from gen_testing.validation.ledger import Ledger, Run
from gen_testing.validation.overview import validator_records
from gen_testing.validation.votes import ORIGINS

# complete: every candidate is judged. sample: estimated from a random sample.
# bound: some are unjudged and count as not valid, so the costs can only fall.
Basis = Literal["complete", "sample", "bound"]


@dataclass(frozen=True)
class JudgedArm:
    run: Tally
    arm: dict[str, Any]
    candidates: list[Candidate]
    outcomes: list[str | None]  # of each candidate
    votes: dict[str, list[Vote]]  # those that count, by image
    first_round: dict[str, list[Vote]]
    basis: Basis
    evidence: Evidence

    @cached_property
    def sort_key(self) -> tuple[Path, str]:
        """Random draws go to arms in this order, so the order of the runs changes no interval."""
        return self.run.folder.resolve(), self.arm["name"]


@dataclass(frozen=True)
class Judgement:
    origin: str
    answers_wanted: int  # at least, until judging is complete
    uncounted: dict[str, int]  # votes of other origins
    validators: list[dict[str, Any]]
    arms: list[JudgedArm]  # of all runs, in order
    outcomes: dict[str, str | None]  # by candidate id


def judge(runs: Sequence[Tally], stores: Sequence[Store], origin: str | None) -> Judgement | None:
    """None without votes. Origins are never mixed: by default people's count, if there are any."""
    if origin is not None and origin not in ORIGINS:
        raise InputError(f"{origin!r} is no origin of votes. Choose from: {', '.join(ORIGINS)}.")
    if not any(map(has_votes, stores)):
        return None
    together: dict[Domain, list[Store]] = defaultdict(list)
    for store in stores:
        together[store.domain()].append(store)
    ledgers = list(map(Ledger, together.values()))
    present = Counter(
        v.origin for ledger in ledgers for v in ledger.all_votes() if v.repeat is None
    )
    origin = origin or next((name for name in ORIGINS if present[name]), None)
    if origin is None:
        return None
    if not present.pop(origin, 0) and present:
        raise InputError(
            f"There is no vote of origin {origin}. Choose from: {', '.join(sorted(+present))}."
        )

    places = {run.store: (ledger, run) for ledger in ledgers for run in ledger.runs}
    arms = [
        _judge_arm(tally, number, *places[store], origin)
        for tally, store in zip(runs, stores, strict=True)
        for number in range(len(tally.arms))
    ]
    outcomes = {c.id: o for arm in arms for c, o in zip(arm.candidates, arm.outcomes, strict=True)}
    wanted = sum(ledger.wanted(image, origin) for ledger in ledgers for image in ledger.asked)
    records = validator_records(ledgers, origin)
    return Judgement(origin, wanted, dict(present), records, arms, outcomes)


def _judge_arm(tally: Tally, number: int, ledger: Ledger, run: Run, origin: str) -> JudgedArm:
    candidates = [c for c in tally.candidates if c.arm == number]
    votes = {c.image: ledger.counted(c.image, origin) for c in candidates}
    first_round = {image: ledger.first_round(image, origin) for image in votes}
    outcomes = [ledger.outcome(c.image, origin, c.label, c.predicted) for c in candidates]

    # Only what was drawn for this arm stands for it. Its images that another arm's sample
    # happens to share are no random pick.
    weights = np.array(
        [
            1 / run.sample[c.id] if o and c.id in run.sample else 0
            for c, o in zip(candidates, outcomes, strict=True)
        ]
    )
    # Nor is the judged part of a sample, if the images came by priority.
    is_open = any(c.id in run.sample and not o for c, o in zip(candidates, outcomes, strict=True))
    if is_open and any(vote.served for own in votes.values() for vote in own):
        weights *= 0
    basis: Basis = "complete" if all(outcomes) else "sample" if weights.any() else "bound"
    weights = weights * len(weights) / weights.sum() if basis == "sample" else np.ones(len(weights))
    rows = [
        (*c.recipe.seed, weight, o == "valid", o == "disputed", len(votes[c.image]), bool(o))
        for c, o, weight in zip(candidates, outcomes, weights, strict=True)
    ]
    evidence = Evidence(
        trials_of(tally, run.store, number),
        Judged(*np.array(rows, dtype=np.float64).reshape(-1, 7).T),
        tally.arms[number]["seconds"],
    )
    return JudgedArm(
        tally, tally.arms[number], candidates, outcomes, votes, first_round, basis, evidence
    )
