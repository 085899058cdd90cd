"""The answers of all the models on one set of images."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.images import Pixels
from gen_testing.weaknesses.sample import Sample


class ImageSet(NamedTuple):
    key: str  # "stress", "real", "conditions" or "untouched"
    samples: list[Sample]  # one for each model, row for row
    groups: NDArray[np.str_] | None  # each row's ψ or condition
    draw: Callable[[int], Pixels]  # the image of a row
    files: Sequence[str] = ()  # by unit, for photos


class Answers(NamedTuple):
    class_names: tuple[str, ...]
    classifiers: list[Classifier]
    sets: list[ImageSet]  # the first gives the ranking
    warnings: list[str]
    origin: str  # the name of the generator, or of the photos' folder

    @property
    def is_on_photos(self) -> bool:
        return self.sets[0].key == "conditions"


def predict(classifier: Classifier, pixels: Pixels) -> NDArray[np.int64]:
    return classifier.predictions(classifier.probabilities(pixels))
