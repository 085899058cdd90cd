"""Choose a scan's example photos, which the panel shows and a suite keeps as controls."""

from collections.abc import Iterator

import numpy as np

from gen_testing.search.photos.catalogue import Catalogue, Frame, take_per_class
from gen_testing.search.photos.classifier_setup import ClassifierSetup
from gen_testing.store.rows import Example

_FEW_CLASSES, _MAX_EXAMPLE_CLASSES = 30, 100


def choose_examples(catalogue: Catalogue, found: ClassifierSetup) -> Iterator[Example]:
    """Choose photos for the panel that are unlikely to be scanned, and that are read right."""
    frame: Frame = found.frame
    if found.is_unlabelled:  # an attention check would need a label that can be trusted
        pixels = np.stack(
            [p for _, p in catalogue.read(catalogue.items[:-21:-1], frame)] or list(found.pixels)
        )
        labels = found.classifier.predictions(found.classifier.probabilities(pixels)).tolist()
        for label, image in dict(zip(labels, pixels, strict=True)).items():
            yield Example("example", label, "real", image)
        return
    # Classes that are not scanned count too, or a model that gave one answer would pass a suite.
    pool = [*catalogue.training, *reversed(catalogue.items)]
    classes = sorted(set(found.classifier.classes).intersection(item.label for item in pool))
    classes = classes[:: -(-len(classes) // _MAX_EXAMPLE_CLASSES)]
    roles = (
        ["example"]
        if len(classes) > _FEW_CLASSES
        else ["example", "check", "example", "practice", "check", "check"]
    )
    for label in classes:
        if read := [
            p for _, p in catalogue.read(take_per_class(pool, len(roles) + 2, [label]), frame)
        ]:
            clarity = (
                found.classifier.probabilities(np.stack(read))[:, label] if len(roles) > 1 else [1]
            )
            for role, row in zip(roles, np.argsort(clarity, kind="stable")[::-1], strict=False):
                if role == "example" or clarity[row] > 0.5:
                    yield Example(role, label, "real", read[row])
