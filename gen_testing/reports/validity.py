"""The report's figures that come from votes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

from gen_testing.reports.efficiency import COSTS, Bootstrap
from gen_testing.reports.judging import JudgedArm, Judgement
from gen_testing.reports.wording import schedule_label
from gen_testing.validation.agreement import agreement
from gen_testing.validation.verdicts import OUTCOMES

UNJUDGED: dict[str, Any] = (
    {"validated": 0, "answers": 0}
    | dict.fromkeys(("recognisable", *OUTCOMES, "basis", "valid_estimate"))
    | dict.fromkeys(f"{cost}_per_valid{end}" for cost in COSTS for end in ("", "_interval"))
    | {"seeds_per_valid_with_disputed": None}
)
NO_AGREEMENT = agreement([])
NO_VOTES: dict[str, Any] = {
    "vote_origin": None,
    "answers_wanted": None,
    "valid_images": None,
    "uncounted_votes": {},
} | {key: [] for key in ("validators", "breakdown", "comparisons")}

_GROUPINGS: dict[str, Callable[[dict[str, Any]], str | None]] = {
    "probe": lambda arm: arm["probe"],
    "schedule": lambda arm: arm["schedule"],
    "psi": lambda arm: arm["psi"] and schedule_label(arm),
}


class Validity:
    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement
        self._searched = [arm for arm in judgement.arms if arm.arm["seeds"]]
        self._bootstrap = Bootstrap([arm.evidence for arm in judgement.arms])

    def of_arm(self, index: int) -> dict[str, Any]:
        arm = self._judgement.arms[index]
        return self._figures([arm]) | _agreement([arm]) if arm.arm["seeds"] else {}

    def totals(self) -> dict[str, Any]:
        judgement = self._judgement
        return (
            self._figures(self._searched)
            | _agreement(self._searched)
            | {
                "vote_origin": judgement.origin,
                "valid_images": len(
                    {
                        c.image
                        for a in judgement.arms
                        for c in a.candidates
                        if judgement.outcomes[c.id] == "valid"
                    }
                ),
                "answers_wanted": judgement.answers_wanted,
                "uncounted_votes": judgement.uncounted,
                "validators": judgement.validators,
                "breakdown": list(self._breakdown()),
                "comparisons": list(self._comparisons()),
            }
        )

    def _figures(self, arms: Sequence[JudgedArm], label: int | None = None) -> dict[str, Any]:
        members = [
            (outcome, len(arm.votes[candidate.image]))
            for arm in arms
            for candidate, outcome in zip(arm.candidates, arm.outcomes, strict=True)
            if label in (None, candidate.label)
        ]
        counts = Counter(outcome for outcome, _ in members)
        answers = sum(given for _, given in members)
        if members and counts[None] == len(members):
            return UNJUDGED | {"answers": answers}
        bases = {arm.basis for arm in arms}
        return {
            "validated": len(members) - counts[None],
            "answers": answers,
            "recognisable": counts["valid"] + counts["classifier_right"] + counts["relabelled"],
            **{outcome: counts[outcome] for outcome in OUTCOMES},
            "basis": next(basis for basis in ("bound", "sample", "complete") if basis in bases),
            **self._bootstrap.costs([arm.evidence for arm in arms], label),
        }

    def _breakdown(self) -> Iterator[dict[str, Any]]:
        cells: dict[tuple[str, str, int | None], list[JudgedArm]] = defaultdict(list)
        for by, group_of in _GROUPINGS.items():
            for arm in self._searched:
                if group := group_of(arm.arm):
                    cells[by, group, None].append(arm)
        for arm in self._searched:
            for index in arm.run.settings.labels:
                cells["class", arm.run.settings.names[index], index].append(arm)
        for (by, group, label), arms in cells.items():
            labels = [arm.evidence.trials.label for arm in arms]
            counts = {
                "seeds": sum(
                    len(of) if label is None else int((of == label).sum()) for of in labels
                ),
                "candidates": sum(label in (None, c.label) for arm in arms for c in arm.candidates),
            }
            yield {"by": by, "group": group} | counts | self._figures(arms, label)

    def _comparisons(self) -> Iterator[dict[str, Any]]:
        """Of every two arms that drew the same images, and have nothing unjudged but by lot."""
        ready = [
            (n, a)
            for n, a in enumerate(self._judgement.arms)
            if a.arm["seeds"] and a.basis != "bound"
        ]
        for (first, a), (second, b) in combinations(ready, 2):
            if _origin_of_seeds(a) == _origin_of_seeds(b) and (
                found := self._bootstrap.difference(a.evidence, b.evidence)
            ):
                yield {"first": first, "second": second} | found


def _origin_of_seeds(arm: JudgedArm) -> tuple[str, list[int]]:
    return arm.run.models["generator"]["sha256"], arm.run.settings.labels


def _agreement(arms: Sequence[JudgedArm]) -> dict[str, Any]:
    """Before adjudication, and with identical images counted once."""
    images = {image: votes for arm in arms for image, votes in arm.first_round.items()}
    names: dict[str, str] = {}
    return agreement(
        {names.setdefault(v.who, v.validator): v.answer for v in votes} for votes in images.values()
    )
