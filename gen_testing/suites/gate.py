"""Whether a classifier is clearly worse than the suite's own, on images that are not faults.

The hard images are a random sample that no classifier chose, with the suite's model's answers. So
an equally good model breaks about as many of them as it fixes.
"""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gen_testing.data.npz import list_npz
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.store.reader import Store
from gen_testing.store.sample_queries import read_hard_images
from gen_testing.suites.manifest import HARD, HardImages, Manifest
from gen_testing.utils.atomic import write_atomically
from gen_testing.utils.formatting import format_count, format_percent
from gen_testing.utils.paths import is_file
from gen_testing.utils.proportions import paired_interval, wilson_interval

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_ALPHA = 0.02  # two-sided
# Two trainings of one model differ by more than the sample's noise, so this much is allowed: a
# share of the suite's model's error rate, but no more than so many points.
_ALLOWED_SHARE, _ALLOWED_POINTS = 0.5, 0.05
_ALLOWED_CONTROL_LOSS = 0.1  # in accuracy


def write_hard_images(folder: Path, stores: Sequence[Store]) -> HardImages | None:
    """Write those of the first run that has any, and return their entry for the manifest."""
    for store in stores:
        if rows := read_hard_images(store):
            images, content = np.stack([store.pixels(row.image) for row in rows]), io.BytesIO()
            np.savez_compressed(content, images=images, classes=[row.label for row in rows])
            write_atomically(folder / HARD, content.getvalue())
            return HardImages(
                images=len(rows),
                sha256=_hash(images),
                classifier=store.meta("models")["classifier"]["name"],
                wrong=[n for n, row in enumerate(rows) if row.predicted != row.label],
            )
    return None


def check_hard_images(tested: "Classifier", folder: Path, suite: Manifest) -> dict[str, Any] | None:
    if (entry := suite.hard_images) is None:
        return None
    found = next(iter(list_npz(folder / HARD).values())) if is_file(folder / HARD) else None
    if found is None or _hash(images := np.asarray(found[0])) != entry.sha256:
        raise InputError(
            f"{folder / HARD} is missing or has changed. Restore it (under Git LFS, with `git lfs "
            "pull`), or export the run into the suite again."
        )
    rows = np.arange(len(images))
    now = tested.predictions(tested.probabilities(images)) != np.array(found[1], dtype=np.int64)
    before = np.isin(rows, entry.wrong)
    allowed = min(_ALLOWED_SHARE * float(before.mean()), _ALLOWED_POINTS)
    return {
        "ok": paired_interval(before, now, rows, _ALPHA)[0] <= allowed,
        "images": len(images),
        "errors": int(now.sum()),
        "reference": entry.classifier,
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


def describe_hard_images(found: dict[str, Any]) -> str:
    return (
        f"It gets {found['errors']:,} of {format_count(found['images'], 'hard image')} wrong, "
        f"against {found['reference_errors']:,} for {found['reference']}: "
        f"{'not ' * found['ok']}clearly worse."
    )


def describe_controls(found: dict[str, Any]) -> str:
    images = format_count(found["images"], "plain image")
    text = f"It reads {format_percent(found['accuracy'])} of {images} as their class"
    if (reference := found["reference_accuracy"]) is None:
        return text + ": near chance" * (not found["ok"])
    least = format_percent(max(reference - _ALLOWED_CONTROL_LOSS, 0))
    return f"{text}: {'not ' * found['ok']}clearly under the limit of {least}"


def _hash(images: Pixels) -> str:
    return hashlib.sha256(repr(images.shape).encode() + images.tobytes()).hexdigest()
