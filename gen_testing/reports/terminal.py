"""The summary that `generate` and `report` print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gen_testing.reports import wording
from gen_testing.reports.tally import Tally
from gen_testing.runs.derived import PICTURES, TABLE

_FUNNEL = ("seeds", "accepted", "salvaged", "flips", "candidates")


def search_summary(run: Tally) -> Iterator[str]:
    yield from _funnel(run)
    if run.candidates:
        yield f"The images are in {run.folder / PICTURES}, and {TABLE} lists them."
    else:
        yield f"To search more seeds: {wording.more_seeds(run)}"
    yield f"Next: gen-testing report {wording.quoted(run.folder)}"


def report_summary(runs: Sequence[Tally], figures: Mapping[str, Any]) -> Iterator[str]:
    for run in runs:
        yield from _funnel(run)
    if figures["diversity"] is not None:
        metric = wording.METRIC_NAMES[figures["diversity_metric"]]
        yield f"Diversity within classes: {figures['diversity']:.3f}, as {metric}."
    elif figures["diversity_metric"]:
        yield "Diversity within classes needs two different candidates of one class."
    if figures["diversity_caveat"]:
        yield figures["diversity_caveat"]
    if figures["candidates"]:
        yield wording.UNCONFIRMED

    wanting = next((run for run in runs if not (run.is_complete and run.candidates)), None)
    if wanting:
        yield f"Wrote {figures['page']}."
        yield f"Next: search on with {wording.more_seeds(wanting)}"
    else:
        yield f"Next: open {figures['page']} and see which candidates still show their class."


def _funnel(run: Tally) -> Iterator[str]:
    found = wording.counted(len(run.candidates), "candidate")
    yield f"{run.folder}: {found} from {wording.counted(run.seeds_searched, 'seed')}\n"
    rows = [["arm", *_FUNNEL, "seeds/candidate"]]
    for arm in run.arms:
        counts = ["" if arm["not_applicable"] else f"{arm[key]:,}" for key in _FUNNEL]
        rows.append([arm["name"], *counts, wording.cost(arm)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield " ".join([name.ljust(first), *map(str.rjust, cells, widths)])
    yield ""
    if status := wording.status(run):
        yield status
