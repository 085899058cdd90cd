"""Finding out, on a few real images, how a model wants to be fed."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gen_testing.data.dataset import Dataset
from gen_testing.data.source import open_data
from gen_testing.errors import InputError
from gen_testing.models.adapter import Adapter
from gen_testing.models.classifier import Classifier
from gen_testing.models.labels import LabelCountError
from gen_testing.models.loading import load_adapter
from gen_testing.models.options import ClassifierOptions
from gen_testing.models.preprocessing import image_taken, side_taken
from gen_testing.preflight.checks import NOTABLE_GAIN, WEAK, check_classifier
from gen_testing.preflight.remedies import best_remedy
from gen_testing.probes.options import Acceptance
from gen_testing.progress import note

_IMAGES = 300
_LARGEST = {"cpu": 64, "cuda": 256}  # what trains in reasonable time
_USUAL_SIZES = (28, 32, 64, 224)  # tried on a model that does not say


@dataclass
class Survey:
    names: tuple[str, ...]
    size: int
    channels: int
    keys: dict[str, Any] = field(default_factory=dict)  # of [classifier]
    finding: str = ""  # how the classifier fared
    warnings: list[str] = field(default_factory=list)


def survey(data: str, classifier: str | None, size: int | None, device: torch.device) -> Survey:
    adapter = None if classifier is None else load_adapter(classifier, device)
    with open_data(data) as source:
        natural, channels = source.shape()
        side = adapter and side_taken(adapter)
        size = size or (side if side and 4 <= side <= _LARGEST[device.type] else natural)
        note(source.counts())
        each = max(math.ceil(_IMAGES / len(source.names)), 2)
        real = source.read(source.held_out_split, size, channels, per_class=each)
    found = Survey(real.names, size, channels)
    if adapter is None:
        return found
    try:
        _tune(found, _first_that_runs(found, adapter, real), real)
    except LabelCountError as error:
        spare = error.count - len(real.names)
        if 0 < spare <= len(real.names):
            tried = replace(
                found,
                warnings=[],
                keys=found.keys | {"labels": [*range(len(real.names))] + [-1] * spare},
            )
            if _tune(tried, _classifier(adapter, tried, real), real) >= WEAK:
                return tried
        found.finding = (
            f"It has {error.count:,} labels, and the data has {len(real.names)} classes. If those "
            "are the classes that you meant, fill in `labels`."
        )
    return found


def _classifier(adapter: Adapter, found: Survey, real: Dataset) -> Classifier:
    return Classifier(adapter, ClassifierOptions(**found.keys), real.names, real.images)


def _first_that_runs(found: Survey, adapter: Adapter, real: Dataset) -> Classifier:
    taken = image_taken(adapter.shape and adapter.shape[1:])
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


def _tune(found: Survey, classifier: Classifier, real: Dataset) -> float:
    """Take over a remedy that plainly works, and return the accuracy."""
    predicted = classifier.predictions(classifier.probabilities(real.images))
    accuracy, how = float((predicted == real.labels).mean()), ""
    plainly = max(accuracy + NOTABLE_GAIN, (1 + 1 / len(real.names)) / 2)
    remedy = None if plainly > 1 else best_remedy(classifier, real.images, real.labels)
    if remedy and remedy.accuracy >= plainly:
        found.keys |= {key: value for key, value in remedy.keys.items() if value is not None}
        how = f" with {remedy.cause}, and {accuracy:.0%} without. Check that against its training"
        classifier, accuracy = _classifier(classifier.adapter, found, real), remedy.accuracy
    found.finding = (
        f"It reads {accuracy:.0%} of {len(real.labels):,} of your images as their class{how}."
    )
    if accuracy < (1 + 1 / len(real.names)) / 2:
        found.warnings.append(
            "That is poor, and no usual preprocessing mends it. Before you train a generator, "
            "check that the model has its weights, and set [classifier] as it was trained."
        )
    else:
        checked = check_classifier(classifier, real, None, Acceptance(), "your")
        found.warnings += checked.problems + checked.warnings
    return accuracy
