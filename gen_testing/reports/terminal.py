"""The summary that `generate` and `report` print."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unicodedata import combining, east_asian_width

from gen_testing.reports import analysis_wording, wording
from gen_testing.reports.counts import Tally
from gen_testing.store.derived_files import PICTURES, TABLE
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count, printable_line, quote_path

_FUNNEL = ("seeds", "accepted", "salvaged", "flips", "candidates")


def search_summary(run: Tally) -> Iterator[str]:
    return map(printable_line, _search_lines(run))


def report_summary(runs: Sequence[Tally], figures: Mapping[str, Any]) -> Iterator[str]:
    return map(printable_line, _report_lines(runs, figures))


def _search_lines(run: Tally) -> Iterator[str]:
    yield from _funnel(run)
    if run.candidates:
        yield f"The images are in {run.folder / PICTURES}, and {TABLE} lists them."
    elif any(arm["accepted"] for arm in run.arms):
        yield f"To search more seeds: {wording.more_seeds(run)}"
    yield f"Next: gen-testing report {quote_path(run.folder)}"


def _report_lines(runs: Sequence[Tally], figures: Mapping[str, Any]) -> Iterator[str]:
    for run, facts in zip(runs, figures["runs"], strict=True):
        yield from _funnel(run)
        names = run.settings.names
        if groups := [
            f"{names[g['class']]} read as {class_name(g['predicted'], names)} ({g['images']:,})"
            for g in facts["weaknesses"][:3]
        ]:
            yield f"The largest weaknesses: {'; '.join(groups)}."
    if len(runs) > 1:
        found, seeds = (
            format_count(figures["candidates"], "candidate"),
            format_count(figures["seeds"], "seed"),
        )
        yield f"Together: {found} from {seeds}, counted once per arm."
    yield from map(analysis_wording.frontier, figures["frontiers"])
    if figures["vote_origin"]:
        yield from _verdicts(figures)
    if figures["candidates"]:
        yield wording.whose_votes(figures)
    if figures["diversity"] is not None:
        metric = wording.METRIC_NAMES[figures["diversity_metric"]]
        yield f"Diversity within classes: {figures['diversity']:.3f}, as {metric}."
    elif figures["diversity_metric"]:
        yield "Diversity within classes needs two different candidates of one class."
    if figures["diversity_caveat"]:
        yield figures["diversity_caveat"]
    yield f"Wrote {figures['page']}."
    yield f"Next: {_next_step(runs, figures)}"


def _next_step(runs: Sequence[Tally], figures: Mapping[str, Any]) -> str:
    if unfinished := [run for run in runs if not run.is_complete]:
        return f"finish the search with {wording.more_seeds(unfinished[0])}"
    if not figures["candidates"]:
        if not figures["accepted"]:
            return "mend the classifier's input or output, and generate into a new folder."
        return f"search on with {wording.more_seeds(runs[0])}"
    if figures["vote_origin"] == "person" and not figures["answers_wanted"]:
        folders = " ".join(quote_path(run.folder) for run in runs)
        can_export = figures["valid"] and len({run.domain for run in runs}) == 1
        keep = f" To keep the faults: gen-testing export {folders} --out suite" * bool(can_export)
        return f"open {figures['page']}; judging is complete.{keep}"
    together = defaultdict(list)  # only runs with the same classes and size share a queue
    for run in (run for run in runs if run.candidates):
        together[run.domain].append(quote_path(run.folder))
    commands = (f"gen-testing annotate {' '.join(folders)}" for folders in together.values())
    return f"open it, then have two people judge the candidates: {'; '.join(commands)}"


def _funnel(run: Tally) -> Iterator[str]:
    found = format_count(len(run.candidates), "candidate")
    cutoff = f", cutoff {run.settings.search.cutoff}" if run.settings.search.cutoff else ""
    seeds = format_count(
        max(arm["seeds"] for arm in run.arms), "further seed" if run.is_repeating else "seed"
    )
    yield f"{run.folder}: {found} from {seeds}{cutoff}"
    yield from wording.remarks(run)
    rows = [["arm", *_FUNNEL, "seeds/candidate", "est. valid" * run.has_referee]]
    accepted = Counter(c.arm for c in run.candidates if run.is_estimated_valid(c))
    for number, arm in enumerate(run.arms):
        counts = ["" if arm["not_applicable"] else f"{arm[key]:,}" for key in _FUNNEL]
        estimated = f"{accepted[number]:,}" if run.has_referee and arm["seeds"] else ""
        rows.append([arm["name"], *counts, wording.cost(arm), estimated])
    yield from _table(rows)


def _verdicts(figures: Mapping[str, Any]) -> Iterator[str]:
    found = format_count(figures["valid"] or 0, wording.valid_noun(figures))
    yield f"{found} among {figures['validated']:,} judged{wording.repeats(figures)}"
    counts = ("validated", "valid", "disputed")
    rows = [["arm", "judged", "valid", "disputed", "seeds/valid", "95% interval", "with disputed"]]
    for arm in (arm for arm in figures["arms"] if arm["seeds"]):
        interval = wording.interval(arm["seeds_per_valid_interval"])
        best = wording.amount(arm["seeds_per_valid_with_disputed"]) if arm["disputed"] else ""
        cells = ["" if arm[key] is None else f"{arm[key]:,}" for key in counts]
        rows.append([arm["label"], *cells, wording.cost_of_valid(arm), interval, best])
    yield from _table(rows)
    if figures["basis"] in ("sample", "bound"):
        yield wording.BASIS_NOTES[figures["basis"]]
    if figures["assisted_valid"] is not None:
        count, interval = figures["assisted_valid"], figures["assisted_valid_interval"]
        yield (
            f"With the referee's scores, an estimated {wording.amount(count)} of all "
            f"{figures['candidates']:,} candidates are valid {wording.interval(interval)}."
        )
    yield from filter(None, [wording.refutation(figures)])
    if figures["answers_wanted"]:
        yield f"Answers still wanted: at least {figures['answers_wanted']:,}."
    for record in figures["validators"]:
        if record["inattentive"] and not record["excluded"]:
            passed = f"{record['checks_passed']} of {record['checks']}"
            yield f"Warning: {record['name']} passed only {passed} attention checks."
    raw, kappa, alpha = (
        wording.distance(figures[key])
        for key in ("raw_agreement", "cohen_kappa", "krippendorff_alpha")
    )
    yield f"Agreement: raw {raw}, Cohen's κ {kappa}, Krippendorff's α {alpha}."


def _table(rows: list[list[str]]) -> Iterator[str]:
    rows = [list(map(printable_line, row)) for row in rows]
    first, *widths = (max(map(_width, column)) for column in zip(*rows, strict=True))
    yield ""
    for name, *cells in rows:
        padded = name + " " * (first - _width(name))
        yield " ".join([padded, *map(str.rjust, cells, widths)]).rstrip()
    yield ""


def _width(text: str) -> int:
    """In a terminal's columns."""
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
