"""ADA against no augmentation, on 1,000 images.

    python -m benchmarks.ada --data fashion-mnist

The measure is the Fréchet distance between samples and the test images, in the last hidden layer
of a LeNet that learns from the whole training set. Exits 1 unless ADA's is lower for every seed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import eigvals

import gen_testing
from gen_testing.cli import main as command
from gen_testing.config.training import ClassifierTrainConfig
from gen_testing.data.dataset import Dataset
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.training.classifier import ClassifierTrainer
from stylegan2_ada.training_loop import batch_rows, read_state

IMAGES = 1000
_CLASSIFIER_STEPS = 3000
TRAIN_CONFIGS = {
    "cpu": 'base = "cpu"\n[train.generator]',
    "paper": """[train.generator]
        channel_base = 256
        deviation_by_class = true
        r1_gamma = 0.0016  # by NVIDIA's rule
        r1_interval = 16""",
}


def tensor(images: np.ndarray) -> torch.Tensor:
    return torch.tensor(images).reshape(*images.shape[:3], -1).permute(0, 3, 1, 2)


def train_feature_network(train: Dataset) -> torch.nn.Module:
    count, size, _, channels = train.images.shape
    config, shape = ClassifierTrainConfig(architecture="lenet"), (channels, size, len(train.names))
    trainer = ClassifierTrainer(config, shape, _CLASSIFIER_STEPS, torch.device("cpu"))
    for number in range(_CLASSIFIER_STEPS):
        rows = batch_rows(count, config.batch, 0, number)
        trainer.step(number, tensor(train.images[rows]), torch.tensor(train.labels[rows]))
    return trainer.network.eval().requires_grad_(False)


def frechet(network: torch.nn.Module, first: np.ndarray, second: np.ndarray) -> float:
    a, b = (
        torch.cat([network[:-1](part / 255) for part in tensor(images).split(500)]).double().numpy()
        for images in (first, second)
    )
    one, two = np.cov(a.T), np.cov(b.T)
    shared = np.sqrt(eigvals(one @ two).real.clip(0)).sum()
    return float(np.square(a.mean(0) - b.mean(0)).sum() + np.trace(one + two) - 2 * shared)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--recipe", choices=TRAIN_CONFIGS, default="cpu")
    parser.add_argument("--size", type=int, default=16)
    parser.add_argument("--kimg", default="200")
    parser.add_argument("--seeds", nargs="+", default=["0"])
    parser.add_argument("--out", type=Path, help="keep the trainings here, and resume them")
    options = parser.parse_args()
    with open_data(resolve_data_spec(options.data)) as source:
        shape, each = source.shape(options.size), IMAGES // len(source.names)
        train, test = source.read("train", *shape), source.read("test", *shape)
        few = source.read("train", *shape, per_class=each)
    network, wins = train_feature_network(train), []
    print(f"the {len(few.images):,} real images: {frechet(network, few.images, test.images):.2f}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "few.npz", images=few.images, labels=few.labels)
        for seed in options.seeds:
            distances = {}
            for name, setting in {"none": "augment = []", "ADA": ""}.items():
                config, out = folder / f"{name}.toml", folder / f"{name}-{seed}"
                config.write_text(f"{TRAIN_CONFIGS[options.recipe]}\n{setting}")
                flags = "--config", config, "--out", out, "--kimg", options.kimg, "--seed", seed
                flags += "--data", folder / "few.npz"
                command(["train", "generator", *map(str, flags)], standalone_mode=False)
                drawn = gen_testing.sample(
                    generator=out / "generator.safetensors", seeds=range(10 * each), quiet=True
                )
                distances[name] = frechet(network, drawn["images"], test.images)
                p = read_state(out / "generator-state.safetensors").tensors["model/ada_p"]
                print(
                    f"seed {seed}, {name}: {distances[name]:.2f}, with p = {p:.2f} at the end",
                    flush=True,
                )
            wins.append(distances["ADA"] < distances["none"])
    return 0 if all(wins) else 1


if __name__ == "__main__":
    sys.exit(main())
