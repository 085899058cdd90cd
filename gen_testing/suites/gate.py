"""Whether a classifier is clearly worse than the suite's own, on images that are not faults.

The hard images are a random sample that no classifier chose, with the suite's model's answers. So
an equally good model breaks about as many of them as it fixes.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.sources.conditions import CONDITIONS
from gen_testing.sources.photos import apply_condition
from gen_testing.stats.proportions import paired_interval, wilson_interval
from gen_testing.suites.hard_images import HardSet, read_controls, read_hard_set, read_image_set
from gen_testing.suites.manifest import FieldPhotos, HardImages, Manifest
from gen_testing.utils.formatting import format_count, format_percent, list_some
from gen_testing.utils.progress import progress
from gen_testing.weaknesses.lost_classes import find_lost_classes

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_ALPHA = 0.02  # two-sided
# Two trainings of one model differ by more than the sample's noise, so this much is allowed: a
# share of the suite's model's error rate, but no more than so many points.
_ALLOWED_SHARE = 0.5
_ALLOWED_POINTS = 0.05
# Photos are few, so their own luck already covers most of that. See benchmarks/photo_gate.py.
_PHOTO_ALPHA = 0.1
_ALLOWED_ON_ALL = 0.02
_ALLOWED_ON_UNTOUCHED = 0.01
_ALLOWED_IN_FIELD = 0.02
_ALLOWED_CONTROL_LOSS = 0.1  # in accuracy

Mask = NDArray[np.bool_]


def check_gate(
    tested: "Classifier", folder: Path, suite: Manifest, *, quiet: bool
) -> dict[str, Any]:
    """Check the hard images, the field photos and the controls. None where there are none."""
    checks: dict[str, Any] = {"hard_images": None, "field_photos": None, "controls": None}
    names = suite.readable_names
    hard = read_hard_set(folder, suite)
    if hard and suite.hard_images:
        checks["hard_images"] = check_hard_images(
            tested, hard, suite.hard_images, names, quiet=quiet
        )
    if suite.field_photos:
        photos = read_image_set(folder, suite.field_photos, suite)
        checks["field_photos"] = _check_field_photos(tested, photos, suite.field_photos, names)
    controls = read_controls(folder, suite)
    if controls:
        pixels, labels = controls
        accuracy = float(np.mean(tested.predict(pixels) == labels))
        checks["controls"] = check_control_accuracy(
            accuracy, len(labels), suite.control_accuracy, len(names)
        )
    return checks


def check_hard_images(
    tested: "Classifier", hard: HardSet, entry: HardImages, names: Sequence[str], *, quiet: bool
) -> dict[str, Any]:
    is_wrong = tested.predict(hard.pixels) != hard.labels
    was_wrong = np.isin(np.arange(len(hard.labels)), entry.wrong)
    if entry.are_photos:
        is_ok, counts = _check_photos(tested, hard, was_wrong, is_wrong, quiet)
    else:
        allowed = min(_ALLOWED_SHARE * float(was_wrong.mean()), _ALLOWED_POINTS)
        is_ok = paired_interval(was_wrong, is_wrong, hard.units, _ALPHA)[0] <= allowed
        counts = _count(was_wrong, is_wrong)
    lost = find_lost_classes(hard.labels, hard.units, was_wrong, is_wrong, tested.classes)
    return {
        "ok": is_ok and not lost,
        "reference": entry.classifier,
        "lost_classes": [names[label] for label in lost],
        **counts,
    }


def _check_field_photos(
    tested: "Classifier", photos: HardSet, entry: FieldPhotos, names: Sequence[str]
) -> dict[str, Any]:
    is_wrong = tested.predict(photos.pixels) != photos.labels
    was_wrong = np.isin(np.arange(len(photos.labels)), entry.wrong)
    lost = find_lost_classes(photos.labels, photos.units, was_wrong, is_wrong, tested.classes)
    return {
        "ok": is_as_good_in_field(was_wrong, is_wrong, photos.units) and not lost,
        "reference": entry.classifier,
        "lost_classes": [names[label] for label in lost],
        "by_origin": entry.by_origin,
        **_count(was_wrong, is_wrong),
    }


def is_as_good_in_field(was_wrong: Mask, is_wrong: Mask, units: NDArray[np.int64]) -> bool:
    return paired_interval(was_wrong, is_wrong, units, _PHOTO_ALPHA)[0] <= _ALLOWED_IN_FIELD


def _check_photos(
    tested: "Classifier", hard: HardSet, was_wrong: Mask, is_wrong: Mask, quiet: bool
) -> tuple[bool, dict[str, Any]]:
    """Return whether the model passes on the photos and their changed copies, and the counts."""
    copies_before = [copy.wrong for copies in hard.copies for copy in copies]
    before = np.concatenate([was_wrong, copies_before]).astype(bool)
    now = np.concatenate([is_wrong, _classify_copies(tested, hard, quiet)]).astype(bool)
    units = np.concatenate([hard.units, hard.units.repeat(list(map(len, hard.copies)))])
    least_on_all, _ = paired_interval(before, now, units, _PHOTO_ALPHA, len(now) / len(is_wrong))
    least_on_untouched, _ = paired_interval(was_wrong, is_wrong, hard.units, _PHOTO_ALPHA)
    is_ok = least_on_all <= _ALLOWED_ON_ALL and least_on_untouched <= _ALLOWED_ON_UNTOUCHED
    return is_ok, {**_count(before, now), "untouched": _count(was_wrong, is_wrong)}


def _classify_copies(tested: "Classifier", hard: HardSet, quiet: bool) -> list[bool]:
    errors: list[bool] = []
    with progress("photos", len(hard.labels), show=not quiet) as show:
        for number, copies in enumerate(hard.copies):
            changed = [
                apply_condition(
                    hard.pixels[number], c.condition, CONDITIONS[c.condition], c.severity
                )
                for c in copies
            ]
            if changed:
                errors += (tested.predict(np.stack(changed)) != hard.labels[number]).tolist()
            show(number + 1, "under conditions")
    return errors


def _count(before: Mask, now: Mask) -> dict[str, int]:
    return {
        "images": len(now),
        "errors": int(now.sum()),
        "reference_errors": int(before.sum()),
        "newly_wrong": int((now & ~before).sum()),
    }


def check_control_accuracy(
    accuracy: float, images: int, reference: float | None, classes: int
) -> dict[str, Any]:
    """Without a `reference` accuracy, only a model that is near chance fails.

    The reference is the searched model's accuracy on a random sample. On the controls themselves it
    would be too high for an equally good model, since they are the clearest to that one.
    """
    chance = 1 / classes
    least = chance + (1 - chance) / 4 if reference is None else reference - _ALLOWED_CONTROL_LOSS
    is_ok = wilson_interval(round(accuracy * images), images)[1] >= least
    return {"ok": is_ok, "images": images, "accuracy": accuracy, "reference_accuracy": reference}


def _describe_outcome(check: dict[str, Any]) -> str:
    outcome = "not clearly worse" if check["ok"] else "clearly worse"
    if check["lost_classes"]:
        outcome += f", since it hardly ever recognises {list_some(check['lost_classes'])}"
    return outcome


def describe_field_photos(check: dict[str, Any]) -> str:
    text = (
        f"It gets {check['errors']:,} of {format_count(check['images'], 'field photo')} wrong, "
        f"against {check['reference_errors']:,} for {check['reference']}: "
        f"{_describe_outcome(check)}."
    )
    estimated = check["by_origin"].get("referee")
    return f"{text} The referee labelled {estimated:,} of them." if estimated else text


def describe_hard_images(check: dict[str, Any]) -> str:
    outcome = _describe_outcome(check)
    untouched = check.get("untouched")
    if not untouched:
        return (
            f"It gets {check['errors']:,} of {format_count(check['images'], 'hard image')} wrong, "
            f"against {check['reference_errors']:,} for {check['reference']}: {outcome}."
        )
    photos = format_count(untouched["images"], "untouched photo")
    return (
        f"It gets {untouched['errors']:,} of {photos} "
        f"wrong, against {untouched['reference_errors']:,} for {check['reference']}. With their "
        f"changed copies, it is {check['errors']:,} of {check['images']:,} hard images against "
        f"{check['reference_errors']:,}: {outcome}."
    )


def describe_controls(check: dict[str, Any]) -> str:
    images = format_count(check["images"], "plain image")
    text = f"It reads {format_percent(check['accuracy'])} of {images} as their class"
    reference = check["reference_accuracy"]
    if reference is None:
        return text if check["ok"] else f"{text}: near chance"
    least = format_percent(max(reference - _ALLOWED_CONTROL_LOSS, 0))
    outcome = "not clearly" if check["ok"] else "clearly"
    return f"{text}: {outcome} under the limit of {least}"
