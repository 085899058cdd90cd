"""How good each class of a generator in training is."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from gen_testing.config.training import ClassifierRecipe
from gen_testing.data.dataset import Dataset
from gen_testing.data.large_arrays import release_pages
from gen_testing.images import Pixels
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.sources.stylegan import StyleGanRenderer
from gen_testing.training.classifier import ClassifierTrainer, predictions
from gen_testing.utils.atomic import write_atomically
from gen_testing.utils.log import note
from gen_testing.utils.text_files import csv_bytes
from stylegan2_ada.generator import Generator
from stylegan2_ada.loop import batch_rows

_COLUMNS = ("images_shown", "class", "class_name", "read_as_class", "spread")
_JUDGE = ClassifierRecipe(architecture="lenet", seed=1)
_JUDGE_STEPS, _JUDGE_SIZE = 1500, 32
_SAMPLES = 1000  # in all, and at least 4 a class


class _Judge(ClassifierTrainer):
    def share_gradients(self, *also: torch.Tensor) -> None:
        """Of a `torchrun`'s processes, only the first has a judge."""


class Quality:
    """Measures two things for each class, and keeps them in a CSV file.

    One is the share of samples that a judge reads as their class. The judge is a small network
    that learns briefly from the real images and never reaches the generator. The other is the
    mean pixel distance between samples, over that between real images: near 0 in a collapse.
    """

    def __init__(self, dataset: Dataset, steps: int, device: torch.device, file: Path) -> None:
        self._dataset, self._device, self._file = dataset, device, file
        count, size, _, channels = dataset.images.shape
        self._each = min(max(_SAMPLES // len(dataset.names), 4), 100 if size <= 64 else 16)
        order = np.random.RandomState(0).permutation(count)
        held, seen = np.split(order, [min(count // 10 + 1, _SAMPLES)])

        shape = channels, min(size, _JUDGE_SIZE), len(dataset.names)
        judge = _Judge(_JUDGE, shape, min(steps + 40, _JUDGE_STEPS), device)
        for number in range(judge.steps):
            rows = seen[batch_rows(len(seen), _JUDGE.batch, 0, number)]
            images = torch.from_numpy(_small(dataset.images[rows])).permute(0, 3, 1, 2)
            judge.step(number, images, torch.from_numpy(dataset.labels[rows]))
            release_pages(dataset.images)
        self._judge = judge.network.eval()
        small = np.concatenate([_small(dataset.images[[row]]) for row in held])
        right = predictions(self._judge, small) == dataset.labels[held]
        self._real_accuracy = float(right.mean())
        self._real_spread = [
            _spread(_small(dataset.images[np.flatnonzero(dataset.labels == label)[: self._each]]))
            for label in range(len(dataset.names))
        ]

    def record(self, generator: Generator, shown: int) -> list[dict[str, object]]:
        renderer = StyleGanRenderer(generator, self._dataset.images.shape[1], self._device)
        read, spread, names = [], [], self._dataset.names
        for label, real in enumerate(self._real_spread):
            images = _small(renderer.render([Recipe(Seed(label, n)) for n in range(self._each)]))
            read.append(float((predictions(self._judge, images) == label).mean()))
            spread.append(_spread(images) / real if real else 1.0)
        worst, narrowest = np.argmin(read), np.argmin(spread)
        note(
            f"After {shown:,} images: {np.mean(read):.0%} of samples are read as their class "
            f"(of real images, {self._real_accuracy:.0%}); worst is {names[worst]} with "
            f"{read[worst]:.0%}. Least varied is {names[narrowest]}, at "
            f"{spread[narrowest]:.2f} of the real spread."
        )
        rows = [
            (shown, label, name, round(read[label], 3), round(spread[label], 3))
            for label, name in enumerate(names)
        ]
        header, _, new = csv_bytes(_COLUMNS, rows).partition(b"\n")
        write_atomically(self._file, header + b"\n" + self._lines_before(shown) + new)
        return [dict(zip(_COLUMNS[1:], row[1:], strict=True)) for row in rows]

    def _lines_before(self, shown: int) -> bytes:
        lines = self._file.read_bytes().splitlines(keepends=True) if self._file.exists() else []
        firsts = [line.partition(b",")[0] for line in lines]
        pairs = zip(lines, firsts, strict=True)
        return b"".join(line for line, first in pairs if first.isdigit() and int(first) < shown)


def _small(images: Pixels) -> NDArray[np.uint8]:
    if images.shape[1] <= _JUDGE_SIZE:
        return images
    planes = torch.tensor(images).permute(0, 3, 1, 2).float()
    return functional.adaptive_avg_pool2d(planes, _JUDGE_SIZE).permute(0, 2, 3, 1).byte().numpy()


def _spread(images: Pixels) -> float:
    return torch.pdist(torch.tensor(images).flatten(1).float()).mean().nan_to_num().item()
