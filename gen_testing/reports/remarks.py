"""Cautions about the state of a run, which stand above its figures. Most may be None."""

from collections.abc import Sequence

from gen_testing.probes.field import FIELD_PROBE
from gen_testing.reports.counts import CountedRun, sum_counts
from gen_testing.reports.totals.validation import Votes
from gen_testing.utils.formatting import format_count

OVERRIDDEN = "The preflight failed and was overridden, so these results may mean nothing."


def describe_override(run: CountedRun) -> str | None:
    if not run.preflight.get("problems"):
        return None
    return " ".join([OVERRIDDEN, *run.preflight["problems"]])


def describe_status(run: CountedRun) -> str | None:
    """Say where a run stands, unless it has simply searched all of its seeds."""
    target = run.settings.search.target
    noun = run.kind.seed_noun
    searched = format_count(run.seeds_searched, noun)
    counts = sum_counts([arm for arm in run.counted_arms if arm.stored.probe != FIELD_PROBE])
    if counts.seeds and not counts.accepted and not counts.repeated_seeds:
        return (
            f"No {noun} was accepted, so this says nothing of the classifier's robustness. Check "
            "its preprocessing and its outputs with `gen-testing doctor`."
        )
    if not run.is_complete:
        if not run.seeds_searched:
            return f"Unfinished: no {noun} is searched yet."
        planned = format_count(run.seeds_planned, noun)
        return f"Unfinished: {run.seeds_searched:,} of {planned} are searched."
    if run.target_reached:
        return f"The target of {target:,} was reached within {searched}. A higher --target goes on."
    if target:
        return f"The target of {target:,} was not reached within the limit of {searched}."
    return None


def describe_overlap(run: CountedRun) -> str | None:
    if not run.counts.repeated_seeds:
        return None
    seeds = format_count(run.counts.repeated_seeds, run.kind.seed_noun)
    arms = f"over all {run.kind.arm_noun}s"
    candidates = format_count(run.repeated_candidates, "candidate")
    return f"Left out, since another run has the same: {seeds} {arms}, and {candidates}."


def describe_votes(votes: Votes, runs: Sequence[CountedRun]) -> str:
    """Say whose votes count. Unlike other candidates, a field photo may be read right."""
    if votes.vote_origin is None and any(run.field_candidates for run in runs):
        return "No votes are counted yet, so people have confirmed no candidate."
    return votes.describe_origin()


def describe_guided(run: CountedRun) -> str | None:
    """Name the guided probe's target class, and say what to try if it found nothing."""
    arms = [arm.counts for arm in run.counted_arms if arm.stored.probe == "guided"]
    target = run.settings.probe.guided.target_class
    sentences = []
    if arms and target is not None:
        name = run.class_names[target]
        sentences.append(f"Guided aims for the wrong answer {name!r} (index {target}).")
        if target in run.settings.labels:
            sentences.append("That class's own seeds count in its costs, and cannot yield.")
    if any(arm.accepted for arm in arms) and not any(arm.candidates for arm in arms):
        sentences.append(
            "Guided found nothing, and more seeds may not change that. It needs a classifier that "
            "gives graded scores, and a referee that draws no warning from `gen-testing doctor`. "
            "If it has both, raise probe.guided.budget or lower probe.guided.sure, in a new run."
        )
    return " ".join(sentences) or None
