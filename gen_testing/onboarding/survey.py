"""Finding out, on a few real images, how a model wants to be fed."""

import math
from dataclasses import dataclass, field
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
from gen_testing.models.preprocessing import image_taken
from gen_testing.preflight.checks import NOTABLE_GAIN, TIMES_CHANCE
from gen_testing.preflight.remedies import best_remedy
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


def survey(data: str, classifier: str | None, size: int | None, device: torch.device) -> Survey:
    adapter = None if classifier is None else load_adapter(classifier, device)
    with open_data(data) as source:
        natural, channels = source.shape()
        side = adapter and adapter.side
        size = size or (side if side and 4 <= side <= _LARGEST[device.type] else natural)
        note(source.counts())
        each = max(math.ceil(_IMAGES / len(source.names)), 2)
        real = source.read(source.held_out_split, size, channels, per_class=each)
    found = Survey(real.names, size, channels)
    if adapter:
        try:
            _tune(found, _first_that_runs(found, adapter, real), real)
        except LabelCountError as error:
            found.keys["labels"] = None
            found.finding = (
                f"It has {error.count:,} labels, and the data has {len(real.names)} classes. "
                "Fill in `labels`."
            )
    return found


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
            return Classifier(adapter, ClassifierOptions(**found.keys), real.names, real.images)
        except LabelCountError:
            raise
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _tune(found: Survey, classifier: Classifier, real: Dataset) -> None:
    predicted = classifier.predictions(classifier.probabilities(real.images))
    accuracy, how = float((predicted == real.labels).mean()), ""
    remedy = (
        None if accuracy > 1 - NOTABLE_GAIN else best_remedy(classifier, real.images, real.labels)
    )
    if (
        remedy
        and remedy.accuracy - accuracy >= NOTABLE_GAIN
        and remedy.accuracy >= TIMES_CHANCE / len(real.names)
    ):
        found.keys |= {key: value for key, value in remedy.keys.items() if value is not None}
        how = f" with {remedy.cause}, and {accuracy:.0%} without. Check that against its training"
        accuracy = remedy.accuracy
    found.finding = (
        f"It reads {accuracy:.0%} of {len(real.labels):,} of your images as their class{how}."
    )
    if accuracy < TIMES_CHANCE / len(real.names):
        found.finding += " That is close to chance: set its preprocessing before you go on."
