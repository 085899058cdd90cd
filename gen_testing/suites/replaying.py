"""Classify a suite's images, and count the result."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.errors import InputError
from gen_testing.runs.resuming import describe_classifier
from gen_testing.runs.upgrades import ASSUMED_STABILITY
from gen_testing.suites.gate import check_gate
from gen_testing.suites.manifest import CONTROLS, MANIFEST, Manifest, read_case_pixels
from gen_testing.suites.results import RESULT_VERSION, list_failed_checks
from gen_testing.utils.class_names import class_name
from gen_testing.utils.progress import progress

_BATCH_SIZE = 256
_SURVIVING_RETRAINING = 0.6  # of the faults that survive small shifts; see benchmarks/gate.py
_SURVIVING_IF_STEERED = 0.16  # for another network; see benchmarks/cifar_finds.py


def replay_suite(
    setup: ClassifierSetup,
    folder: Path,
    suite: Manifest,
    earlier: dict[str, bool] | None,
    max_failures: int,
    *,
    quiet: bool,
) -> dict[str, Any]:
    """Return the JSON of `replay`. `earlier` says whether each image passed in the baseline."""
    if setup.unsteadiness:
        raise InputError(setup.unsteadiness.text)
    tested = setup.classifier
    checks = check_gate(tested, folder, suite, quiet=quiet)
    is_worse = bool(list_failed_checks(checks))
    warnings = [tested.adapter.caveat] if tested.adapter.caveat else []
    if is_worse and setup.problem:
        warnings.append(setup.problem.text)
    warnings += _list_gaps(folder, suite, earlier, checks)

    rows = _classify_faults(tested, folder, suite, earlier or {}, quiet)
    statuses = Counter(row["status"] for row in rows)
    failures = len(rows) - statuses["fixed"]
    counted = failures
    changes = None
    if earlier is not None:
        counted = statuses["newly_broken"]
        changes = {
            "newly_fixed": sum(row["passed"] and earlier.get(row["id"]) is False for row in rows),
            "new_images": sum(row["id"] not in earlier for row in rows),
        }
    return {
        "suite": str(folder),
        "classifier": describe_classifier(tested),
        "preprocessing": tested.options.describe(),
        "control_accuracy": checks["controls"]["accuracy"] if checks["controls"] else None,
        "warnings": warnings,
        "version": RESULT_VERSION,
        "ok": counted <= max_failures and not is_worse,
        **checks,
        "images": len(rows),
        "fixed": statuses["fixed"],
        "fixed_by_chance": _estimate_chance_fixes(suite),
        "failures": failures,
        "still_failing": statuses["still_failing"],
        "newly_broken": None if earlier is None else statuses["newly_broken"],
        "estimated": sum(case.origin == "referee" for case in suite.images),
        "unchecked": sum(case.origin == "unchecked" for case in suite.images),
        "max_failures": max_failures,
        "baseline": changes,
        "results": rows,
    }


def _classify_faults(
    tested: Classifier, folder: Path, suite: Manifest, earlier: dict[str, bool], quiet: bool
) -> list[dict[str, Any]]:
    rows = []
    count = len(suite.images)
    with progress("images", count, show=not quiet and count > _BATCH_SIZE) as show:
        for start in range(0, count, _BATCH_SIZE):
            cases = suite.images[start : start + _BATCH_SIZE]
            pixels = np.stack([read_case_pixels(folder, case, suite) for case in cases])
            probabilities = tested.probabilities(pixels)
            predictions = tested.predictions(probabilities).tolist()
            confidences = probabilities.max(axis=1).tolist()
            labels = tested.name_predictions(pixels, predictions)
            answers = zip(cases, predictions, labels, confidences, strict=True)
            for case, predicted, label, confidence in answers:
                failing = "newly_broken" if earlier.get(case.id) else "still_failing"
                row = {
                    "id": case.id,
                    "file": case.file,
                    "class": case.label,
                    "class_name": suite.readable_names[case.label],
                    "origin": case.origin,
                    "predicted": predicted,
                    "predicted_name": class_name(predicted, suite.readable_names, label),
                    "confidence": round(confidence, 4),
                    "passed": predicted == case.label,
                    "status": "fixed" if predicted == case.label else failing,
                }
                rows.append(row)
            show(len(rows), "replaying")
    return rows


def _estimate_chance_fixes(suite: Manifest) -> float:
    """Return how many of the faults an equally good retraining is expected to get right."""
    fixed = 0.0
    for case in suite.images:
        stability = ASSUMED_STABILITY if case.stability is None else case.stability
        is_steered = case.recipe.get("family") == "diffusion" and "steer" in case.recipe
        fixed += 1 - stability * (_SURVIVING_IF_STEERED if is_steered else _SURVIVING_RETRAINING)
    return round(fixed, 1)


def _list_gaps(
    folder: Path, suite: Manifest, earlier: dict[str, bool] | None, checks: Mapping[str, Any]
) -> Iterator[str]:
    """Yield warnings about checks that this suite cannot make."""
    if checks["controls"] is None and checks["field_photos"] is None:
        yield f"{CONTROLS} is missing, so the preprocessing is not checked."
    has_passed = earlier is None or any(earlier.get(case.id) for case in suite.images)
    if not has_passed and not suite.hard_images and not suite.field_photos:
        yield (
            "No image passed in the baseline, so none can break, and the suite has no hard images. "
            "Only a far worse model would fail. Export a run with a stress sample into it."
        )
    present = {path.relative_to(folder).as_posix() for path in folder.glob("*/*.png")}
    unlisted = sorted(present - {case.file for case in suite.images})
    if unlisted:
        yield f"Left out, as not in {MANIFEST}: {unlisted[0]} ({len(unlisted):,} in all)."
