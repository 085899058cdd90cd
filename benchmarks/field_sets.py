"""The photo sets of the benchmarks of `scan --field`, with the classifiers' answers on them.

A set has two parts. Settings were chosen on `dev`: its `dev` photos and its even-numbered field
photos. Figures come from `test`: its `test` photos and the odd-numbered ones. The clothing and the
solar cells have no field photos, so half of the labelled ones stand in, as more of the same.
"""

import argparse
import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import photo_models
from gen_testing.data.opening import open_collection
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.utils.cache import cache_folder

SHIFTED = ("actions", "office")
UNSHIFTED = ("clothing", "solar-cells")
NETWORKS = ("resnet18", "resnet50")


class Photos(NamedTuple):
    """A row for each photo."""

    files: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    features: np.ndarray  # the text referee's

    def take(self, rows: np.ndarray | slice) -> "Photos":
        return Photos(*(column[rows] for column in self))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="the folder with actions.tar and the other sets")
    parser.add_argument("--work", type=Path, default=cache_folder() / "benchmarks" / "photos")


def list_names(folder: Path) -> list[str]:
    return sorted(path.name for path in (folder / "test").iterdir())


def read_photos(folder: Path, split: str, model: ImageTextModel) -> Photos:
    """Return a split in the order of `list_photos`."""
    files, labels = photo_models.list_photos(folder / split)
    with open_collection(folder / split) as photos:
        by_name = {item.name: item for item in photos.items}
        names = (file.relative_to(folder / split).as_posix() for file in files)
        photos, pixels = photos.with_items(by_name[name] for name in names).load(model.frame)
        return Photos(np.array(files), labels, photos.units, model.embed_cached(pixels))


def select_half(count: int, part: str) -> np.ndarray:
    """Return the rows of the field photos that belong to a part."""
    return np.arange(part == "test", count, 2)


@torch.no_grad()
def classify(folder: Path, network: str, split: str, of_set: Path | None = None) -> np.ndarray:
    """Return the probabilities for a split, by default of the set that the head is fitted on."""
    features = photo_models.read_features(folder, network, "fit")
    head = photo_models.fit_head(features, photo_models.list_photos(folder / "fit")[1])
    logits = head(torch.tensor(photo_models.read_features(of_set or folder, network, split)))
    return logits.softmax(dim=1).numpy()


def flatten(files: list[Path], folder: Path) -> dict[str, Path]:
    """Copy photos into one folder, under names that hide their classes. Return each original."""
    folder.mkdir(parents=True, exist_ok=True)
    originals = {}
    for file in files:
        hidden = hashlib.sha256(f"{file.parent.name}/{file.name}".encode()).hexdigest()[:12]
        originals[hidden + file.suffix] = file
        shutil.copy(file, folder / (hidden + file.suffix))
    return originals
