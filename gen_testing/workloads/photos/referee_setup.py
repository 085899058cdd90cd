"""Fit a scan's referee on its photos."""

import time

import numpy as np
import torch

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.images import Pixels
from gen_testing.referees.feature_referee import (
    MIN_EXAMPLES,
    FeatureReferee,
    fit_head,
)
from gen_testing.referees.features import (
    MODEL,
    FeatureExtractor,
    MissingFeaturesError,
    choose_dtype,
)
from gen_testing.referees.options import require_names
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.referees.text_referee import TextReferee
from gen_testing.utils.progress import set_activity
from gen_testing.workloads.text_referee_setup import set_up_text_referee

_HEAD_PHOTOS = 400
_MAX_HEAD_CLASSES = 60
_WEAK_ACCURACY = 0.8
_SPACING_PHOTOS = 40  # without a head


def fit_referee(
    photos: ImageCollection, setup: ClassifierSetup, device: torch.device
) -> tuple[FeatureReferee | None, list[str]]:
    """Return a referee, with a head if the photos have enough labels, and warnings."""
    set_activity(f"loading the referee's model, {MODEL}")
    try:
        extractor = FeatureExtractor(device, choose_dtype(device))
    except MissingFeaturesError as error:
        return None, [
            "There is no referee, so nothing checks that a find still shows its class, and no "
            f"label errors are marked. {error} Then scan into a new folder."
        ]
    set_activity("fitting the referee to the photos")
    names = setup.class_names
    classes = {item.label for item in photos.items} - {None}
    chosen = photos.with_items(photos.items[:_SPACING_PHOTOS])
    has_head = 2 <= len(classes) <= _MAX_HEAD_CLASSES
    if has_head:
        count = max(_HEAD_PHOTOS // len(classes), MIN_EXAMPLES)
        # Photos that will be scanned go first, since their features are needed in any case.
        pool = photos.with_items([*photos.items, *photos.training])
        chosen = pool.select(lambda item: item.label in classes).take_per_class(count)
    read = list(chosen.read(setup.frame))
    pixels = np.stack([image for _, image in read])
    labels = np.array([item.label for item, _ in read]) if has_head else None
    head = fit_head(extractor, pixels, labels, names)
    accuracy = head.spec.accuracy
    warnings = []
    if accuracy and accuracy < (1 + 2 / len(head.spec.classes)) / 3:
        warnings.append(
            f"The referee's head reads only {accuracy:.0%} of held-out photos right, so it is not "
            "used. The referee then judges by likeness alone, and may not notice that a condition "
            "has erased the evidence for a class."
        )
        head = fit_head(extractor, pixels, None, names)
    return FeatureReferee(extractor, head._replace(references=head.references[:0])), warnings


def check_text_referee(
    settings: Settings, photos: ImageCollection, device: torch.device
) -> tuple[TextReferee, list[str]]:
    """Return the text referee, checked on those of the photos that have labels, and warnings."""
    if all(item.label is None for item in photos.items):
        require_names(settings.names, settings.referee, " Labelled photos in --data name them too.")
    referee = set_up_text_referee(settings.referee, settings.names, photos, device)
    check = referee.spec.check
    if settings.has_field or check is None or check.accuracy >= _WEAK_ACCURACY:
        return referee, []
    return referee, [
        f"The referee reads only {check.accuracy:.0%} of the labelled photos right, so it will "
        "drop true finds too. Tell it what the classes look like with --describe, or leave out "
        "--referee."
    ]


def time_referee(referee: LoadedReferee | None, sample: Pixels) -> float:
    """Return the seconds that it takes for one changed image."""
    pixels = sample[:4]
    began = time.perf_counter()
    if referee:
        referee.score_changes(pixels // 2, [0] * len(pixels), pixels)
    return (time.perf_counter() - began) / len(pixels)
