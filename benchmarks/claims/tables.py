"""The experiment's counts and verdicts, as Markdown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.claims import verdicts
from benchmarks.claims.subjects import Subject
from benchmarks.claims.verdicts import FAILS, HOLDS, PROBES, UNDECIDED, Finding, Sweep


class Result(NamedTuple):
    subject: Subject
    sweeps: Mapping[str, Sweep]  # by probe
    findings: Sequence[Finding]


def format_tables(results: Sequence[Result]) -> str:
    stylegan = [result for result in results if not result.subject.is_diffusion]
    diffusion = [result for result in results if result.subject.is_diffusion]
    tables = [_list_counts(group) for group in (stylegan, diffusion) if group]
    tables += [_list_findings(results, PROBES), _list_findings(results, [None])]
    if stylegan:
        tables.append(_list_overall(stylegan))
    return "\n\n".join(map(_format_table, tables))


def _list_counts(results: Sequence[Result]) -> Iterator[list[str]]:
    levels = {psi for result in results for sweep in result.sweeps.values() for psi in sweep}
    fixed = sorted(levels - {None}, reverse=True)
    yield ["Kept/candidates", "Seeds a cell", *map(str, fixed), "Adaptive", "Its renders a kept"]
    for probe in PROBES:
        for subject, sweeps, _ in results:
            sweep = sweeps[probe]
            counts = {psi: f"{c.kept}/{c.is_candidate.sum()}" for psi, c in sweep.items()}
            adaptive = sweep[None]
            renders = adaptive.renders.sum()
            cost = f"{renders / adaptive.kept:,.0f}" if adaptive.kept else f"none in {renders:,}"
            cells = [counts.get(psi, "") for psi in (*fixed, None)]
            yield [f"{subject.title}, {probe}", f"{adaptive.seeds:,}", *cells, cost]


def _list_findings(results: Sequence[Result], probes: Sequence[str | None]) -> Iterator[list[str]]:
    yield ["", *(finding.claim for finding in results[0].findings if finding.probe == probes[0])]
    for probe in probes:
        for subject, _, findings in results:
            title = f"{subject.title}, {probe}" if probe else subject.title
            yield [title, *(format_finding(f) for f in findings if f.probe == probe)]


def format_finding(finding: Finding) -> str:
    if finding.estimate is None:
        return f"{finding.verdict}: too few kept"
    digits = 0 if finding.estimate.high - finding.estimate.low >= 100 else 1
    value, low, high = (f"{x:+.{digits}f}".replace("-", "−") for x in finding.estimate)
    unit = "%" if finding.claim == verdicts.DIVERSITY else ""
    verdict = finding.verdict if finding.verdict == UNDECIDED else f"**{finding.verdict}**"
    return f"{value}{unit} ({low} to {high}) {verdict}"


def _list_overall(results: Sequence[Result]) -> Iterator[list[str]]:
    by_claim = defaultdict(list)
    for result in results:
        for finding in result.findings:
            by_claim[finding.claim, finding.probe].append(finding.verdict)
    yield ["Claim", "Probe", "Verdict", "Rows for", "Against", "Undecided"]
    for (claim, probe), rows in by_claim.items():
        counts = Counter(rows)
        tally = [str(counts[verdict]) for verdict in (HOLDS, FAILS, UNDECIDED)]
        yield [claim, probe or "", verdicts.combine(rows), *tally]


def _format_table(rows: Iterable[list[str]]) -> str:
    header, *body = rows
    lines = [f"| {' | '.join(row)} |" for row in (header, *body)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)
