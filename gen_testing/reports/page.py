"""The report's page: one file, with nothing to fetch."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from markupsafe import Markup

from gen_testing.errors import writing_to
from gen_testing.images import data_uri
from gen_testing.reports import remarks, wording
from gen_testing.reports.counts import CountedRun, Pair
from gen_testing.reports.gallery import Gallery, Selection
from gen_testing.reports.gallery_items import fill_gallery
from gen_testing.reports.model import Summary
from gen_testing.reports.next_steps import list_steps
from gen_testing.reports.sections.base import RunReport, Section, load_section
from gen_testing.reports.sections.errors import choose_worst
from gen_testing.reports.sections.stress import WHAT_THE_SCORE_IS
from gen_testing.reports.totals.diversity import METRIC_NAMES
from gen_testing.reports.totals.search import SSIM_THRESHOLDS
from gen_testing.reports.verdicts import OUTCOME_NAMES, VALID_BY
from gen_testing.runs.examples import ExampleRow, read_examples
from gen_testing.runs.kinds import COMMON_SECTIONS
from gen_testing.runs.report_queries import read_first_frontier_pairs
from gen_testing.utils.formatting import format_percent
from gen_testing.utils.paths import shorten_path
from gen_testing.utils.templating import load_environment
from stylegan2_ada.atomic import write_atomically

_FOLDER = Path(__file__).parent
_SCRIPTS = ("fitting.js", "gallery.js")
_MAX_EXAMPLES = 20
_MAX_FRONTIER_PAIRS = 12
_HELPERS = {
    "percent": format_percent,
    "percent_range": wording.format_rate_interval,
    "wording": wording,
    "what_the_score_is": WHAT_THE_SCORE_IS,
}


def render_template(name: str, **values: object) -> str:
    """Render a page of templates/ that extends base.html. Its one script is allowed by its hash."""
    script = "".join((_FOLDER / "templates" / name).read_text("utf-8") for name in _SCRIPTS)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = load_environment(_FOLDER).get_template(f"templates/{name}")
    return template.render(_HELPERS | values, script=script, script_hash=script_hash)


def write_page(summary: Summary, page: Path) -> None:
    content = render_page(summary).encode(errors="replace")
    with writing_to(page):
        write_atomically(page, content, durable=False)


def render_page(summary: Summary) -> str:
    figures, reports, verdicts = summary
    with_psi = [report for report in reports if report.source.has_psi]
    with_field = [report for report in reports if report.run.has_field]
    searched = [report for report in reports if report.run.settings.data_seeds]
    filled = fill_gallery(reports, verdicts)
    values: dict[str, Any] = _HELPERS | {
        "title": ", ".join(report.run.name for report in reports),
        "totals": figures,
        "verdicts": verdicts,
        "reports": reports,
        "several": len(reports) > 1,
        "with_field": with_field,
        "searched": searched,  # the runs in which a probe changes images
        # The researchers' part explains the terms of this run.
        "lead": (with_psi or searched or reports)[0],
        "steps": list(list_steps(summary)),
        "filled": filled,
        "gallery": filled.gallery,
        "select": partial(_select_in_run, filled.gallery),
        "make_pair": Pair,
        "charts": _plot_charts(summary, with_psi),
        "thresholds": SSIM_THRESHOLDS,
        "remarks": remarks,
        "metric_names": METRIC_NAMES,
        "outcome_names": OUTCOME_NAMES,
        "valid_by": VALID_BY,
        "shorten_path": shorten_path,
        "choose_worst": choose_worst,
        "list_examples": _list_examples,
        "list_frontier_pairs": lambda run: read_first_frontier_pairs(
            run.store, _MAX_FRONTIER_PAIRS
        ),
    }
    values["parts"] = _load_macros("templates/parts.html", values)
    values["places"] = _Places(reports, values)
    return render_template("report.html", **values)


class _Places:
    """Fills the places of the page by calling the macros of the sections' templates."""

    def __init__(self, reports: Sequence[RunReport], values: dict[str, Any]) -> None:
        sections = [section for report in reports for section in report.sections]
        common = set(map(load_section, COMMON_SECTIONS))
        sections.sort(key=lambda section: type(section) in common)  # last, also among mixed kinds
        self._sections: dict[str, list[Section]] = defaultdict(list)  # by their template
        for section in sections:
            if section.template and section.is_shown:
                self._sections[section.template].append(section)
        values = values | {"places": self}
        self._macros = {name: vars(_load_macros(name, values)) for name in self._sections}

    def of_page(self, place: str) -> Markup:
        return Markup().join(
            self._macros[template][place](sections)
            for template, sections in self._sections.items()
            if place in self._macros[template]
        )

    def of_run(self, place: str, report: RunReport) -> Markup:
        """The result is empty if no section has anything to say there."""
        texts = (
            self._macros[section.template][place](section)
            for section in report.sections
            if section.template and section.is_shown and place in self._macros[section.template]
        )
        return Markup().join(texts).strip()


def _select_in_run(gallery: Gallery, run: CountedRun, **filters: object) -> Selection:
    return gallery.select(run=run.number if run.runs_in_report > 1 else None, **filters)


def _load_macros(template: str, values: dict[str, Any]) -> object:
    return load_environment(_FOLDER).get_template(template).make_module(values)


def _list_examples(report: RunReport) -> list[ExampleRow]:
    """Return the first example of each class."""
    first = {row.label: row for row in reversed(read_examples(report.run.store))}
    return [first[label] for label in sorted(first)[:_MAX_EXAMPLES]]


def _plot_charts(summary: Summary, reports: Sequence[RunReport]) -> list[dict[str, str | None]]:
    """Return the charts of each data set as data URIs, and under "of" the names of its runs."""
    if not reports:
        return []
    from gen_testing.reports import charts  # imports matplotlib

    figures = summary.figures
    together = defaultdict(list)
    for report in reports:
        together[report.run.domain].append(report.run.name)
    metric = METRIC_NAMES.get(figures.distances.diversity_metric or "", "")
    plotted = []
    for names in together.values():
        arms = [arm for arm in figures.arms if arm.search.run_name in names]
        valid = "valid inputs" if figures.votes.vote_origin else "estimated valid"
        svgs = {
            "yield": charts.plot_yield(arms, "candidates"),
            "valid": charts.plot_yield(arms, valid),
            "diversity": charts.plot_diversity(arms, metric),
        }
        uris = {name: data_uri(svg, "svg+xml") if svg else None for name, svg in svgs.items()}
        plotted.append(uris | {"of": ", ".join(names) if len(together) > 1 else ""})
    return plotted
