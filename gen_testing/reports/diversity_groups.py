"""The sets of candidates whose diversity a report shows."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from gen_testing.reports.counts import RunCounts
from gen_testing.store.reader import Domain

EVERYTHING = "all"


class Member(NamedTuple):
    """One candidate in one set."""

    domain: str  # images of different domains (size, classes) are never compared
    label: int
    image: str
    source: str | None
    group: str


def format_group_name(run: int, arm: int, down_to: float | None = None) -> str:
    return f"run {run}, arm {arm}" + ("" if down_to is None else f", down to {down_to}")


def get_ladder(run: RunCounts, arm: int) -> tuple[float, ...]:
    """An adaptive arm is also shown as if its ladder had ended at each rung."""
    is_adaptive = run.arms[arm]["schedule"] == "adaptive" and not run.settings.is_scan
    return run.settings.search.ladder if is_adaptive else ()


def iter_members(runs: Sequence[RunCounts], only: Container[str] | None = None) -> Iterator[Member]:
    """Of all candidates, or of those whose ids are in `only`."""
    domains: dict[Domain, str] = {}
    for index, run in enumerate(runs):
        domain = domains.setdefault(run.domain, str(len(domains)))
        for c in (c for c in run.candidates if only is None or c.id in only):
            reached = [
                psi for psi in get_ladder(run, c.arm) if c.recipe.psi >= psi and only is None
            ]
            for group in (
                EVERYTHING,
                *(format_group_name(index, c.arm, to) for to in (None, *reached)),
            ):
                yield Member(domain, c.label, c.image, c.source_image, group)
