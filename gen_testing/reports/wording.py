"""Phrases that the terminal and the page share."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gen_testing.ranges import MAX_INTEGER
from gen_testing.reports.tally import Tally
from gen_testing.reports.weights import FALLBACK, LPIPS

METRIC_NAMES = {LPIPS: "LPIPS (AlexNet)", FALLBACK: "ResNet-18 feature distance"}
UNCONFIRMED = (
    "Nobody has judged these images yet. A candidate fooled the classifier and passed "
    "screening, but it may show another class, or nothing."
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def schedule_label(arm: Mapping[str, Any]) -> str:
    return "adaptive" if arm["psi"] is None else f"ψ = {arm['psi']:g}"


def cost(arm: Mapping[str, Any]) -> str:
    """Seeds per candidate."""
    if arm.get("not_applicable"):
        return "not applicable"
    if not arm["candidates"]:
        return f"none in {counted(arm['seeds'], 'seed')}"
    return f"{arm['seeds_per_candidate']:,.1f}"


def distance(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def status(run: Tally) -> str | None:
    """Where a run stands, if that is anything but "all its seeds are searched"."""
    target, searched = run.settings.search.target, counted(run.seeds_searched, "seed")
    if not run.is_complete:
        return f"Unfinished: {searched} of {run.seeds_planned:,} are searched."
    if run.target_reached:
        return f"The target of {target:,} was reached within {searched}; a higher --target goes on."
    if target:
        return f"The target of {target:,} was not reached within the limit of {searched}."
    return None


def more_seeds(run: Tally) -> str:
    """The command that finishes the run, or else doubles it."""
    command = f"gen-testing generate --out {quoted(run.folder)}"
    if not run.is_complete:
        return command
    seeds = run.settings.search.seeds
    last = min(seeds.last + len(seeds), MAX_INTEGER)
    return f"{command} --seeds {min(seeds.last + 1, last)}-{last}"


def quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
