"""The figures of a model card.

python -m benchmarks.models --config mnist --data mnist [--judge OTHER.onnx ...]
"""

import argparse

import numpy as np
import torch
from torch import Tensor

import gen_testing
from benchmarks import judges
from gen_testing.config.files import read_config
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.images import Pixels

_COMPARED = 800  # images a class; the smallest class of MNIST's test set has 892


def flat(images: Pixels) -> Tensor:
    return torch.from_numpy(images).flatten(1) / 255


def spread(images: Tensor) -> tuple[float, float]:
    """The mean distance between two images, and to an image's nearest other."""
    nearest = torch.cdist(images, images).fill_diagonal_(torch.inf).amin(dim=1)
    return torch.pdist(images).mean().item(), nearest.mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="mnist")
    parser.add_argument("--data", required=True)
    parser.add_argument("--generator", help="instead of the bundled one")
    parser.add_argument("--seeds", default="0-1999")
    parser.add_argument("--judge", nargs="*", default=[], help=judges.HELP)
    options = parser.parse_args()
    config = read_config(options.config)
    with open_data(resolve_data_spec(options.data), config["data"]["class_names"]) as source:
        shape = source.shape()
        train, test = source.read("train", *shape), source.read("test", *shape)
    samples = gen_testing.sample(
        config=options.config, generator=options.generator, seeds=options.seeds, quiet=True
    )
    images, labels = samples["images"].reshape(-1, *test.images.shape[1:]), samples["classes"]

    print(
        f"classifier: real test accuracy; {len(images):,} samples read as their class; worst class"
    )
    for file in [config["classifier"]["file"], *options.judge]:
        name, judge = judges.load_judge(file, test.names, test.images)
        real = judge.probabilities(test.images).argmax(axis=1) == test.labels
        read = judge.probabilities(images).argmax(axis=1) == labels
        by_class = [read[labels == label].mean() for label in range(10)]
        worst = f"{min(by_class):.2%} ({test.names[np.argmin(by_class)]})"
        print(f"{name}: {real.mean():.2%}; {read.mean():.2%}; {worst}")

    print("class: pixel distances among samples over those among test images")
    for label in range(10):
        fake, real = (
            flat(source[classes == label][:_COMPARED])
            for source, classes in ((images, labels), (test.images, test.labels))
        )
        pairs, nearest = np.divide(spread(fake), spread(real))
        seen = flat(train.images[train.labels == label])
        novel = (
            torch.cdist(fake, seen).amin(dim=1).mean() / torch.cdist(real, seen).amin(dim=1).mean()
        )
        print(
            f"{test.names[label]}: pairs {pairs:.2f}, nearest other {nearest:.2f}, "
            f"nearest in training {novel:.2f}"
        )


if __name__ == "__main__":
    main()
