"""Detect the preprocessing that a classifier needs, by trying it on a few real images."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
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
from gen_testing.search.photos.input_detection import choose_scaling
from gen_testing.search.preflight.checks import WEAK_ACCURACY, check_classifier, find_nondeterminism
from gen_testing.search.preflight.preprocessing_search import Correction, find_best_correction
from gen_testing.search.preflight.real_images import FITS, NOTABLE_GAIN, Measurement, RealImages
from gen_testing.utils.log import note

_SAMPLE_IMAGES, _LARGE_SAMPLE_IMAGES = 300, 120  # the second for a model that takes large images
_LARGE_SIDE, _SCALING_IMAGES = 96, 48
_MAX_TRAINABLE_SIZE = {"cpu": 64, "cuda": 256}  # in reasonable time
_USUAL_SIZES = (28, 32, 64, 224)  # tried on a model that does not say
_PHOTO_SIZES = (128, 224)  # tried on a model that runs at any size


@dataclass
class DetectedSettings:
    """What `init` found out. The fields are keys of its JSON output."""

    names: tuple[str, ...]
    size: int
    channels: int
    keys: dict[str, Any] = field(default_factory=dict)  # of [classifier]
    fit: str = "crop"
    finding: str = ""  # a sentence on the classifier's accuracy
    warnings: list[str] = field(default_factory=list)


def detect_settings(
    data: str, options: ReadOptions, classifier: str | None, size: int | None, device: torch.device
) -> DetectedSettings:
    """Choose the image size and channels, and detect the classifier's preprocessing."""
    adapter = None if classifier is None else load_adapter(classifier, device)
    with open_data(data, options=options) as source:
        default_size, channels = source.shape()
        side = adapter and declared_image_size(adapter)
        size = size or (
            side if side and 4 <= side <= _MAX_TRAINABLE_SIZE[device.type] else default_size
        )
        note(source.describe_counts())
        told = adapter.preprocessing.get("resize", ()) if adapter else ()
        is_large = max([side or 0, *np.ravel(told)]) > _LARGE_SIDE
        images = _LARGE_SAMPLE_IMAGES if is_large else _SAMPLE_IMAGES
        photos = RealImages(source, size, channels, max(math.ceil(images / len(source.names)), 2))
        detected = DetectedSettings(source.names, size, channels)
        photos.read(detected.fit)  # images that cannot be read are reported even without a model
        return detected if adapter is None else _try_classifier(detected, adapter, photos)


def _try_classifier(
    detected: DetectedSettings, adapter: Adapter, photos: RealImages
) -> DetectedSettings:
    real = photos.read(detected.fit)
    try:
        _tune(detected, _find_working_input(detected, adapter, real), photos)
    except LabelCountError as error:
        extra_labels = error.count - len(real.names)
        if 0 < extra_labels <= len(real.names):
            attempt = replace(
                detected,
                warnings=[],
                keys=detected.keys | {"labels": [*range(len(real.names))] + [-1] * extra_labels},
            )
            if _tune(attempt, _build_classifier(adapter, attempt, real), photos) >= WEAK_ACCURACY:
                return attempt
        detected.finding = (
            f"It has {error.count:,} labels, and the data has {len(real.names)} classes. If those "
            "are the classes that you meant, fill in `labels`."
        )
    return detected


def _build_classifier(adapter: Adapter, detected: DetectedSettings, real: Dataset) -> Classifier:
    options = ClassifierOptions(**detected.keys)
    is_large = max(options.resize or [0]) > _LARGE_SIDE
    return Classifier(adapter, options, real.names, real.images[:: 15 if is_large else 1])


def _find_working_input(detected: DetectedSettings, adapter: Adapter, real: Dataset) -> Classifier:
    """Try likely sizes and channel counts, and return the first classifier that runs."""
    declared = declared_image_shape(adapter.shape and adapter.shape[1:])
    other = "rgb" if detected.channels == 1 else "grey"
    attempts: list[dict[str, Any]] = [{}]
    if declared:
        channels, height, width = declared
        attempts[0] |= {"channels": other} if channels not in (None, detected.channels) else {}
        if {height, width} - {None, detected.size}:
            attempts[0]["resize"] = (height or detected.size, width or detected.size)
    elif not adapter.preprocessing:
        sizes: list[dict[str, Any]] = [{}, *({"resize": (n, n)} for n in _USUAL_SIZES)]
        attempts = [size | colour for size in sizes for colour in ({}, {"channels": other})]
    errors = []
    for detected.keys in attempts:
        try:
            return _build_classifier(adapter, detected, real)
        except LabelCountError:
            raise
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _tune(detected: DetectedSettings, classifier: Classifier, photos: RealImages) -> float:
    """Keep in `detected` the settings that clearly work better, and return the accuracy."""
    adapter, small, keys = classifier.adapter, photos.read(detected.fit), dict(detected.keys)
    nondeterminism = find_nondeterminism(classifier, small.images[:4])
    adapter.answers, fit, causes, first = {}, detected.fit, [], None
    min_accuracy = (1 + 1 / len(detected.names)) / 2  # halfway between chance and perfect
    remedy = usual = _choose_usual_scaling(detected, *photos.prepare(classifier, fit), min_accuracy)
    if not usual:
        first = photos.measure(classifier, fit)
        best = _choose_size_and_fit(detected, classifier, photos, first)
        required = max(best.accuracy + NOTABLE_GAIN, min_accuracy)
        remedy = None if required > 1 else _find_preprocessing(best, required)
        if not remedy and best.accuracy < min_accuracy and not photos.are_square:
            # With both wrong, neither the right fit nor the right preprocessing shows on its own.
            other = "stretch" if best.fit == "crop" else "crop"
            remedy = _find_preprocessing(photos.measure(classifier, other), required)
    if remedy:
        # The size and the fit were chosen with the wrong preprocessing, so choose them again.
        detected.keys = keys | {
            key: value for key, value in remedy.keys.items() if value is not None
        }
        classifier, causes = (
            _build_classifier(adapter, detected, small),
            [remedy.cause] * bool(remedy.keys),
        )
        best = _choose_size_and_fit(detected, classifier, photos, photos.measure(classifier, fit))
    if detected.keys.get("resize") != keys.get("resize"):
        causes.append("input of {}×{}".format(*detected.keys["resize"]))
    if best.fit != fit:
        causes.append(f'the images {FITS[best.fit]} (data.fit = "{best.fit}")')

    how = f" with {' and '.join(causes)}" + (f", and {first.accuracy:.0%} without" if first else "")
    detected.finding = (
        f"It reads {best.accuracy:.0%} of {len(best.is_right):,} of your images as their class"
        + (f"{how}. Check that against its training." if causes else ".")
    )
    if best.accuracy < min_accuracy:
        detected.warnings.append(
            "That is poor, and no usual preprocessing fixes it. Before you train a generator, "
            "check that the model has its weights, and set [classifier] as it was trained."
        )
    else:
        checked = check_classifier(
            best.classifier, best.images, None, Acceptance(), "your", tries_corrections=not usual
        )
        shrinking = photos.shrinking_warning(_build_classifier(adapter, detected, small), best)
        detected.warnings += (
            ([nondeterminism] if nondeterminism else checked.problems)
            + checked.warnings
            + ([shrinking] if shrinking else [])
        )
    return best.accuracy


def _choose_usual_scaling(
    detected: DetectedSettings, classifier: Classifier, data: Dataset, min_accuracy: float
) -> Correction | None:
    """A large model is slow, so it first gets the few scalings that `scan` tries."""
    adapter = classifier.adapter
    if data.images.shape[1] <= _LARGE_SIDE or adapter.preprocessing or adapter.dtype.kind != "f":
        return None
    rows = np.random.default_rng(0).permutation(len(data.labels))[:_SCALING_IMAGES]
    pixels, labels = data.images[rows], data.labels[rows]
    channels = classifier.options.channels or ("rgb" if detected.channels == 3 else "grey")
    name, keys, rivals = choose_scaling(
        classifier.with_preprocessing(channels=channels), pixels, labels
    )
    chosen = classifier.with_preprocessing(**keys)
    accuracy = float((chosen.predictions(chosen.probabilities(pixels)) == labels).mean())
    if accuracy < min_accuracy:
        return None
    if rivals:
        detected.warnings.append(
            f"The preprocessing {name} is a guess: the images cannot rule out "
            f"{' or '.join(rivals)}. Compare [classifier] with how you trained."
        )
    keys = {key: value for key, value in keys.items() if value not in (None, (0, 1))}
    return Correction(f"the preprocessing {name}", keys, accuracy)


def _find_preprocessing(measured: Measurement, min_accuracy: float) -> Correction | None:
    remedy = find_best_correction(
        measured.classifier, measured.images.images, measured.images.labels
    )
    return remedy if remedy and remedy.accuracy >= min_accuracy else None


def _choose_size_and_fit(
    detected: DetectedSettings, classifier: Classifier, photos: RealImages, best: Measurement
) -> Measurement:
    """Choose the input size, if the model leaves it open, and data.fit. Update `detected`."""
    adapter = classifier.adapter
    if (
        not (declared_image_size(adapter) or classifier.options.resize)
        and best.accuracy < 1 - NOTABLE_GAIN
    ):
        for side in [side for side in _PHOTO_SIZES if detected.size < side <= photos.side]:
            with suppress(InputError):  # it does not run at that size
                attempt = replace(detected, keys=detected.keys | {"resize": (side, side)})
                resized = _build_classifier(adapter, attempt, photos.read(best.fit))
                if (measured := photos.measure(resized, best.fit)).is_better_than(best):
                    detected.keys, classifier, best = attempt.keys, resized, measured
    best = photos.best_fit(classifier, best)
    detected.fit = best.fit
    return best
