"""The HTML page: one file, with no script and nothing to fetch."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gen_testing.images import data_uri
from gen_testing.probes.options import ScreenOptions
from gen_testing.reports import analysis_wording, gallery, photo_wording, wording
from gen_testing.reports.analysis_sections import load_analyses
from gen_testing.reports.counts import SSIM_THRESHOLDS, RunCounts
from gen_testing.reports.photos import list_possible_faults
from gen_testing.sources.conditions import describe_severity
from gen_testing.store.reader import Store
from gen_testing.store.report_queries import read_first_frontier_pairs
from gen_testing.store.validation_queries import read_examples
from gen_testing.utils.templating import render

_MAX_EXAMPLES, _MAX_FRONTIER_PAIRS = 20, 12


def render_page(
    runs: Sequence[RunCounts],
    stores: Sequence[Store],
    summary: Mapping[str, Any],
    outcomes: Mapping[str, str | None],
) -> str:
    folders = [run.folder.resolve().name for run in runs]
    names = folders if len(set(folders)) == len(runs) else [str(run.folder) for run in runs]
    name_of = {str(run.folder): name for run, name in zip(runs, names, strict=True)}
    arms = [arm | {"run_name": name_of[arm["run"]]} for arm in summary["arms"]]
    metric = wording.METRIC_NAMES.get(summary["diversity_metric"], "")
    together = defaultdict(list)  # each data set has its own charts
    for run in runs:
        if not run.settings.is_scan:
            together[run.domain].append(name_of[str(run.folder)])
    charts = [
        _plot_charts([arm for arm in arms if arm["run_name"] in group], metric)
        | {"of": ", ".join(group) if len(together) > 1 else ""}
        for group in together.values()
    ]

    return render(
        Path(__file__).with_name("templates") / "report.html",
        title=", ".join(names),
        totals=summary,
        arms=arms,
        runs=[
            _build_run_view(*parts, len(arms) + len(runs), outcomes)
            | load_analyses(parts[0], outcomes, len(runs))
            for parts in zip(runs, stores, names, summary["runs"], strict=True)
        ],
        metric=metric,
        outcomes=outcomes,
        charts=charts,
        thresholds=SSIM_THRESHOLDS,
        wording=wording,
        analysis_wording=analysis_wording,
        photo_wording=photo_wording,
        describe_severity=describe_severity,
        name_of=name_of,
    )


def _plot_charts(arms: Sequence[Mapping[str, Any]], metric: str) -> dict[str, Any]:
    from gen_testing.reports.charts import plot_diversity, plot_yield  # imports matplotlib

    drawn = {"yield": plot_yield(arms), "diversity": plot_diversity(arms, metric)}
    return {name: svg and data_uri(svg, "svg+xml") for name, svg in drawn.items()}


def _build_run_view(
    run: RunCounts,
    store: Store,
    name: str,
    summary: Mapping[str, Any],
    galleries: int,
    outcomes: Mapping[str, str | None],
) -> dict[str, Any]:
    size, shown_size = (
        max(run.domain.shape[:2]),
        gallery.choose_display_size(max(run.domain.shape[:2])),
    )
    limit = gallery.count_cards_per_arm(galleries, run.domain.shape)
    confirmed = (c for c in reversed(run.candidates) if outcomes.get(c.id) == "valid")
    valid = list({c.image: c for c in confirmed}.values())[::-1]  # under its first id
    options = {probe: run.settings.options(probe) for probe in run.settings.probe_specs}
    examples = {row.label: row for row in reversed(read_examples(store))}  # the first of each
    by_id = {c.id: c for c in run.candidates}
    return {
        "name": name,
        "summary": summary,
        "weaknesses": [(g, [by_id[n] for n in g["typical"]]) for g in summary["weaknesses"]],
        "counts": run,
        "names": run.settings.names,
        "options": options,
        "screens": {
            probe: chosen.min_ssim
            for probe, chosen in options.items()
            if isinstance(chosen, ScreenOptions) and chosen.screen is True
        },
        "candidate_pairs": Counter((c.label, c.predicted) for c in run.candidates),
        "galleries": [
            (arm, gallery.choose_candidates([c for c in run.candidates if c.arm == number], limit))
            for number, arm in enumerate(run.arms)
        ],
        "valid": gallery.choose_candidates(valid, limit),
        "valid_images": len(valid),
        "frontier_pairs": read_first_frontier_pairs(store, _MAX_FRONTIER_PAIRS),
        "examples": [examples[label] for label in sorted(examples)[:_MAX_EXAMPLES]],
        "picture": partial(gallery.encode_picture, store, size=size),
        "shown_size": shown_size * run.domain.shape[1] // size,  # the width
        "shown_height": shown_size * run.domain.shape[0] // size,
    } | (
        _build_photo_view(run, summary["photos"], outcomes, galleries) if summary["photos"] else {}
    )


def _build_photo_view(
    run: RunCounts, photos: Mapping[str, Any], outcomes: Mapping[str, str | None], galleries: int
) -> dict[str, Any]:
    by_condition = defaultdict(list)
    finds = list_possible_faults(run, outcomes)
    for find in sorted(
        finds, key=lambda c: (len(c.recipe.conditions), sum(dict(c.recipe.conditions).values()))
    ):
        for name, _ in find.recipe.conditions:
            by_condition[name].append(find)
    rates = [rate for condition in photos["conditions"] for rate in condition["rates"]]
    return {
        "by_condition": dict(by_condition),
        "top_rate": max((rate["error_rate_interval"][1] for rate in rates), default=1),
        "shown_wrong": gallery.count_cards_per_arm(galleries, run.domain.shape),
        "anchor": f"finds-{zlib.crc32(os.fsencode(run.folder)):x}",
    }
