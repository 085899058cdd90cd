"""Format the numbers, tables and settings that several pages and commands show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.schema import Settings
from gen_testing.data.framing import FITS
from gen_testing.utils.formatting import format_percent, format_percent_range, printable_line
from gen_testing.utils.paths import shorten_path

_VOTES = {"model": "model-labelled votes", "simulated": "simulated votes"}


def name_votes(origin: str | None) -> str:
    return _VOTES.get(origin or "", "people's answers")


def format_number(value: float | None) -> str:
    if value is None:
        return "–"
    if abs(value) >= 100:
        text = f"{value:,.0f}"
    elif abs(value) >= 1:
        text = f"{value:.1f}"
    else:
        text = f"{value:.2g}"
    return text.replace("-", "−")


def format_rate_interval(bounds: Sequence[float]) -> str:
    """Give a wide interval in whole percents, since its decimals mean nothing."""
    low, high = bounds
    if high - low < 0.2 or low < 0:
        return format_percent_range(bounds)
    return f"{100 * low:.0f}–{high:.0%}"


def format_interval(bounds: Sequence[float | None] | None) -> str:
    if bounds is None:
        return ""
    low, high = bounds
    return f"({format_number(low)} to {'∞' if high is None else format_number(high)})"


def format_schedule(psi: float | None) -> str:
    return "adaptive" if psi is None else f"ψ = {psi:g}"


def format_metric(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def format_error_rate(rate: Mapping[str, Any]) -> str:
    if rate["error_rate"] is None:
        return "–"
    interval = format_percent_range(rate["error_rate_interval"])
    return f"{format_percent(rate['error_rate'])} ({interval})"


def format_path(path: str) -> str:
    """Shorten a path for a command, so that it cannot be taken for a flag."""
    short = shorten_path(path)
    return f"./{short}" if short.startswith("-") else short


def format_argument(value: str | Sequence[float]) -> str:
    return value if isinstance(value, str) else ",".join(f"{number:g}" for number in value)


def format_table(rows: Sequence[Sequence[str]], gap: int = 1) -> Iterator[str]:
    """Yield the lines of a table, between two empty ones. Its first column is aligned left."""
    from rich.console import Console  # slow to import
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(justify="right" if n else "left") for n in range(len(rows[0]))]
    table = Table.grid(*columns, padding=(0, gap))
    for row in rows:
        table.add_row(*(Text(printable_line(cell)) for cell in row))
    yield ""
    for line in Console(width=10**6, height=1).render_lines(table, pad=False):
        yield "".join(segment.text for segment in line).rstrip()
    yield ""


def describe_accuracies(preflight: Mapping[str, Any]) -> str:
    kinds = {"typical_accuracy": "typical generated", "real_accuracy": "real"}
    shares = [
        f"{preflight[k]:.0%} of {kind}" for k, kind in kinds.items() if preflight[k] is not None
    ]
    return f"reads {' and '.join(shares)} images as their class"


def describe_probes(settings: Settings) -> str:
    how = "with gradients" if settings.probe.guided.gradients else "from outputs alone"
    return ", ".join(f"{p} ({how})" if p == "guided" else p for p in settings.probe_specs)


def describe_preprocessing(options: ClassifierOptions) -> str:
    """Say how the classifier is given its images, and how its answers are read."""
    black, white = options.range or (0, 1)
    parts = [f"{options.layout or 'nchw'} input from {black:g} to {white:g}"]
    for key in ("mean", "std"):
        values = getattr(options, key)
        if values:
            parts.append(f"{key} {' '.join(f'{value:g}' for value in values)}")
    if options.standardise:
        parts.append("each image standardised")
    if options.resize:
        parts.append(f"resized to {'×'.join(map(str, options.resize))}")
    if options.fit:
        whole = f" from {'×'.join(map(str, options.crop_from))}" if options.crop_from else ""
        parts.append(f"photos {FITS[options.fit]}{whole}")
    if options.interpolation:
        parts.append(options.interpolation)
    if options.channels:
        parts.append(options.channels)
    if options.rivals:
        parts.append(f"or perhaps {' or '.join(options.rivals)}")
    mapped = f" over {len(options.labels):,} mapped labels" if options.labels else ""
    return f"{', '.join(parts)}; returns {options.outputs}{mapped}"


def format_caps(caps: Mapping[str, float], separator: str) -> str:
    """Write conditions as --conditions takes them."""
    return separator.join(name if cap == 1 else f"{name}={cap:g}" for name, cap in caps.items())


def format_points(share: float) -> str:
    """Format a loss of accuracy."""
    text = f"{100 * share:.{0 if share >= 0.0995 else 1}f}".removesuffix(".0")
    return f"{text} point{'' if text == '1' else 's'}"
