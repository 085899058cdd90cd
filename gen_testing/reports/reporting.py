"""`report`: from run folders to figures and a page."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gen_testing.errors import InputError, writing_to
from gen_testing.paths import PathLike, as_path, prepare_file
from gen_testing.reports.diversity import diversity_of
from gen_testing.reports.figures import figures_of
from gen_testing.reports.tally import Tally, tally
from gen_testing.runs.derived import PAGE
from gen_testing.runs.store import open_store
from stylegan2_ada.files import write_atomically

_COMPARISON = "comparison.html"


def report(
    *runs: PathLike,
    out: PathLike | None = None,
    alexnet: PathLike | None = None,
    offline: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write the HTML report, and return the figures that `gen-testing report --json` prints.

    Args:
        runs: One or more run folders.
        out: The page: report.html in the run, or for several comparison.html in the first.
        alexnet: torchvision's AlexNet weights (.pth or .safetensors), in place of a download.
        offline: Download nothing.
        quiet: Show no progress.
    """
    return write_report(runs, out, alexnet, offline=offline, quiet=quiet)[1]


def write_report(
    runs: Sequence[PathLike],
    out: PathLike | None,
    alexnet: PathLike | None,
    *,
    offline: bool,
    quiet: bool,
) -> tuple[list[Tally], dict[str, Any]]:
    distinct: dict[str, Path] = {}
    for folder in map(as_path, runs):
        distinct.setdefault(os.path.realpath(folder), folder)
    folders = list(distinct.values())
    if not folders:
        raise InputError("No run is named. Name the --out folder of `gen-testing generate`.")
    page = as_path(out) if out else folders[0] / (PAGE if len(folders) == 1 else _COMPARISON)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is an HTML page, so {page} must end in .html.")

    with ExitStack() as stack:
        stores, tallies = [], []
        for folder in folders:
            stores.append(stack.enter_context(open_store(folder)))
            tallies.append(tally(stores[-1]))
        prepare_file(page)
        holder = {
            image: store
            for run, store in zip(tallies, stores, strict=True)
            for candidate in run.candidates
            for image in (candidate.image, candidate.source_image)
        }
        diversity = diversity_of(
            tallies,
            lambda image: holder[image].pixels(image),
            as_path(alexnet) if alexnet else None,
            offline=offline,
            quiet=quiet,
        )
        figures = figures_of(tallies, diversity) | {"page": str(page)}

        from gen_testing.reports.page import render_page  # matplotlib is slow to import

        content = render_page(tallies, stores, figures)
    with writing_to(page):
        write_atomically(page, content.encode(errors="replace"), durable=False)
    return tallies, figures
