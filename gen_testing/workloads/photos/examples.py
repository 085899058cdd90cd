"""Choose a scan's example photos, which the panel shows."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.data.collection import ImageCollection
from gen_testing.images import image_key
from gen_testing.runs.examples import list_classes_without_example, read_taken_images
from gen_testing.runs.rows import Example
from gen_testing.runs.store import Store

_FEW_CLASSES = 30
_MAX_EXAMPLE_CLASSES = 100
_ROLES = ("example", "check", "example", "practice", "check", "check")
_MANY_ROLES = ("check", "practice", "check", "check") * 5  # in all, with many classes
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
    if len(roles) == 1:
        yield from _choose_checks(setup, spare)


def _choose_checks(setup: ClassifierSetup, spare: ImageCollection) -> Iterator[Example]:
    """Choose practice images and checks among many classes, of which each needs only a few."""
    first = {item.name for item in spare.take_per_class(1).items}  # the examples
    # A class's only photo is given up as an example only if no class has a second one.
    items = [item for item in spare.items if item.name not in first] or list(spare.items)
    readable, pixels = spare.with_items(items[: 2 * len(_MANY_ROLES)]).load(setup.frame)
    if not len(pixels):
        return
    labels = np.array(readable.labels)
    clarity = setup.classifier.probabilities(pixels)[np.arange(len(labels)), labels]
    for role, row in zip(_MANY_ROLES, np.flatnonzero(clarity > 0.5), strict=False):
        yield Example(role, int(labels[row]), "real", pixels[row])


def read_other_examples(setup: ClassifierSetup, store: Store) -> Iterator[Example]:
    """Yield an example for each class on the panel's lists that lacks one which can be shown."""
    wanted = set(list_classes_without_example(store))
    taken = read_taken_images(store)
    spare = list_spare_photos(setup.images)
    for item in spare.items:
        if item.label not in wanted:
            continue
        framed = spare.read_item(item, [setup.frame])
        if framed is not None and image_key(framed[0]) not in taken:
            wanted.remove(item.label)
            yield Example("example", item.label, "real", framed[0])
