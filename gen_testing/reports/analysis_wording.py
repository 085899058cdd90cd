"""Sentences about the analyses, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from gen_testing.reports.wording import counted


def ranked_by(ranking: Mapping[str, Any]) -> str:
    if ranking["method"] != "ncip":
        return f"ranked by {ranking['method']}"
    checkpoints = counted(len(ranking["checkpoints"]), "checkpoint")
    return f"ranked by NCIP over {checkpoints} ({ranking['selection']})"


def ranking_quality(metrics: Mapping[str, Any]) -> str:
    if not metrics["errors"]:
        return f"There is no error among the {metrics['images']:,} with labels."
    return (
        "{errors:,} errors among {images:,}. RAUC-500 {rauc_500:.3f}, RAUC-ALL {rauc_all:.3f}, "
        "APFD {apfd:.3f}; the first 500 hold {fault_diversity} of {fault_kinds} kinds of error."
    ).format(**metrics)


def runtime_outcome(row: Mapping[str, Any]) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['detail']}"
    return f"misreads {row['faults']:,}" + (f", {row['nan']:,} with NaN" if row["nan"] else "")


def whose_faults(check: Mapping[str, Any]) -> str:
    return (
        f"Of {counted(check['images'], 'image')}, {check['model_faults']:,} are misread in every "
        f"runtime, so by the model itself. {len(check['partial_faults']):,} are misread in only "
        "some runtimes or copies."
    )


def mutants(summary: Mapping[str, Any]) -> str:
    return (
        "Of {made:,} mutants, {amplifying:,} widened the disagreement (summed D_MAD from "
        "{original_acc:.2g} to {best_acc:.2g})."
    ).format(**summary)


def finding(found: Mapping[str, Any]) -> str:
    images = counted(found["images"], "image")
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
