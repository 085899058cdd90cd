"""Set up the classifier for a new scan, and check it on a few photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.search.photos import input_detection
from gen_testing.search.photos.catalogue import Catalogue, Frame, Item, stratify
from gen_testing.search.photos.class_matching import Matching, match_classes
from gen_testing.search.preflight.checks import STOPPING_GAIN, Preflight, find_nondeterminism
from gen_testing.search.preflight.preprocessing_search import find_best_correction
from gen_testing.search.preflight.real_images import FITS

_SAMPLE = 40
_MIN_TO_STOP = 10  # photos, without which a low accuracy may be chance
_WEAK_ACCURACY = 0.6


@dataclass
class ClassifierSetup:
    classifier: Classifier
    frame: Frame
    is_unlabelled: bool
    items: list[Item]  # the first readable photos,
    pixels: Pixels  # their pixels,
    labels: NDArray[np.int64]  # and their labels, or else the classifier's answers
    is_right: NDArray[np.bool_]
    preflight: Preflight
    notes: list[str]  # on what was detected


def set_up_classifier(
    adapter: Adapter, settings: Settings, catalogue: Catalogue, *, is_fit_stated: bool
) -> ClassifierSetup:
    """Also removes from `catalogue` the labels or the classes that the classifier cannot use."""
    stated, sizes, notes = settings.classifier, catalogue.read_sizes(), []
    _, thumbnails = _read_sample(catalogue, Frame(16, 16, 3, "stretch"), _SAMPLE, settings)
    has_colour = settings.data.channels == 3 or (
        settings.data.channels is None and bool(np.ptp(thumbnails, axis=3).max() > 2)
    )
    frame, options, count, is_assumed = input_detection.find_geometry(
        adapter, stated, sizes, has_colour, settings.data.fit,
        lambda frame: _read_sample(catalogue, frame, 2, settings)[1],
    )  # fmt: skip
    if is_assumed:
        notes.append(
            f"The classifier does not say what size it takes, so it gets {frame.height}×"
            f"{frame.width}. --size states another."
        )
    matching = _match(settings, catalogue, adapter, count)
    options = options.replace(
        labels=matching.labels or (None if matching.is_unlabelled else stated.labels)
    )
    if matching.is_unlabelled:
        catalogue.items = stratify(item._replace(label=None) for item in catalogue.items)
        catalogue.training, adapter.label_names = [], ()
    classifier = Classifier(
        adapter, options, matching.names, _read_sample(catalogue, frame, 2, settings)[1]
    )
    known = {None, *classifier.classes}
    catalogue.items = [item for item in catalogue.items if item.label in known]
    items, pixels = _read_sample(catalogue, frame, _SAMPLE, settings)
    labels = None if matching.is_unlabelled else np.array([item.label for item in items])

    if not (classifier.options.range or options.mean or options.std):
        name, keys, evidence = input_detection.choose_scaling(classifier, pixels, labels)
        options = options.replace(
            **keys | ({"channels": stated.channels} if stated.channels else {})
        )
        notes.append(
            f"The preprocessing {name} was chosen on {len(pixels)} photos, {evidence}. "
            "--preprocess states another."
        )
    classifier = Classifier(adapter, options, matching.names, pixels[:8])
    preflight = Preflight(warnings=[*matching.warnings, *filter(None, [adapter.caveat])])
    preflight.problems += filter(None, [find_nondeterminism(classifier, pixels[:8])])
    if labels is None:
        labels, is_right = (
            classifier.predictions(classifier.probabilities(pixels)),
            np.ones(len(pixels), bool),
        )
        return ClassifierSetup(
            classifier, frame, True, items, pixels, labels, is_right, preflight, notes
        )

    losses = input_detection.compute_losses(classifier, pixels, labels)
    ratios = np.array([height / width for height, width in sizes]) * frame.width / frame.height
    if not is_fit_stated and np.abs(np.log(ratios)).mean() > 0.05 and losses[1].any():
        other = frame._replace(fit="stretch")
        stretched = np.stack([image for _, image in catalogue.read(items, other)])
        found = input_detection.compute_losses(classifier, stretched, labels)
        if input_detection.is_clearly_better(found, losses):
            frame, pixels, losses = other, stretched, found
        how = FITS[frame.fit].replace("a square", "the classifier's shape")
        notes.append(f"The photos are {how}. --fit states another way.")
    _check_accuracy(preflight, classifier, pixels, labels, float(1 - losses[1].mean()))
    return ClassifierSetup(
        classifier, frame, False, items, pixels, labels, losses[1] == 0, preflight, notes
    )


def _match(settings: Settings, catalogue: Catalogue, adapter: Adapter, count: int) -> Matching:
    stated: Sequence[str] | None = settings.data.class_names
    if catalogue.names and settings.classifier.labels:
        return Matching(catalogue.names, None, False, [])
    if catalogue.names is None and stated and len(stated) == count:
        return Matching(tuple(stated), None, True, [])
    return match_classes(catalogue.names, adapter, count)


def _read_sample(
    catalogue: Catalogue, frame: Frame, count: int, settings: Settings
) -> tuple[list[Item], Pixels]:
    if not (read := list(islice(catalogue.read(catalogue.items, frame), count))):
        raise InputError(
            f"{settings.data.path} holds no photo that can be read and that the classifier has a "
            "label for. Check the path, or convert the files to JPEG or PNG."
        )
    return [item for item, _ in read], np.stack([pixels for _, pixels in read])


def _check_accuracy(
    preflight: Preflight,
    classifier: Classifier,
    pixels: Pixels,
    labels: NDArray[np.int64],
    accuracy: float,
) -> None:
    preflight.real_accuracy, chance = accuracy, 1 / max(len(classifier.mapping), 2)
    is_chance = accuracy < chance + min(0.1, 2 * chance)
    if accuracy >= _WEAK_ACCURACY and not is_chance:
        return
    reads = f"The classifier reads {accuracy:.0%} of {len(labels)} photos as their class"
    severe = preflight.problems if len(labels) >= _MIN_TO_STOP else preflight.warnings
    correction = find_best_correction(classifier, pixels, labels)
    if correction and correction.accuracy >= max(accuracy + STOPPING_GAIN, chance + 0.25):
        correction = correction._replace(
            has_seen_all_classes=set(labels) >= set(classifier.classes)
        )
        severe.append(
            f"{reads}, but {correction.accuracy:.0%} with {correction.cause}, which is likely what "
            f"it was trained on. {correction.advice()}"
        )
    elif is_chance:
        severe.append(
            f"{reads}; chance is {chance:.0%}. Check that it is trained for these classes, and "
            "state its input with --preprocess and --size. To ignore the labels, pass --unlabelled."
        )
    else:
        preflight.warnings.append(f"{reads}, which is weak. Check --preprocess and --size.")
