"""`report`: from run folders to figures, a page and tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError
from gen_testing.reports import terminal
from gen_testing.reports.counts import count_runs
from gen_testing.reports.distances import DiversityMeter
from gen_testing.reports.model import Summary, summarize
from gen_testing.reports.page import write_page
from gen_testing.reports.results import Report, Scanned
from gen_testing.reports.sections.base import RunReport
from gen_testing.reports.tables import write_tables
from gen_testing.reports.verdicts import Verdicts, collect_verdicts
from gen_testing.runs.database import open_stores
from gen_testing.runs.derived_files import PAGE, restore_derived
from gen_testing.runs.store import Store
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.paths import PathLike, as_path, prepare_file

_COMPARISON = "comparison.html"


def report(
    *runs: PathLike,
    out: PathLike | None = None,
    tables: PathLike | None = None,
    origin: str | None = None,
    alexnet: PathLike | None = None,
    offline: bool = False,
    quiet: bool = False,
) -> Report:
    """Write the HTML report, and return the figures that `gen-testing report --json` prints.

    Args:
        runs: One or more run folders.
        out: The page: report.html in the run, or for several comparison.html in the first.
        tables: A folder for the tables as CSV and LaTeX.
        origin: Whose votes count: "person", "model" or "simulated". By default the first of
            these that has any.
        alexnet: torchvision's AlexNet weights (.pth or .safetensors), in place of a download.
        offline: Download nothing.
        quiet: Show no progress.

    Returns:
        The totals, with the same keys for each of `arms`, and the path of the `page`. It prints
        as the command does.

    Example:
        >>> result = gen_testing.report("runs/mnist", offline=True)
        >>> cost = result.seeds_per_candidate
    """
    meter = DiversityMeter(None if alexnet is None else as_path(alexnet), offline, quiet)
    with open_stores(runs) as stores:
        page = _prepare_page_path(stores, out)
        if tables is not None:
            prepare_file(as_path(tables) / "funnel.csv")
        summary = _write_page(stores, page, origin, meter)
        if tables is not None:
            write_tables(summary.figures, as_path(tables))
        return Report.of(summary, page, terminal.format_report(summary, page))


def report_scan(folder: Path) -> Scanned:
    """Write the page of a finished scan, and return the result of `scan`."""
    with open_stores([folder]) as stores:
        page = _prepare_page_path(stores, None)
        # Diversity would need a further network, and says little about the user's own photos.
        summary = _write_page(stores, page, origin=None, meter=None)
        return Scanned.of(summary, page, terminal.format_scan(summary, page))


def read_figures(folder: Path) -> dict[str, Any]:
    """Return the report's JSON for one run, without diversity. Nothing is written."""
    with open_stores([folder]) as stores:
        runs = count_runs(stores)
        return summarize(runs, collect_verdicts(runs, None)).figures.model_dump()


def describe_search(folder: Path) -> str:
    """Return the text that `generate` prints."""
    with open_stores([folder]) as stores:
        (run,) = count_runs(stores)
        lines = terminal.format_search(RunReport(run, Verdicts()))
        return "\n".join(map(printable_line, lines))


def _write_page(
    stores: Sequence[Store], page: Path, origin: str | None, meter: DiversityMeter | None
) -> Summary:
    for store in stores:
        restore_derived(store)
    runs = count_runs(stores)
    summary = summarize(runs, collect_verdicts(runs, origin), meter)
    write_page(summary, page)
    return summary


def _prepare_page_path(stores: Sequence[Store], out: PathLike | None) -> Path:
    usual = stores[0].folder / (PAGE if len(stores) == 1 else _COMPARISON)
    page = usual if out is None else as_path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is an HTML page, so {page} must end in .html.")
    prepare_file(page)
    return page
