"""Classifiers that give a second opinion, named by their files or by configs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.stated import feed_as_stated
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.config.files import read_config
from gen_testing.images import Pixels

KEPT = 0.9
HELP = "further classifiers: files, or .toml configs where they need preprocessing"


def load_judge(name: str, names: tuple[str, ...], sample: Pixels) -> tuple[str, Classifier]:
    stated = (
        read_config(name)["classifier"]
        if name.endswith(".toml")
        else {"file": resolve_classifier_spec(name)}
    )
    adapter = load_adapter(stated["file"], torch.device("cpu"))
    judge = feed_as_stated(adapter, ClassifierOptions(**stated), names, sample)
    return Path(adapter.name).name, judge


def rate(panel: Sequence[Classifier], images: Pixels, labels: Any) -> NDArray[np.float32]:
    """Return the mean probability that the judges give each image's label."""
    votes = [judge.probabilities(images)[range(len(images)), labels] for judge in panel]
    return np.asarray(np.mean(votes, axis=0))


def kept(panel: Sequence[Classifier], images: Pixels, labels: Any) -> NDArray[np.bool_]:
    """Where the judges, on average, give the label at least 0.9."""
    if not len(images):
        return np.zeros(0, dtype=bool)
    return rate(panel, images, labels) >= KEPT
