"""Short trainings of small classifiers, for the benchmarks of the analyses."""

import argparse
import math
from collections.abc import Iterator

import numpy as np
import torch

from gen_testing.config.training import ClassifierTrainConfig
from gen_testing.data.dataset import Dataset
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.training.classifier import ClassifierTrainer
from stylegan2_ada.training_loop import batch_rows

BATCH = 128


def read_splits(options: argparse.Namespace) -> tuple[Dataset, Dataset]:
    with open_data(resolve_data_spec(options.data or options.config)) as source:
        return source.read("train", *source.shape()), source.read("test", *source.shape())


def train_checkpoints(
    data: Dataset, epochs: float, seed: int, count: int = 1, width: int = 8
) -> Iterator[torch.nn.Module]:
    """A LeNet in eval mode, at `count` evenly spread steps of its training."""
    train_config = ClassifierTrainConfig(architecture="lenet", width=width, seed=seed)
    steps, (_, size, _, channels) = math.ceil(epochs * len(data.labels) / BATCH), data.images.shape
    trainer = ClassifierTrainer(train_config, (channels, size, 10), steps, torch.device("cpu"))
    network = trainer.network.to(memory_format=torch.channels_last)
    for number in range(steps):
        rows = batch_rows(len(data.labels), BATCH, seed, number)
        images = torch.tensor(data.images[rows]).permute(0, 3, 1, 2)
        trainer.step(number, images, torch.tensor(data.labels[rows]))
        if (number + 1) * count // steps > number * count // steps:
            yield network.eval()
            network.train(number + 1 < steps)


def format_mean_std(values: list[float], digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"
