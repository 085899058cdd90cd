"""The figures of the MNIST model card.

python -m benchmarks.models --data MNIST_FOLDER [--judge OTHER.onnx ...]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import gen_testing
from gen_testing.data.source import read_dataset
from gen_testing.models.classifier import Classifier
from gen_testing.models.files import locate
from gen_testing.models.onnx_adapter import OnnxAdapter
from gen_testing.models.recipe import Pixels

_COMPARED = 800  # images a class; the smallest class of the test set has 892


def flat(images: Pixels) -> Tensor:
    return torch.from_numpy(images).flatten(1) / 255


def spread(images: Tensor) -> tuple[float, float]:
    """The mean distance between two images, and to an image's nearest other."""
    nearest = torch.cdist(images, images).fill_diagonal_(torch.inf).amin(dim=1)
    return torch.pdist(images).mean().item(), nearest.mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--generator", help="instead of the bundled one")
    parser.add_argument("--judge", type=Path, nargs="*", default=[], help="further classifiers")
    options = parser.parse_args()
    train, test = read_dataset(options.data), read_dataset(options.data, "test")
    samples = gen_testing.sample(generator=options.generator, seeds="0-1999", quiet=True)
    images, labels = samples["images"][..., None], samples["classes"]

    print(
        f"classifier: real test accuracy; {len(images):,} samples read as their class; worst class"
    )
    for file in [locate("bundled:mnist-classifier.onnx"), *options.judge]:
        judge = Classifier(OnnxAdapter(file), 10)
        real = judge.probabilities(test.images).argmax(axis=1) == test.labels
        read = judge.probabilities(images).argmax(axis=1) == labels
        by_class = [read[labels == label].mean() for label in range(10)]
        worst = f"{min(by_class):.2%} (class {np.argmin(by_class)})"
        print(f"{file.name}: {real.mean():.2%}; {read.mean():.2%}; {worst}")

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
            f"{label}: pairs {pairs:.2f}, nearest other {nearest:.2f}, "
            f"nearest in training {novel:.2f}"
        )


if __name__ == "__main__":
    main()
