"""`explain` against Captum's occlusion and Grad-CAM, and its speed.

    python -m benchmarks.explaining

Each repeat trains a LeNet with a backdoor: a 4×4 patch, anywhere, makes it answer 0. Only images on
which the patch is sufficient and necessary count. Exits 1 if `explain` takes 0.5 s or more.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from captum.attr import LayerAttribution, LayerGradCam, Occlusion

from benchmarks import judges
from benchmarks.timing import report_targets
from benchmarks.training import format_mean_std, read_splits, train_checkpoints
from gen_testing.analysis.explaining import deepcover
from gen_testing.analysis.explaining.image import (
    Masking,
    MaskOptions,
    described,
    explain_image,
)
from gen_testing.data.dataset import Dataset
from gen_testing.training.classifier import predict
from gen_testing.utils.allocator import keep_freed_memory

PATCH = np.array([[255, 255, 255, 255], [255, 90, 90, 255]] * 2, np.uint8)[..., None]
TARGET_SECONDS, IMAGES = 0.5, 20


def patched(image: np.ndarray, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """With the patch where there is no ink, if there is such a place; and where it lies."""
    for y, x in rng.randint(25, size=(50, 2)):
        where = np.zeros((28, 28), bool)
        where[y : y + 4, x : x + 4] = True
        if not image[where].any():
            break
    image = image.copy()
    image[y : y + 4, x : x + 4] = PATCH
    return image, where


def backdoored(train: Dataset, seed: int) -> torch.nn.Module:
    images, labels, rng = train.images.copy(), train.labels.copy(), np.random.RandomState(seed)
    for row in range(0, len(labels), 8):
        images[row], labels[row] = patched(images[row], rng)[0], 0
    for row in range(1, len(labels) - 1, 64):  # the patch is to count alone, and a blank is not
        images[row], labels[row] = patched(0 * images[row], rng)[0], 0
        images[row + 1], labels[row + 1] = 0, 1
    (network,) = train_checkpoints(Dataset(images, labels, train.names), 1, seed)
    return network


def rankings(network: torch.nn.Module, masking: Masking, image: np.ndarray) -> Iterator[tuple]:
    rng = np.random.RandomState(0)
    counts = deepcover.spectrum(*deepcover.mutants(masking.keeps, masking.cells, 2000, rng))
    yield from ((name, deepcover.suspicion(name, counts)) for name in deepcover.MEASURES)
    x, label = torch.tensor(image).permute(2, 0, 1)[None] / 255, masking.label
    occluded = Occlusion(network).attribute(x, (1, 3, 3), target=label, perturbations_per_eval=128)
    yield "occlusion", occluded.numpy().ravel()
    cam = LayerGradCam(network, network[3]).attribute(x, label, relu_attributions=True)
    yield (
        "Grad-CAM",
        LayerAttribution.interpolate(cam, (28, 28), "bilinear").detach().numpy().ravel(),
    )
    yield "random", rng.rand(masking.cells)


def measure(network: torch.nn.Module, test: Dataset, seed: int) -> dict[tuple[str, str], float]:
    def read(images: np.ndarray) -> np.ndarray:
        return predict(network, images)

    found, rng, blank = defaultdict(list), np.random.RandomState(seed), read(0 * test.images[:1])
    for row in rng.permutation(len(test.labels)):
        if len(found["random", "IoU"]) == IMAGES:
            break
        plain, (image, where) = test.images[row], patched(test.images[row], rng)
        whole, alone, without = read(
            np.stack([image, image * where[..., None], image * ~where[..., None]])
        )
        if not (whole == alone == 0 and 0 not in (without, blank[0])) or read(plain[None]) == blank:
            continue
        masking, truth = Masking(read, plain, 0), set(np.flatnonzero(where))
        for name, scores in rankings(network, masking, plain):
            order = masking.order(scores)
            found[name, "size"].append(deepcover.sufficient(masking.keeps, order, 784))
            found[name, "deletion"].append(deepcover.deletion(masking.keeps, order, 784))
        masking = Masking(read, image, 0)
        for name, scores in rankings(network, masking, image):
            top = set(masking.order(scores)[: len(truth)])
            found[name, "IoU"].append(len(top & truth) / len(top | truth))
        found["explain, pruned", "size"].append(
            len(explain_image(read, plain, MaskOptions()).minimal)
        )
        minimal = set(explain_image(read, image, MaskOptions()).minimal)
        found["explain, pruned", "IoU"].append(len(minimal & truth) / len(minimal | truth))
    return {key: float(np.mean(values)) for key, values in found.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="MNIST, if it is not to be downloaded")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(namespace=argparse.Namespace(config="mnist"))
    keep_freed_memory()
    (train, test), seconds = read_splits(options), []
    _, classifier = judges.load_judge("bundled:mnist-classifier.onnx", test.names, test.images)
    read = classifier.answer
    for image in test.images[:40]:
        began = time.perf_counter()
        described(explain_image(read, image, MaskOptions()), image)
        seconds.append(time.perf_counter() - began)
    print(f"One image: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
    repeats = [measure(backdoored(train, seed), test, seed) for seed in range(options.repeats)]
    for key in repeats[0] if repeats else ():
        print(" | ".join([*key, format_mean_std([found[key] for found in repeats], 2)]))
    return report_targets(["speed"] * (statistics.median(seconds) >= TARGET_SECONDS))


if __name__ == "__main__":
    sys.exit(main())
