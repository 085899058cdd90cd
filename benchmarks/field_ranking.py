"""Does `compare --field` put models in the order of their true accuracy on the field photos?

    python -m benchmarks.field_ranking DATA

The twelve models are linear heads on three networks, each trained in four ways. They are compared
on a set's test photos and its odd-numbered field photos, whose classes are hidden.
"""

import argparse
import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr
from torch import Tensor, nn
from torch.nn import functional

import gen_testing
from benchmarks import field_sets, photo_models
from gen_testing.data.classes import choose_per_class
from gen_testing.results import Compared
from gen_testing.utils.hub_downloads import PINNED

NETWORKS = ("resnet18", "resnet50", "dinov2-small")
FEED = {"preprocess": "0-1", "size": photo_models.SIZE, "fit": "crop"}
_DINOV2 = "facebook/dinov2-small"
_LOW_SIDE = 98
_FEW_PHOTOS = 4  # of each class
_NOISY_SHARE = 0.4  # of the labels, which are drawn at random


class Backbone:
    """A network that computes the features of each image once."""

    def __init__(self, name: str, side: int) -> None:
        self._side = side
        self._is_dinov2 = name == "dinov2-small"
        if self._is_dinov2:
            revision = PINNED[_DINOV2].commit
            self._body = transformers.AutoModel.from_pretrained(_DINOV2, revision=revision).eval()
        else:
            self._body = photo_models.load_body(name)
        self._features: dict[bytes, Tensor] = {}

    def __call__(self, images: Tensor) -> Tensor:
        levels = (images * 255).round().byte().contiguous().numpy()
        keys = [hashlib.sha256(image).digest() for image in levels]
        new = torch.tensor([row for row, key in enumerate(keys) if key not in self._features])
        for rows in new.split(16) if len(new) else ():
            self._features |= zip((keys[row] for row in rows), self._run(images[rows]), strict=True)
        return torch.stack([self._features[key] for key in keys])

    @torch.no_grad()
    def _run(self, images: Tensor) -> Tensor:
        mean, std = (torch.tensor(v)[:, None, None] for v in photo_models.NORMALISATION["resnet18"])
        images = functional.interpolate(images, self._side, mode="bilinear", antialias=True)
        output = self._body((images - mean) / std)
        return output.pooler_output if self._is_dinov2 else output


class Model(NamedTuple):
    name: str
    backbone: Backbone
    head: nn.Linear

    @torch.no_grad()
    def classify(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))


def read_images(files: Sequence[Path]) -> Tensor:
    pixels = np.stack([photo_models.read_photo(file) for file in files])
    return torch.tensor(pixels).permute(0, 3, 1, 2) / 255


def train_models(folder: Path) -> Iterator[Model]:
    files, labels = photo_models.list_photos(folder / "fit")
    images = read_images(files)
    for seed, network in enumerate(NETWORKS):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(labels))
        few = order[choose_per_class(labels[order], _FEW_PHOTOS)]
        is_noisy = rng.random(len(labels)) < _NOISY_SHARE
        noisy = np.where(is_noisy, rng.choice(labels, len(labels)), labels)
        full = Backbone(network, photo_models.SIZE)
        ways = {
            "all photos": (full, images, labels),
            f"{_FEW_PHOTOS} photos a class": (full, images[few], labels[few]),
            f"{_LOW_SIDE} pixels": (Backbone(network, _LOW_SIDE), images, labels),
            "noisy labels": (full, images, noisy),
        }
        for way, (backbone, inputs, targets) in ways.items():
            head = photo_models.fit_head(backbone(inputs).numpy(), targets)
            yield Model(f"{network}, {way}", backbone, head)


def compare_blind(models: Sequence[Model], folder: Path, files: list[Path]) -> Compared:
    with tempfile.TemporaryDirectory() as work:
        field_sets.flatten(files, Path(work, "field"))
        return gen_testing.compare(
            *(model.classify for model in models),
            config={"classifier": {"interpolation": "lanczos"}},
            data=folder / "test",
            field=Path(work, "field"),
            out=Path(work, "comparison"),
            quiet=True,
            **FEED,
        )


def measure(folder: Path) -> None:
    models = list(train_models(folder))
    files, labels = photo_models.list_photos(folder / "field")
    rows = field_sets.select_half(len(files), "test")
    files = [files[row] for row in rows]
    result = compare_blind(models, folder, files)
    print(f"\n{folder.name}: {len(files)} field photos, basis {result.field['basis']}")
    if not result.ranking:
        print(result.verdict)
        return

    images = read_images(files)
    answers = [model.classify(images).argmax(dim=1).numpy() for model in models]
    true = (np.array(answers) == labels[rows]).mean(axis=1)
    validation = [1 - model["sets"]["untouched"]["error_rate"] for model in result.models]
    print("| Model, in the order of `ranking` | Told | True | Validation |\n|---|---|---|---|")
    for n in result.ranking:
        told = 1 - result.models[n]["error_rate"]
        print(f"| {models[n].name} | {told:.1%} | {true[n]:.1%} | {validation[n]:.1%} |")
    by_field = spearmanr(-np.argsort(result.ranking), true).statistic
    by_validation = spearmanr(validation, true).statistic
    print(
        f"Rank correlation: {by_field:.3f} by --field, {by_validation:.3f} by validation accuracy"
    )

    decided = wrong = covered = 0
    for pair in result.differences:
        difference = true[pair["first"]] - true[pair["second"]]
        low, high = pair["difference_interval"]
        covered += low <= difference <= high
        decided += low > 0 or high < 0
        wrong += (low > 0 >= difference) or (high < 0 <= difference)
    print(
        f"Of {len(result.differences)} pairs, {decided} are decided, {wrong} of them wrongly. "
        f"{covered} intervals hold the true difference."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    field_sets.add_arguments(parser)
    parser.add_argument("--sets", nargs="+", default=field_sets.SHIFTED)
    arguments = parser.parse_args()
    for name in arguments.sets:
        measure(photo_models.unpack(arguments.data / f"{name}.tar", arguments.work))


if __name__ == "__main__":
    main()
