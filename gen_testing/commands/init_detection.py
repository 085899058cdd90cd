"""Finding out, on a few real images, how a model wants to be fed."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import declared_image_shape, declared_image_size
from gen_testing.data.dataset import Dataset
from gen_testing.data.options import ReadOptions
from gen_testing.data.reader import open_data
from gen_testing.errors import InputError
from gen_testing.probes.options import Acceptance
from gen_testing.search.preflight.checks import WEAK_ACCURACY, check_classifier
from gen_testing.search.preflight.preprocessing_search import Correction, find_best_correction
from gen_testing.search.preflight.real_images import FITS, NOTABLE_GAIN, Measurement, RealImages
from gen_testing.utils.log import note

_IMAGES = 300
_LARGEST = {"cpu": 64, "cuda": 256}  # what trains in reasonable time
_USUAL_SIZES = (28, 32, 64, 224)  # tried on a model that does not say
_PHOTO_SIZES = (128, 224)  # tried on a model that runs at any size


@dataclass
class Survey:
    names: tuple[str, ...]
    size: int
    channels: int
    keys: dict[str, Any] = field(default_factory=dict)  # of [classifier]
    fit: str = "crop"
    finding: str = ""  # how the classifier fared
    warnings: list[str] = field(default_factory=list)


def survey(
    data: str, options: ReadOptions, classifier: str | None, size: int | None, device: torch.device
) -> Survey:
    adapter = None if classifier is None else load_adapter(classifier, device)
    with open_data(data, options=options) as source:
        natural, channels = source.shape()
        side = adapter and declared_image_size(adapter)
        size = size or (side if side and 4 <= side <= _LARGEST[device.type] else natural)
        note(source.describe_counts())
        photos = RealImages(source, size, channels, max(math.ceil(_IMAGES / len(source.names)), 2))
        found = Survey(source.names, size, channels)
        photos.read(found.fit)  # images that cannot be read are reported even without a model
        return found if adapter is None else _try_classifier(found, adapter, photos)


def _try_classifier(found: Survey, adapter: Adapter, photos: RealImages) -> Survey:
    real = photos.read(found.fit)
    try:
        _tune(found, _first_that_runs(found, adapter, real), photos)
    except LabelCountError as error:
        spare = error.count - len(real.names)
        if 0 < spare <= len(real.names):
            tried = replace(
                found,
                warnings=[],
                keys=found.keys | {"labels": [*range(len(real.names))] + [-1] * spare},
            )
            if _tune(tried, _classifier(adapter, tried, real), photos) >= WEAK_ACCURACY:
                return tried
        found.finding = (
            f"It has {error.count:,} labels, and the data has {len(real.names)} classes. If those "
            "are the classes that you meant, fill in `labels`."
        )
    return found


def _classifier(adapter: Adapter, found: Survey, real: Dataset) -> Classifier:
    return Classifier(adapter, ClassifierOptions(**found.keys), real.names, real.images)


def _first_that_runs(found: Survey, adapter: Adapter, real: Dataset) -> Classifier:
    taken = declared_image_shape(adapter.shape and adapter.shape[1:])
    other = "rgb" if found.channels == 1 else "grey"
    tries: list[dict[str, Any]] = [{}]
    if taken:
        channels, height, width = taken
        tries[0] |= {"channels": other} if channels not in (None, found.channels) else {}
        if {height, width} - {None, found.size}:
            tries[0]["resize"] = (height or found.size, width or found.size)
    elif not adapter.preprocessing:
        sizes: list[dict[str, Any]] = [{}, *({"resize": (n, n)} for n in _USUAL_SIZES)]
        tries = [size | colour for size in sizes for colour in ({}, {"channels": other})]
    errors = []
    for found.keys in tries:
        try:
            return _classifier(adapter, found, real)
        except LabelCountError:
            raise
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _tune(found: Survey, classifier: Classifier, photos: RealImages) -> float:
    """Take over the settings that clearly work better, and return the accuracy."""
    adapter, small, keys = classifier.adapter, photos.read(found.fit), dict(found.keys)
    first = photos.measure(classifier, found.fit)
    best, causes = _best_geometry(found, classifier, photos, first), []
    plainly = max(best.accuracy + NOTABLE_GAIN, (1 + 1 / len(found.names)) / 2)
    remedy = None if plainly > 1 else _remedy_for(best, plainly)
    if not remedy and best.accuracy < (1 + 1 / len(found.names)) / 2 and not photos.are_square:
        # With both wrong, neither the right fit nor the right preprocessing shows on its own.
        other = "stretch" if best.fit == "crop" else "crop"
        remedy = _remedy_for(photos.measure(classifier, other), plainly)
    if remedy:
        # The size and the fit were chosen with the wrong preprocessing, so choose them again.
        found.keys = keys | {key: value for key, value in remedy.keys.items() if value is not None}
        classifier, causes = _classifier(adapter, found, small), [remedy.cause]
        best = _best_geometry(found, classifier, photos, photos.measure(classifier, first.fit))
    if found.keys.get("resize") != keys.get("resize"):
        causes.append("input of {}×{}".format(*found.keys["resize"]))
    if best.fit != first.fit:
        causes.append(f'the images {FITS[best.fit]} (data.fit = "{best.fit}")')

    how = f" with {' and '.join(causes)}, and {first.accuracy:.0%} without"
    found.finding = (
        f"It reads {best.accuracy:.0%} of {len(best.is_right):,} of your images as their class"
        + (f"{how}. Check that against its training." if causes else ".")
    )
    if best.accuracy < (1 + 1 / len(found.names)) / 2:
        found.warnings.append(
            "That is poor, and no usual preprocessing mends it. Before you train a generator, "
            "check that the model has its weights, and set [classifier] as it was trained."
        )
    else:
        checked = check_classifier(best.classifier, best.images, None, Acceptance(), "your")
        shrinking = photos.shrinking_warning(_classifier(adapter, found, small), best)
        found.warnings += checked.problems + checked.warnings + ([shrinking] if shrinking else [])
    return best.accuracy


def _remedy_for(measured: Measurement, least_accuracy: float) -> Correction | None:
    remedy = find_best_correction(
        measured.classifier, measured.images.images, measured.images.labels
    )
    return remedy if remedy and remedy.accuracy >= least_accuracy else None


def _best_geometry(
    found: Survey, classifier: Classifier, photos: RealImages, best: Measurement
) -> Measurement:
    """Choose the input size, if the model leaves it open, and then data.fit. Updates `found`."""
    adapter = classifier.adapter
    if (
        not (declared_image_size(adapter) or classifier.options.resize)
        and best.accuracy < 1 - NOTABLE_GAIN
    ):
        for side in [side for side in _PHOTO_SIZES if found.size < side <= photos.side]:
            with suppress(InputError):  # it does not run at that size
                tried = replace(found, keys=found.keys | {"resize": (side, side)})
                resized = _classifier(adapter, tried, photos.read(best.fit))
                if (measured := photos.measure(resized, best.fit)).is_better_than(best):
                    found.keys, classifier, best = tried.keys, resized, measured
    best = photos.best_fit(classifier, best)
    found.fit = best.fit
    return best
