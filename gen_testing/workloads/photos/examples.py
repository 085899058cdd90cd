"""Choose a scan's example photos, which the panel shows."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.data.collection import ImageCollection
from gen_testing.runs.rows import Example

_FEW_CLASSES = 30
_MAX_EXAMPLE_CLASSES = 100
_ROLES = ("example", "check", "example", "practice", "check", "check")
_UNLABELLED = 20


def list_spare_photos(photos: ImageCollection) -> ImageCollection:
    """Return all the photos, with those first that a scan is least likely to reach."""
    return photos.with_items([*photos.training, *reversed(photos.items)])


def choose_examples(setup: ClassifierSetup) -> Iterator[Example]:
    """Choose photos that are unlikely to be scanned, and that are read right."""
    spare = list_spare_photos(setup.images)
    classifier = setup.classifier
    if setup.is_unlabelled:  # an attention check would need a label that can be trusted
        _, pixels = spare.with_items(spare.items[:_UNLABELLED]).load(setup.frame)
        pixels = pixels if len(pixels) else setup.sample
        by_label = dict(zip(classifier.predict(pixels).tolist(), pixels, strict=True))
        for label, image in by_label.items():
            yield Example("example", label, "real", image)
        return
    by_class = defaultdict(list)
    for item in spare.take_per_class(len(_ROLES) + 2).items:
        by_class[item.label].append(item)
    classes = sorted(set(classifier.classes).intersection(by_class))
    classes = classes[:: math.ceil(len(classes) / _MAX_EXAMPLE_CLASSES)]
    roles = _ROLES if len(classes) <= _FEW_CLASSES else _ROLES[:1]
    for label in classes:
        _, pixels = spare.with_items(by_class[label][: len(roles) + 2]).load(setup.frame)
        if not len(pixels):
            continue
        clarity = classifier.probabilities(pixels)[:, label] if len(roles) > 1 else np.ones(1)
        for role, row in zip(roles, np.argsort(clarity, kind="stable")[::-1], strict=False):
            if role == "example" or clarity[row] > 0.5:
                yield Example(role, label, "real", pixels[row])


def read_other_examples(setup: ClassifierSetup, classes: Collection[int]) -> Iterator[Example]:
    """Yield one example of each of `classes`."""
    wanted = set(classes)
    spare = list_spare_photos(setup.images).select(lambda item: item.label in wanted)
    for item, pixels in spare.take_per_class(1).read(setup.frame):
        yield Example("example", item.label or 0, "real", pixels)
