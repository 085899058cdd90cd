"""The lines that `generate`, `scan` and `report` print."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gen_testing.reports import remarks
from gen_testing.reports.model import ReportFigures, Summary
from gen_testing.reports.next_steps import list_steps, suggest_next_step
from gen_testing.reports.sections.base import RunReport, Section, Step
from gen_testing.reports.sections.field import Field
from gen_testing.reports.totals.diversity import format_diversity
from gen_testing.reports.wording import format_interval, format_number, format_table
from gen_testing.runs.derived_files import PICTURES, TABLE
from gen_testing.runs.kinds import KINDS, Kind
from gen_testing.utils.formatting import format_count, quote_path


def format_search(report: RunReport) -> Iterator[str]:
    run = report.run
    yield from _format_heading(report)
    for section in report.sections if run.settings.stress.images else [report.source]:
        yield from section.format_lines()
        yield from section.format_cautions()
    if run.candidates:
        yield f"The images are in {run.path / PICTURES}, and {TABLE} lists them."
    yield from report.source.format_advice()
    yield f"Next: gen-testing report {quote_path(run.path)}"


def format_scan(summary: Summary, page: Path) -> Iterator[str]:
    """Yield three paragraphs: the findings, any doubts about them, and what to do next."""
    (report,) = summary.reports
    for section in report.sections:
        yield from section.format_lines()
    cautions = list(_format_scan_cautions(report))
    if cautions:
        yield ""
        yield from cautions
    yield ""
    yield f"{report.source.format_heading()}. Wrote {page}."
    for step in _list_first_steps(summary):
        yield _format_step(step)
        if step.commands:  # later steps build on it, and the page has them
            break
    yield from report.source.format_advice()
    field = report.find(Field)
    has_asked = field is not None and field.told.accuracy is None
    if report.run.candidates and not has_asked:
        folder = quote_path(report.run.path)
        yield f"To have people confirm the finds: gen-testing annotate {folder}"


def _format_scan_cautions(report: RunReport) -> Iterator[str]:
    if remarks.describe_override(report.run):
        yield remarks.OVERRIDDEN
    if not report.run.has_referee and report.run.settings.data_seeds:
        yield "No referee has checked that the finds still show their class."
    for section in report.sections:
        yield from section.format_cautions()


def format_in_full(sections: Iterable[Section]) -> Iterator[str]:
    for section in sections:
        yield from section.format_lines()
        yield from section.format_details()
        yield from section.format_cautions()


def format_report(summary: Summary, page: Path) -> Iterator[str]:
    figures = summary.figures
    kind = _choose_kind(summary)
    has_field = any(report.run.has_field for report in summary.reports)
    for report in summary.reports:
        yield from _format_heading(report)
        yield from format_in_full(report.sections)
    if len(summary.reports) > 1:
        candidates = format_count(figures.counts.candidates, "candidate")
        seeds = format_count(figures.counts.seeds, kind.seed_noun)
        source = "" if has_field else f" from {seeds}, counted once per {kind.arm_noun}"
        yield f"Together: {candidates}{source}."
    yield from (frontier.describe() for frontier in figures.frontiers)
    if figures.votes.vote_origin and (figures.counts.candidates or not has_field):
        yield from _format_verdicts(figures, kind)
    if figures.counts.candidates:
        yield remarks.describe_votes(figures.votes, [report.run for report in summary.reports])
    yield from format_diversity(figures.distances)
    if figures.diversity_caveat:
        yield figures.diversity_caveat
    yield f"Wrote {page}."
    yield from map(_format_step, _list_first_steps(summary))
    text, commands, *_ = suggest_next_step(summary)
    yield f"Next: {text[0].lower()}{text[1:]}: {'; '.join(commands)}"


def _list_first_steps(summary: Summary) -> list[Step]:
    return [step for step in list_steps(summary) if step.is_first]


def _format_step(step: Step) -> str:
    commands = "; ".join(step.exact_commands or step.commands)
    return f"{step.text}: {commands}" if commands else f"{step.text}."


def _format_heading(report: RunReport) -> Iterator[str]:
    yield report.source.format_heading()
    cautions = [
        remarks.describe_override(report.run),
        remarks.describe_status(report.run),
        remarks.describe_overlap(report.run),
        remarks.describe_guided(report.run),
    ]
    yield from filter(None, cautions)


def _choose_kind(summary: Summary) -> Kind:
    """Return the kind whose words suit all the runs. A generator's do for any mixture."""
    kinds = [report.run.kind for report in summary.reports]
    are_alike = len({kind.seed_noun for kind in kinds}) == 1
    return kinds[0] if are_alike else KINDS["generated"]


def _format_verdicts(figures: ReportFigures, kind: Kind) -> Iterator[str]:
    votes = figures.votes
    noun = kind.seed_noun
    yield f"{figures.judged.valid or 0:,} {votes.describe_valid(figures.judged)}"
    costs = [f"{noun}s/valid", "95% interval", "with disputed"]
    rows = [[kind.arm_noun, "judged", "valid", "disputed", *costs]]
    for arm in (arm for arm in figures.arms if arm.counts.seeds):
        judged = arm.judged
        counts = (judged.validated, judged.valid, judged.disputed)
        label = arm.search.label
        if kind.arm_noun == "probe":
            label = label.removesuffix(arm.search.name) + arm.search.probe
        row = [
            label,
            *("" if count is None else f"{count:,}" for count in counts),
            judged.format_seeds_per_valid(arm.counts.seeds, noun),
            format_interval(judged.seeds_per_valid_interval),
            format_number(judged.seeds_per_valid_with_disputed) if judged.disputed else "",
        ]
        rows.append(row)
    yield from format_table(rows)
    for arm in figures.arms:
        cost = arm.describe_field_cost(votes)
        if cost:
            yield f"{arm.search.run}: {cost}" if len(figures.runs) > 1 else cost
    if figures.judged.basis in ("sample", "bound"):
        yield figures.judged.describe_basis()
    if figures.estimates.assisted_valid is not None:
        yield figures.estimates.describe_assisted(figures.counts)
    if votes.short_list:
        yield votes.short_list.describe()
    if votes.answers_wanted:
        yield f"Answers still wanted: at least {votes.answers_wanted:,}."
    yield from (f"Warning: {text}" for text in figures.list_warnings())
    yield figures.agreement.describe()
