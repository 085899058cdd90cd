"""The report's numbers, shaped as its JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gen_testing.reports.counts import COUNTS, Tally, ratio, trials_of
from gen_testing.reports.diversity import Diversity
from gen_testing.reports.efficiency import seeds_per_find_interval
from gen_testing.reports.estimates import Assistance, scored_figures
from gen_testing.reports.frontiers import frontiers
from gen_testing.reports.groups import EVERYTHING, group_name, rungs
from gen_testing.reports.validity import NO_AGREEMENT, NO_VOTES, UNJUDGED, Validity
from gen_testing.reports.verdicts import Judgement
from gen_testing.reports.weaknesses import weaknesses
from gen_testing.store.reader import Store

REPORT_VERSION = 1


@dataclass(frozen=True)
class Facts:
    """All that is known of some runs."""

    runs: Sequence[Tally]
    stores: Sequence[Store]
    judgement: Judgement | None
    diversity: Diversity = field(default_factory=Diversity)
    valid_diversity: Diversity = field(default_factory=Diversity)

    def distances(self, group: str) -> dict[str, Any]:
        of_valid = self.valid_diversity.of(group)
        return self.diversity.of(group) | {f"valid_{k}": v for k, v in of_valid.items()}


def figures_of(facts: Facts) -> dict[str, Any]:
    runs, validity = facts.runs, facts.judgement and Validity(facts.judgement)
    places = [(index, number) for index, run in enumerate(runs) for number in range(len(run.arms))]
    assistance = Assistance(facts.judgement.arms if facts.judgement else [])
    outcomes = facts.judgement.outcomes if facts.judgement else {}
    arms = [
        _arm(facts, *place)
        | UNJUDGED
        | NO_AGREEMENT
        | (validity.of_arm(n) if validity else {})
        | assistance.count(n if validity else None)
        for n, place in enumerate(places)
    ]
    totals = {key: sum(arm[key] for arm in arms) for key in (*COUNTS, "seconds", "repeated_seeds")}
    return {
        "version": REPORT_VERSION,
        **totals,
        "seeds_per_candidate": ratio(totals["seeds"], totals["candidates"]),
        **(validity.totals() if validity else UNJUDGED | NO_AGREEMENT | NO_VOTES),
        **scored_figures([(runs[index], number) for index, number in places]),
        **assistance.count(),
        **facts.distances(EVERYTHING),
        "diversity_caveat": facts.diversity.caveat or facts.valid_diversity.caveat,
        "arms": arms,
        "frontiers": list(frontiers(runs, facts.stores, outcomes)),
        "runs": [
            _run(run)
            | {
                "weaknesses": weaknesses(run, store, outcomes),
                "referee_check": assistance.check(run),
            }
            for run, store in zip(runs, facts.stores, strict=True)
        ],
    }


def _arm(facts: Facts, index: int, number: int) -> dict[str, Any]:
    run = facts.runs[index]
    arm, recipes = run.arms[number], [c.recipe for c in run.candidates if c.arm == number]
    ladder = [
        {
            "psi": psi,
            "candidates": sum(recipe.psi >= psi for recipe in recipes),
            "diversity": facts.diversity.of(group_name(index, number, psi))["diversity"],
        }
        for psi in rungs(run, number)
    ]
    trials = trials_of(run, facts.stores[index], number)
    return {
        "run": str(run.folder),
        "label": arm["name"] if len(facts.runs) == 1 else f"{run.folder}: {arm['name']}",
        **arm,
        "seeds_per_candidate_interval": seeds_per_find_interval(
            trials, [r.seed.number for r in recipes]
        ),
        **scored_figures([(run, number)]),
        **facts.distances(group_name(index, number)),
        "ladder": ladder,
    }


def _run(run: Tally) -> dict[str, Any]:
    candidates = Counter((c.label, c.predicted) for c in run.candidates)
    pairs = sorted(run.flip_pairs, key=lambda p: (-candidates[p], -run.flip_pairs[p], p))
    return {
        "run": str(run.folder),
        "complete": run.is_complete,
        "seeds_searched": run.seeds_searched,
        "seeds_planned": run.seeds_planned,
        "target": run.settings.search.target,
        "class_names": list(run.settings.names),
        "models": run.models,
        "notice": run.settings.generator.notice,
        "preflight": run.preflight
        and run.preflight | {"overridden": bool(run.preflight["problems"])},
        "class_pairs": [
            {
                "class": p[0],
                "predicted": p[1],
                "flips": run.flip_pairs[p],
                "candidates": candidates[p],
            }
            for p in pairs
        ],
    }
