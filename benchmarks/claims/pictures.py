"""The plot of seeds per kept input against ψ, and sheets of kept inputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.claims.cells import Cell, estimate_seeds_per_kept
from benchmarks.claims.tables import Result
from benchmarks.claims.verdicts import PROBES, Sweep
from gen_testing.reports.charts import COLOURS, GREY, STYLE
from gen_testing.utils.pictures import contact_sheet

_SHEET_COLUMNS = 20


def plot_costs(results: Sequence[Result], file: Path) -> None:
    """Draw a panel for each subject, with those of one data set in a column."""
    datasets = list(dict.fromkeys(r.subject.dataset for r in results if not r.subject.is_diffusion))
    grid = [
        [f"{dataset}-{variant}" for dataset in datasets] + [last]
        for variant, last in (("bundled", "cifar10-diffusion"), ("weak", "legend"))
    ]
    with rc_context(STYLE):
        figure = Figure(figsize=(3.1 * len(grid[0]), 6), layout="constrained")
        panels = figure.subplot_mosaic(grid)
        for subject, sweeps, _ in results:
            axes = panels.pop(subject.name)
            axes.set_title(subject.title, fontsize=10)
            _draw_panel(axes, [sweeps[probe] for probe in PROBES])
        for axes in panels.values():
            axes.set_axis_off()
        panels["legend"].legend(handles=_list_legend(), loc="center", frameon=False)
        figure.supxlabel("ψ (stronger truncation to the right), and A for adaptive", fontsize=10)
        figure.supylabel("Seeds per kept input, model-labelled (lower is better)", fontsize=10)
        figure.savefig(file, dpi=110)


def _list_legend() -> list[Line2D]:
    lines = [
        Line2D([], [], color=colour, marker="o", label=probe)
        for probe, colour in zip(PROBES, COLOURS, strict=False)
    ]
    lines.append(Line2D([], [], color=GREY, marker="|", ms=14, ls="", label="95% interval"))
    lines.append(Line2D([], [], color=GREY, marker="^", ls="", label="none kept: lower bound"))
    return lines


def _draw_panel(axes: Axes, sweeps: Sequence[Sweep]) -> None:
    fixed = sorted({psi for sweep in sweeps for psi in sweep} - {None}, reverse=True)
    places = {psi: float(place) for place, psi in enumerate(fixed)} | {None: len(fixed) + 0.3}
    for sweep, colour, shift in zip(sweeps, COLOURS, (-0.07, 0.07), strict=False):
        costs = {psi: _draw_cell(axes, places[psi] + shift, c, colour) for psi, c in sweep.items()}
        line = [(places[psi] + shift, costs[psi]) for psi in fixed if psi in sweep]
        axes.plot(*zip(*line, strict=True), color=colour)
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_xticks(list(places.values()), [*map(str, fixed), "A"])
    axes.grid(axis="y", color=GREY, alpha=0.25)


def _draw_cell(axes: Axes, place: float, cell: Cell, colour: str) -> float:
    """Draw the cost with its interval, and return it, or NaN if nothing was kept."""
    cost, (low, high) = estimate_seeds_per_kept(cell)
    if cost is None:
        axes.plot(place, low, "^", color=colour)
        return np.nan
    axes.vlines(place, low, high or cost, color=colour, linewidth=1)
    axes.plot(place, cost, "o", color=colour, markersize=4)
    return cost


def write_sheet(result: Result, class_names: Sequence[str], file: Path) -> None:
    """Show a random sample of each class's kept inputs, over all arms of each probe."""
    random = np.random.default_rng(0)
    rows = {}
    for probe, sweep in result.sweeps.items():
        images = [image for cell in sweep.values() for image in cell.images]
        labels = np.concatenate([cell.labels[cell.is_kept] for cell in sweep.values()])
        for label in np.unique(labels):
            own = random.permutation(np.flatnonzero(labels == label))
            heading = f"{probe}, {class_names[label]} ({len(own)})"
            rows[heading] = [images[index] for index in own[:_SHEET_COLUMNS]]
    if not rows:
        return
    height, width, _ = next(iter(rows.values()))[0].shape
    grid = np.full((len(rows), _SHEET_COLUMNS, height, width, 3), 255, np.uint8)
    for row, images in zip(grid, rows.values(), strict=True):
        row[: len(images)] = images
    contact_sheet(grid, list(rows), [""] * _SHEET_COLUMNS).save(file)
