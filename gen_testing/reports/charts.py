"""Yield and diversity against ψ, as SVG."""

import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888")
_GREY = "#767f8a"  # legible on a light page and on a dark one
_STYLE: Any = {
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "text.color"), _GREY),
    **dict.fromkeys(("xtick.color", "ytick.color"), _GREY),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "svg.hashsalt": "gen-testing",  # the same ids, and so the same page, every time
    "text.parse_math": False,
}

Arm = Mapping[str, Any]
Value = Callable[[Arm, Mapping[str, Any]], float | None]  # of an arm, and of one of its points


def plot_yield(arms: Sequence[Arm], key: str, noun: str) -> bytes | None:
    """The scale is logarithmic, since probes differ a hundredfold."""

    def value(arm: Arm, point: Mapping[str, Any]) -> float | None:
        if arm[key] is None:
            return None
        # Where only a sample is judged, each of its valid inputs stands for several.
        count = point[key] if key in point else point["valid"] * arm[key] / max(arm["valid"], 1)
        return float(1000 * count / arm["seeds"])

    return _plot(arms, value, f"{noun} per 1,000 seeds", is_logarithmic=True)


def plot_diversity(arms: Sequence[Arm], metric: str) -> bytes | None:
    return _plot(arms, lambda _, point: point["diversity"], metric)


def _plot(
    arms: Sequence[Arm], value: Value, label: str, *, is_logarithmic: bool = False
) -> bytes | None:
    """A solid line through the fixed arms of a probe, and a dashed one down its ladder."""
    several = len({arm["run"] for arm in arms}) > 1
    colours: dict[str, str] = {}
    lines: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for arm in arms:
        name = f"{arm['probe']} ({arm['run_name']})" if several else arm["probe"]
        name += "" if arm["screened"] else ", not screened"
        colours.setdefault(name, _COLOURS[len(colours) % len(_COLOURS)])
        for point in (arm["ladder"] or [arm]) if arm["seeds"] else []:
            if (y := value(arm, point)) is not None:
                lines[name, arm["schedule"]].append((point["psi"], y))
    if not lines:
        return None

    with rc_context(_STYLE):
        figure = Figure(figsize=(5.4, 3.4 + 0.1 * len(lines)), layout="constrained")
        axes = figure.subplots()
        for (name, schedule), points in lines.items():
            axes.plot(
                *zip(*points, strict=True),
                "o-" if schedule == "fixed" else ".--",
                color=colours[name],
                label=f"{name}, {schedule}",
                clip_on=False,
            )
        every_psi = [point["psi"] for arm in arms for point in arm["ladder"] or [arm]]
        axes.set_xlim(max(every_psi) + 0.02, min(every_psi) - 0.02)
        highest = max(y for points in lines.values() for _, y in points)
        if is_logarithmic:
            axes.set_yscale("symlog", linthresh=1, linscale=0.3)
            axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_ylim(0, max(1.5 * highest, 10) if is_logarithmic else 1.1 * highest or 1)
        axes.set(xlabel="ψ (stronger truncation to the right)", ylabel=label)
        axes.grid(axis="y", color=_GREY, alpha=0.25)
        figure.legend(
            loc="outside lower center",
            ncols=1 if several or len(lines) < 3 else 2,
            frameon=False,
            fontsize=9,
        )
        content = io.BytesIO()
        figure.savefig(
            content,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    return content.getvalue()
