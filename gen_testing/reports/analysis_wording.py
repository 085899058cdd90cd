"""Sentences about the analyses, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from gen_testing.utils.formatting import format_count


def describe_ranking(ranking: Mapping[str, Any]) -> str:
    if ranking["method"] != "ncip":
        return f"ranked by {ranking['method']}"
    checkpoints = format_count(len(ranking["checkpoints"]), "checkpoint")
    return f"ranked by NCIP over {checkpoints} ({ranking['selection']})"


def describe_ranking_quality(metrics: Mapping[str, Any]) -> str:
    if not metrics["errors"]:
        return f"There is no error among the {metrics['images']:,} with labels."
    return (
        "{errors:,} errors among {images:,}. RAUC-500 {rauc_500:.3f}, RAUC-ALL {rauc_all:.3f}, "
        "APFD {apfd:.3f}; the first {first} hold {fault_diversity} of {fault_kinds} kinds of error."
    ).format(**metrics, first=min(metrics["images"], 500))


def describe_runtime(row: Mapping[str, Any]) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['detail']}"
    return f"misreads {row['misread']:,}" + (f", {row['nan']:,} with NaN" if row["nan"] else "")


def describe_misread(check: Mapping[str, Any]) -> str:
    return (
        f"Of {format_count(check['images'], 'image')}, {check['always_misread']:,} are misread "
        f"however the model is run, and {len(check['sometimes_misread']):,} only in some "
        "runtimes or copies."
    )


def describe_mutants(summary: Mapping[str, Any]) -> str:
    return (
        "Of {made:,} mutants, {amplifying:,} widened the disagreement (summed D_MAD from "
        "{original_acc:.2g} to {best_acc:.2g})."
    ).format(**summary)


def describe_finding(found: Mapping[str, Any]) -> str:
    images = format_count(found["images"], "image")
    what = {
        "inconsistency": f"differs from {found['against']} on {images}",
        "nan": f"gives NaN on {images}",
        "crash": "crashes",
        "hang": "hangs",
    }[found["kind"]]
    text = f"{found['runtime']} {what}"
    if found["d_mad"] is not None:
        text += f" (D_MAD {found['d_mad']:.2f}, D_CLASS {found['d_class']})"
    if found["layer"]:
        text += f", from the layer {found['layer']} ({found['operator']})"
        text += ", which fails by itself too" * found["alone"]
    if found["mutations"]:
        text += f", in the mutant {' → '.join(found['mutations'])}"
    return f"{text}. {found['detail']}".strip()


def describe_frontier(found: Mapping[str, Any]) -> str:
    pairs = format_count(found["pairs"], "pair")
    text = f"The frontier of {found['classifier']} ({found['arm']}): {pairs}"
    if found["classes"]:
        text += ", inner radius {inner_radius:.2f}, outer {outer_radius:.2f}".format(**found)
    for key, name in (
        ("valid_share", "of the judged valid"),
        ("estimated_valid_share", "estimated valid"),
    ):
        text += "" if found[key] is None else f", {found[key]:.0%} {name}"
    return f"{text}."
