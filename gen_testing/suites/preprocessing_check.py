"""Feeding a classifier for a replay, and checking that on the suite's plain images."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.data.dataset import Dataset
from gen_testing.data.npz import list_npz
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.options import Acceptance
from gen_testing.search.preflight.checks import check_classifier
from gen_testing.suites.manifest import CONTROLS, Manifest
from gen_testing.utils.paths import is_file


def build_classifier(
    adapter: Adapter, stated: ClassifierOptions | None, suite: Manifest, sample: Pixels
) -> Classifier:
    """With no config, the suite's preprocessing holds, if the model has none and can take it."""
    if stated is None:
        with suppress(InputError):
            options = suite.preprocessing.replace(**adapter.preprocessing)
            if adapter.dtype.kind in "iu":  # it takes whole levels, whatever the suite's model took
                options = options.replace(range=None, mean=None, std=None)
            return Classifier(adapter, options, suite.class_names, sample)
    return Classifier(adapter, stated or ClassifierOptions(), suite.class_names, sample)


def check_controls(
    tested: Classifier, folder: Path, suite: Manifest
) -> tuple[float | None, int, list[str]]:
    """Return the accuracy, the number of images, and warnings. A bad model is not an error."""
    if not is_file(folder / CONTROLS):
        return None, 0, [f"{CONTROLS} is missing, so the preprocessing is not checked."]
    images, labels, _ = next(iter(list_npz(folder / CONTROLS).values()))
    if np.asarray(images).shape[1:] != suite.image_shape or not all(map(str.isdecimal, labels)):
        raise InputError(f"{folder / CONTROLS} does not belong to the suite. Restore or delete it.")
    controls = Dataset(np.asarray(images), np.array(labels, dtype=np.int64), suite.class_names)
    anything = Acceptance(min_confidence=0, min_lead=0)
    found = check_classifier(tested, controls, None, anything, "plain")
    return found.typical_accuracy, len(labels), found.problems + found.warnings
