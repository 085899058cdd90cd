"""Yield and diversity against ψ, as SVG."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from gen_testing.reports.model import ArmFigures
from gen_testing.reports.totals.diversity import Rung

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888")
GREY = "#767f8a"  # legible on a light page and on a dark one
STYLE: Any = {
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "text.color"), GREY),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "svg.hashsalt": "gen-testing",  # the same ids, and so the same page, every time
    "text.parse_math": False,
}

Value = Callable[[ArmFigures, Rung], float | None]  # at one point of an arm


def _estimate_valid(arm: ArmFigures, point: Rung) -> float | None:
    """Where only a sample is judged, each of its valid inputs stands for several."""
    if arm.judged.valid_estimate is None:
        return None
    return (point.valid or 0) * arm.judged.valid_estimate / (arm.judged.valid or 1)


_COUNTS: dict[str, Value] = {
    "candidates": lambda _, point: point.candidates,
    "estimated valid": lambda _, point: point.estimated_valid,
    "valid inputs": _estimate_valid,
}


def plot_yield(arms: Sequence[ArmFigures], noun: str) -> bytes | None:
    """Plot one of `_COUNTS`. The scale is logarithmic, since probes differ a hundredfold."""

    def value(arm: ArmFigures, point: Rung) -> float | None:
        count = _COUNTS[noun](arm, point)
        return None if count is None else 1000 * count / arm.counts.seeds

    return _plot(arms, value, f"{noun} per 1,000 seeds", is_logarithmic=True)


def plot_diversity(arms: Sequence[ArmFigures], metric: str) -> bytes | None:
    return _plot(arms, lambda _, point: point.diversity, metric)


def _list_points(arm: ArmFigures) -> list[Rung]:
    """Return the ladder of an adaptive arm, or the one point of a fixed arm."""
    if arm.search.psi is None:
        return arm.ladder
    point = Rung(
        psi=arm.search.psi,
        candidates=arm.counts.candidates,
        valid=arm.judged.valid,
        estimated_valid=arm.estimates.estimated_valid,
        diversity=arm.distances.diversity,
    )
    return [point]


def _make_figure(legend_rows: int) -> Figure:
    """Set the margins in inches. A layout engine would draw the figure twice more to find them."""
    width = 5.4
    below = 0.65 + 0.19 * legend_rows
    height = below + 2.7
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        left=0.9 / width, right=1 - 0.25 / width, bottom=below / height, top=1 - 0.1 / height
    )
    return figure


def _plot(
    arms: Sequence[ArmFigures], value: Value, label: str, *, is_logarithmic: bool = False
) -> bytes | None:
    """Draw a solid line through the fixed arms of a probe, and a dashed one down its ladder."""
    several = len({arm.search.run for arm in arms}) > 1
    colours: dict[str, str] = {}
    lines: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for arm in arms:
        search = arm.search
        name = f"{search.probe} ({search.run_name})" if several else search.probe
        if not search.screened:
            name += ", not screened"
        colours.setdefault(name, COLOURS[len(colours) % len(COLOURS)])
        for point in _list_points(arm) if arm.counts.seeds else []:
            y = value(arm, point)
            if y is not None:
                lines[name, search.schedule].append((point.psi, y))
    if not lines:
        return None

    with rc_context(STYLE):
        columns = 1 if several or len(lines) < 3 else 2
        figure = _make_figure(legend_rows=math.ceil(len(lines) / columns))
        axes = figure.subplots()
        for (name, schedule), points in lines.items():
            axes.plot(
                *zip(*points, strict=True),
                "o-" if schedule == "fixed" else ".--",
                color=colours[name],
                label=f"{name}, {schedule}",
                clip_on=False,
            )
        every_psi = [point.psi for arm in arms for point in _list_points(arm)]
        axes.set_xlim(max(every_psi) + 0.02, min(every_psi) - 0.02)
        highest = max(y for points in lines.values() for _, y in points)
        if is_logarithmic:
            axes.set_yscale("symlog", linthresh=1, linscale=0.3)
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.set_ylim(0, max(1.5 * highest, 10))
        else:
            axes.set_ylim(0, 1.1 * highest or 1)
        axes.set(xlabel="ψ (stronger truncation to the right)", ylabel=label)
        axes.grid(axis="y", color=GREY, alpha=0.25)
        figure.legend(loc="lower center", ncols=columns, frameon=False, fontsize=9)
        content = io.BytesIO()
        figure.savefig(
            content,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    return content.getvalue()
