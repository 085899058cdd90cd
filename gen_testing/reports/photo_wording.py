"""The phrases about a scan, for the terminal and the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gen_testing.reports.score_wording import format_weakness_lines
from gen_testing.reports.text_tables import format_table
from gen_testing.sources.condition_choice import read_caps
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.utils.formatting import format_count, printable_line, quote_path

_WORST = 4
_TERMINAL_ROWS = 6
FINDS = "A find must be wrong by a margin, and counts under each of its conditions."
UNLABELLED = (
    "The photos have no labels, so the model's answer on each untouched photo stands in. An error "
    "here is a change of that answer, which may have been wrong to begin with."
)


def format_rate(rate: Mapping[str, Any]) -> str:
    low, high = rate["error_rate_interval"]
    return f"{rate['error_rate']:.0%} ({100 * low:.0f}-{high:.0%})"


def describe_conditions(entries: Sequence[str]) -> str:
    caps = read_caps(entries).items()
    return ", ".join(name if cap == 1 else f"{name} up to {cap:g}" for name, cap in caps)


def describe_outcome(photos: Mapping[str, Any]) -> str:
    scanned, right = format_count(photos["scanned"], "photo"), photos["read_right"]
    share = f" ({photos['with_find'] / right:.0%})" if right else ""
    if photos["rejected_by_people"]:
        share += f", not counting {photos['rejected_by_people']:,} whose finds people rejected"
    if not photos["labelled"]:
        changed = f"{photos['with_find']:,} of {scanned}{share}"
        return f"An everyday condition clearly changes the answer on {changed}."
    return (
        f"The classifier reads {right:,} of {scanned} right. An everyday condition clearly breaks "
        f"{photos['with_find']:,} of those{share}."
    )


def name_commonest(photos: Mapping[str, Any]) -> str:
    """Return the end of a sentence, with the two conditions that have the most finds."""
    finds = Counter({c["condition"]: _count_finds(c) for c in photos["conditions"]})
    names = [name for name, count in finds.most_common(2) if count]
    return f", most often {' or '.join(names)}" if names else ""


def _count_finds(condition: Mapping[str, Any]) -> int:
    return int(condition["finds_alone"] + condition["finds_combined"])


def describe_order(photos: Mapping[str, Any]) -> str:
    errors = "errors" if _has_no_referee(photos) else "errors that still show the class"
    return f"The conditions are sorted by their {errors}, over all severities."


def list_worst(photos: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the most harmful conditions among those that caused an error in the rate sample."""
    key = "errors" if _has_no_referee(photos) else "estimated_valid"
    return [c for c in photos["conditions"] if any(rate[key] for rate in c["rates"])][:_WORST]


def _has_no_referee(photos: Mapping[str, Any]) -> bool:
    return any(r["estimated_valid"] is None for c in photos["conditions"] for r in c["rates"])


def suggest_transform(photos: Mapping[str, Any]) -> str | None:
    """Return the Python for training under the most harmful of the built-in conditions."""
    names = [c["condition"] for c in list_worst(photos) if c["condition"] in CONDITIONS]
    return f'gen_testing.RandomConditions("{", ".join(names)}")' if names else None


def format_photo_lines(photos: Mapping[str, Any]) -> Iterator[str]:
    yield describe_outcome(photos)
    if not photos["labelled"]:
        yield UNLABELLED
    if measured := [condition for condition in photos["conditions"] if condition["rates"]]:
        rows = [["condition", "at its strongest", "error rate (95% interval)", "finds"]]
        for condition in measured[:_TERMINAL_ROWS]:
            rate, finds = condition["rates"][-1], _count_finds(condition)
            rows.append([condition["condition"], rate["amount"], format_rate(rate), f"{finds:,}"])
        yield from format_table(rows, gap=3)
        sample = format_count(rate["photos"], "photo") + " that it reads right" * photos["labelled"]
        yield f"The rates count every error, in a random sample of {sample}."
        more = f" The report has all {len(measured)}." * (len(measured) > _TERMINAL_ROWS)
        yield describe_order(photos) + more
        yield FINDS
    if wrong := photos["wrong_untouched"]:
        marked = sum(photo["likely_label_error"] for photo in wrong)
        yield f"Wrong untouched: {len(wrong):,}" + (
            f"; likely label errors: {marked:,}." if marked else "."
        )
    for key, heading in (
        ("unreadable", "Unreadable"),
        ("changed", "Changed or gone since scanning"),
    ):
        if files := [entry["file"] for entry in photos[key]]:
            more = f" and {len(files) - 3:,} more" if len(files) > 3 else ""
            yield f"{heading}: {', '.join(files[:3])}{more}."


def format_scan_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    (run,) = summary["runs"]
    photos, folder = run["photos"], quote_path(run["run"])
    lines = [
        f"{run['run']}: {format_count(summary['candidates'], 'candidate')}",
        *format_photo_lines(photos),
        *format_weakness_lines(run["weaknesses"]),
    ]
    if run["preflight"] and run["preflight"]["overridden"]:
        lines.append("The preflight failed and was overridden, so these results may mean nothing.")
    if "referee" not in run["models"]:
        lines.append("No referee has checked that the finds still show their class.")
    lines.append(f"Wrote {summary['page']}.")
    if (left := photos["available"] - len(photos["unreadable"])) > photos["scanned"]:
        limit = min(2 * photos["scanned"], left)
        lines.append(f"For more photos: gen-testing scan --out {folder} --limit {limit}")
    if summary["candidates"]:
        lines.append(f"To have people confirm the finds: gen-testing annotate {folder}")
    return map(printable_line, lines)
