"""The report's numbers, shaped as its JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gen_testing.reports.diversity import Diversity
from gen_testing.reports.groups import EVERYTHING, group_name, rungs
from gen_testing.reports.tally import COUNTS, Tally, ratio

REPORT_VERSION = 1

# Only people's votes can fill these in.
_UNJUDGED = {"validated": 0} | dict.fromkeys(
    ("valid", "seeds_per_valid", "cohen_kappa", "krippendorff_alpha")
)


def figures_of(runs: Sequence[Tally], diversity: Diversity) -> dict[str, Any]:
    arms = [
        _arm(run, index, number, diversity)
        for index, run in enumerate(runs)
        for number in range(len(run.arms))
    ]
    totals = {key: sum(arm[key] for arm in arms) for key in (*COUNTS, "seconds")}
    return {
        "version": REPORT_VERSION,
        **totals,
        "seeds_per_candidate": ratio(totals["seeds"], totals["candidates"]),
        **_UNJUDGED,
        **diversity.of(EVERYTHING),
        "diversity_caveat": diversity.caveat,
        "arms": arms,
        "runs": list(map(_run, runs)),
    }


def _arm(run: Tally, index: int, number: int, diversity: Diversity) -> dict[str, Any]:
    found_at = [c.recipe.psi for c in run.candidates if c.arm == number]
    ladder = [
        {
            "psi": psi,
            "candidates": sum(at >= psi for at in found_at),
            "diversity": diversity.of(group_name(index, number, psi))["diversity"],
        }
        for psi in rungs(run, number)
    ]
    measured = diversity.of(group_name(index, number))
    return {"run": str(run.folder), **run.arms[number], **_UNJUDGED, **measured, "ladder": ladder}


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
