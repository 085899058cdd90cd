"""Classifiers that give a second opinion, named by their files or by configs."""

from pathlib import Path

import torch

from gen_testing.config.files import read_config
from gen_testing.models.classifier import Classifier
from gen_testing.models.loading import load_adapter
from gen_testing.models.options import ClassifierOptions
from gen_testing.models.recipe import Pixels
from gen_testing.models.specs import anchored_classifier

HELP = "further classifiers: files, or .toml configs where they need preprocessing"


def load_judge(name: str, names: tuple[str, ...], sample: Pixels) -> tuple[str, Classifier]:
    stated = (
        read_config(name)["classifier"]
        if name.endswith(".toml")
        else {"file": anchored_classifier(name)}
    )
    adapter = load_adapter(stated["file"], torch.device("cpu"))
    return Path(adapter.name).name, Classifier(adapter, ClassifierOptions(**stated), names, sample)
