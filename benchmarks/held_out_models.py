"""Classifiers that the benchmarks train for themselves, apart from the product's own.

    python -m benchmarks.held_out_models --config fashion-mnist --data fashion-mnist

They are the judges behind "kept": a ResNet and a VGG, which no search ever sees. Each is trained
once and kept as ONNX in `--models`.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn

from gen_testing.config.training import ClassifierTrainConfig
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.training.classifier import ClassifierTrainer, predict
from gen_testing.training.networks import resnet, to_onnx
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.cache import cache_folder
from stylegan2_ada.training_loop import batch_rows

JUDGES = "resnet", "vgg"


def vgg(channels: int, size: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for widths in ((16, 16), (32, 32), (64,)):
        for width in widths:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    head = nn.Flatten(), nn.Linear(64 * (size // 8) ** 2, 128), nn.ReLU(), nn.Linear(128, classes)
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


_NETWORKS: dict[str, Callable[[int, int, int], nn.Module]] = {
    "resnet": partial(resnet, dropout=0),
    "vgg": vgg,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="mnist")
    parser.add_argument("--data", help="the preset's images, if they are not to be downloaded")
    parser.add_argument("--models", type=Path, default=cache_folder() / "benchmarks")
    parser.add_argument("--models-seed", type=int, default=1, help="tune with another than 1")
    parser.add_argument("--bfloat16", action="store_true", help="train faster, if the CPU has it")


def get_or_train(name: str, options: argparse.Namespace) -> Path:
    file: Path = options.models / f"{options.config}-{name}-{options.models_seed}.onnx"
    if file.exists():
        return file
    with open_data(resolve_data_spec(options.data or options.config)) as source:
        size, channels = source.shape()
        train, test = (source.read(split, size, channels) for split in ("train", "test"))
    digits = options.config == "mnist"
    train_config = ClassifierTrainConfig(
        epochs=3 if digits else 5,
        batch=128,
        seed=options.models_seed,
        shift=1,
        mirror=not digits,
        precision="bfloat16" if options.bfloat16 else "float32",
    )
    steps, shape = (
        math.ceil(train_config.epochs * len(train.labels) / train_config.batch),
        (channels, size, 10),
    )
    trainer = ClassifierTrainer(train_config, shape, steps, torch.device("cpu"), _NETWORKS[name])
    for number in range(steps):
        rows = batch_rows(len(train.labels), train_config.batch, train_config.seed, number)
        images = torch.tensor(train.images[rows]).permute(0, 3, 1, 2)
        trainer.step(number, images, torch.tensor(train.labels[rows]))
    right = predict(trainer.network.eval(), test.images) == test.labels
    print(f"{file.name}: test accuracy {right.mean():.2%}", flush=True)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(to_onnx(trainer.network, channels, size))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("names", nargs="*", default=JUDGES)
    options = parser.parse_args()
    keep_freed_memory()
    for name in options.names:
        get_or_train(name, options)


if __name__ == "__main__":
    main()
