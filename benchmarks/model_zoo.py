"""Small classifiers of varied quality, and classifiers with a gap planted in their training data.

    python -m benchmarks.model_zoo --config mnist --data mnist [NAME...]

Each is trained once and kept as ONNX in `--models`. The gaps are defined here by measures of their
own, not by those with which the product names weaknesses.
"""

import argparse
import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from benchmarks import held_out_models
from gen_testing.config.training import ClassifierTrainConfig
from gen_testing.data.dataset import Dataset
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.training.classifier import ClassifierTrainer
from gen_testing.training.networks import lenet, to_onnx
from gen_testing.utils.allocator import keep_freed_memory
from stylegan2_ada.training_loop import batch_rows

Change = Callable[[Dataset, np.random.Generator], Dataset]


def dense(widths: tuple[int, ...], channels: int, size: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    inputs = channels * size**2
    for width in widths:
        layers += [nn.Linear(inputs, width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, classes))


def small_lenet(width: int, channels: int, size: int, classes: int) -> nn.Module:
    return lenet(channels, size, classes, 0.25, width).to(memory_format=torch.channels_last)


def strided(channels: int, size: int, classes: int) -> nn.Module:
    first, second = nn.Conv2d(channels, 8, 5, 2, 2), nn.Conv2d(8, 16, 3, 2, 1)
    head = nn.Flatten(), nn.Linear(16 * (size // 4) ** 2, classes)
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), *head)


def select(data: Dataset, rows: np.ndarray) -> Dataset:
    return Dataset(data.images[rows], data.labels[rows], data.names)


def keep_share(share: float, label: int | None = None) -> Change:
    """Keep a share of all images, or of one class."""

    def change(data: Dataset, rng: np.random.Generator) -> Dataset:
        is_kept = rng.random(len(data.labels)) < share
        return select(data, is_kept if label is None else is_kept | (data.labels != label))

    return change


def mislabel(label: int, wrong: int, share: float) -> Change:
    def change(data: Dataset, rng: np.random.Generator) -> Dataset:
        is_changed = (data.labels == label) & (rng.random(len(data.labels)) < share)
        return Dataset(data.images, np.where(is_changed, wrong, data.labels), data.names)

    return change


def drop_upper_half(measure: Callable[[np.ndarray], np.ndarray]) -> Change:
    """Remove the half of each class in which `measure` is higher."""

    def change(data: Dataset, rng: np.random.Generator) -> Dataset:
        values = measure(data.images[..., 0]) + rng.normal(0, 1e-6, len(data.labels))
        medians = np.array([np.median(values[data.labels == n]) for n in range(len(data.names))])
        return select(data, values < medians[data.labels])

    return change


def _centre(images: np.ndarray) -> np.ndarray:
    columns = images.sum(axis=1) + 1e-6
    return np.asarray(columns @ np.arange(images.shape[2]) / columns.sum(axis=1))


def slant(images: np.ndarray) -> np.ndarray:
    """How far the upper half lies to the right of the lower half."""
    return _centre(images[:, :14]) - _centre(images[:, 14:])


def thickness(images: np.ndarray) -> np.ndarray:
    """The share of the ink whose right and lower neighbours are ink too."""
    ink = images > 127
    inner = ink[:, :-1, :-1] & ink[:, 1:, :-1] & ink[:, :-1, 1:] & ink[:, 1:, 1:]
    return np.asarray(inner.sum(axis=(1, 2)) / (ink.sum(axis=(1, 2)) + 1))


def width(images: np.ndarray) -> np.ndarray:
    return np.asarray((images.max(axis=1) > 40).sum(axis=1), float)


def brightness(images: np.ndarray) -> np.ndarray:
    return np.asarray(images.sum(axis=(1, 2)) / ((images > 10).sum(axis=(1, 2)) + 1))


class Training(NamedTuple):
    build: Callable[[int, int, int], nn.Module] = partial(small_lenet, 8)
    images: int = 60_000  # shown in all
    change: Change | None = None
    shift: int = 0


VARIED = {
    "linear": Training(partial(dense, ())),
    "dense-2": Training(partial(dense, (256,)), 240_000),
    "dense-6": Training(partial(dense, (64,) * 5), 120_000),
    "strided": Training(strided, 120_000),
    "lenet-4": Training(partial(small_lenet, 4)),
    "lenet-shifted": Training(images=120_000, shift=2),
    "lenet-2-percent": Training(images=30_000, change=keep_share(0.02)),
    "lenet-short": Training(images=8_000),
}
PLANTED = {
    "no-right-slant": Training(change=drop_upper_half(slant)),
    "no-left-slant": Training(change=drop_upper_half(lambda x: -slant(x))),
    "no-thick": Training(change=drop_upper_half(thickness)),
    "no-thin": Training(change=drop_upper_half(lambda x: -thickness(x))),
    "no-wide": Training(change=drop_upper_half(width)),
    "no-narrow": Training(change=drop_upper_half(lambda x: -width(x))),
    "no-dark": Training(change=drop_upper_half(lambda x: -brightness(x))),
    "no-bright": Training(change=drop_upper_half(brightness)),
    "few-7": Training(change=keep_share(0.02, 7)),
    "few-8": Training(change=keep_share(0.02, 8)),
    "1-as-3": Training(change=mislabel(1, 3, 0.45)),
    "2-as-6": Training(change=mislabel(2, 6, 0.45)),
}
TRAININGS = VARIED | PLANTED | {"plain": Training()}


@cache
def read_split(data: str, split: str) -> Dataset:
    with open_data(resolve_data_spec(data)) as source:
        return source.read(split, *source.shape())


def get_or_train(name: str, options: argparse.Namespace, seed: int | None = None) -> Path:
    seed = options.models_seed if seed is None else seed
    file: Path = options.models / f"{options.config}-{name}-{seed}.onnx"
    if file.exists():
        return file
    training, data = TRAININGS[name], read_split(options.data or options.config, "train")
    data = training.change(data, np.random.default_rng(seed)) if training.change else data
    config = ClassifierTrainConfig(batch=64, seed=seed, shift=training.shift, mirror=False)
    steps, (_, size, _, channels) = math.ceil(training.images / config.batch), data.images.shape
    shape = channels, size, len(data.names)
    trainer = ClassifierTrainer(config, shape, steps, torch.device("cpu"), training.build)
    for number in range(steps):
        rows = batch_rows(len(data.labels), config.batch, seed, number)
        images = torch.tensor(data.images[rows]).permute(0, 3, 1, 2)
        trainer.step(number, images, torch.tensor(data.labels[rows]))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(to_onnx(trainer.network.eval(), channels, size))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out_models.add_arguments(parser)
    parser.add_argument("names", nargs="*", default=list(TRAININGS))
    options = parser.parse_args()
    keep_freed_memory()
    for name in options.names:
        print(get_or_train(name, options), flush=True)


if __name__ == "__main__":
    main()
