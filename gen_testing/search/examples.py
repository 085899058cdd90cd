"""Plain members of every class: for the preflight, and to judge a run without its models."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gen_testing.config.schema import Settings
from gen_testing.data.dataset import Dataset
from gen_testing.data.reader import open_data
from gen_testing.search.preflight.checks import Preflight, check_classifier, check_with_real_images
from gen_testing.search.preflight.real_images import RealImages
from gen_testing.sources.recipe import Recipe, Renderer, Seed
from gen_testing.store.rows import Example
from gen_testing.utils.ranges import MAX_INTEGER

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_TYPICAL_PSI = 0.7
_CHECKS = 60  # in all: one image in ten, for someone who judges 600
_REAL = 300  # in all, for the preflight
_SPARE = 2  # drawn beyond need in each class, so that the least clear can be left out


def typical_images(renderer: Renderer, names: tuple[str, ...]) -> Dataset:
    """Images near each class's centre."""
    labels = np.arange(len(names)).repeat(len(_roles(len(names))) + _SPARE)
    # Counting down from the largest integer, so that these are no run's sources.
    recipes = [
        Recipe(Seed(label, MAX_INTEGER - index), _TYPICAL_PSI, "class")
        for index, label in enumerate(labels.tolist())
    ]
    return Dataset(renderer.render(recipes), labels, names)


def check_on_images(
    classifier: "Classifier", typical: Dataset, settings: Settings
) -> tuple[Preflight, Dataset | None]:
    """Run the classifier's preflight. Also return a few real images in the generator's shape."""
    data, (size, _, channels) = settings.data, typical.images.shape[1:]
    if data.path is None:
        return check_classifier(classifier, typical, None, settings.acceptance), None
    count = max(len(_roles(len(settings.names))), math.ceil(_REAL / len(settings.names)))
    with open_data(data.path, options=data) as source:
        # A generator that does not name its classes has them in the data's order.
        is_unnamed = settings.names == tuple(map(str, range(len(source.names))))
        named = source if is_unnamed else replace(source, names=settings.names)
        real_images = RealImages(named, size, channels, count)
        real = real_images.read(data.fit)
        return check_with_real_images(
            classifier, typical, real_images, data.fit, settings.acceptance
        ), real


def choose_examples(
    classifier: "Classifier", typical: Dataset, real: Dataset | None
) -> list[Example]:
    """Real images as far as the data has them, and then the clearest generated ones."""
    clarity = classifier.probabilities(typical.images)[range(len(typical.labels)), typical.labels]
    order, roles, examples = np.argsort(-clarity, kind="stable"), _roles(len(typical.names)), []
    for label in range(len(typical.names)):
        pool = [("real", image) for image in (real.images[real.labels == label] if real else [])]
        pool += [("generated", typical.images[at]) for at in order[typical.labels[order] == label]]
        examples += [Example(role, label, *item) for role, item in zip(roles, pool, strict=False)]
    return examples


def _roles(classes: int) -> list[str]:
    examples = 4 if classes <= 100 else 1
    return ["example"] * examples + ["practice"] + ["check"] * math.ceil(_CHECKS / classes)
