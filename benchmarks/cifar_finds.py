"""How good are the guided probe's CIFAR-10 finds, by models that no search sees?

    python -m benchmarks.cifar_finds --data cifar10 [--config cifar10-diffusion --other MODEL]

The judge is a linear head on `google/vit-base-patch16-224`. It keeps an image if it gives its class
the probability that 70% of real test images reach. Tune on other `--seeds` than the default.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch.nn import functional

import gen_testing
from benchmarks import guided, judges
from benchmarks.timing import print_hardware, report_targets
from gen_testing.data.dataset import Dataset
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.images import Pixels, image_key
from gen_testing.probes.stability import MEASURED, jitter_pixels
from gen_testing.runs.run import Run
from gen_testing.utils.cache import cache_folder

REAL_SHARE = 0.7
# The least value of each figure, by preset.
TARGETS = {
    "cifar10": {"kept": 0.6},
    "cifar10-diffusion": {
        "finds": 40,
        "finds in the rarest class": 1,
        "accepted sources with a find": 0.7,
        "kept": 0.9 * REAL_SHARE,
        "wrong after a one-pixel shift": 0.9,
        "wrong for the other classifier": 0.35,
        "variety in lpips-alex": 0.9,
        "diversity in lpips-alex": 0.9,
    },
}
_SHEET = 10  # images in a row, and rows
_PER_CLASS = {"train": 150, "test": 50}


class Judge:
    def __init__(self, data: str, folder: Path, dtype: torch.dtype) -> None:
        name, self._folder = "google/vit-base-patch16-224", folder
        self._model = transformers.ViTForImageClassification.from_pretrained(name).vit.to(dtype)
        with open_data(resolve_data_spec(data)) as source:
            train, test = (source.read(s, 32, 3, per_class=n) for s, n in _PER_CLASS.items())
        grid = {"C": np.logspace(-3, 0, 4)}
        self._head = GridSearchCV(
            LogisticRegression(max_iter=500), grid, scoring="neg_log_loss", cv=3
        )
        self._head.fit(self._embed(train.images), train.labels)
        self.threshold = np.quantile(self.rate(test.images, test.labels), 1 - REAL_SHARE)
        accuracy = (self._head.predict(self._embed(test.images)) == test.labels).mean()
        print(f"The judge reads {accuracy:.1%} of real images, and keeps from {self.threshold:.3f}")

    def rate(self, images: Pixels, labels: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._head.predict_proba(self._embed(images))[np.arange(len(labels)), labels]

    @torch.inference_mode()
    def _embed(self, images: Pixels) -> NDArray[np.float32]:
        if not (file := self._folder / f"vit-{image_key(images)}.npy").exists():
            parts = []
            for part in torch.tensor(images).permute(0, 3, 1, 2).split(8):
                large = functional.interpolate(part / 127.5 - 1, 224, mode="bicubic")
                parts.append(self._model(large.to(self._model.dtype)).last_hidden_state[:, 0])
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, torch.cat(parts).float().numpy())
        return np.load(file)


def measure(run: Run, judge: Judge, options: argparse.Namespace) -> dict[str, float]:
    images = np.stack([candidate.image for candidate in run])
    sources = np.stack([candidate.source for candidate in run])
    labels = np.array([candidate.label for candidate in run])
    report = gen_testing.report(run.path, offline=True, quiet=True)
    tested = judges.load_judge(run.settings.classifier.file, run.settings.names, images)[1]
    shifted = tested.predict(np.concatenate(jitter_pixels(images, MEASURED[:4])))
    rates = judge.rate(images, labels)
    print(f"By class: {np.bincount(labels, minlength=10).tolist()}")
    figures = {
        "seeds": report.seeds,
        "finds": len(run),
        "finds in the rarest class": np.bincount(labels, minlength=10).min(),
        "accepted sources with a find": len(run) / report.accepted,
        "kept": (rates >= judge.threshold).mean(),
        "given over half by the judge": (rates > 0.5).mean(),
        "their sources that are kept": (judge.rate(sources, labels) >= judge.threshold).mean(),
        "wrong after a one-pixel shift": (shifted.reshape(4, -1) != labels).mean(),
    }
    if options.other:
        other = judges.load_judge(options.other, run.settings.names, images)[1]
        figures["wrong for the other classifier"] = (other.predict(images) != labels).mean()
        figures["their sources that are wrong for it"] = (other.predict(sources) != labels).mean()
    with open_data(resolve_data_spec(options.data)) as source:
        real = source.read("test", 32, 3, per_class=200)
    for name, distances in guided.measures(options.alexnet).items():
        ratios = guided.variety(SimpleNamespace(images=images, labels=labels), real, distances)
        figures[f"variety in {name}"] = np.mean(ratios)
        figures[f"diversity in {name}"] = compare_diversity(images, labels, real, distances)
    return figures


def compare_diversity(
    images: Pixels, labels: NDArray[np.int64], real: Dataset, distances: Callable[[Pixels], Any]
) -> float:
    """Return the mean distance of two finds of a class, over that of as many real images."""
    totals = np.zeros(2)
    for label, count in enumerate(np.bincount(labels)):
        if count > 1:
            sets = images[labels == label], real.images[real.labels == label][:count]
            totals += [distances(each).sum().item() / (count - 1) for each in sets]
    return totals[0] / totals[1]


def save_sheet(run: Run, file: Path) -> None:
    """Show the finds of the lowest integers, by class, each with the classifier's answer."""
    first = sorted(run, key=lambda candidate: candidate.number)[: _SHEET**2]
    figure = Figure(figsize=(10, 11.6), dpi=100)
    figure.subplots_adjust(0, 0, 1, 0.98, wspace=0.04, hspace=0.2)
    for place, find in enumerate(sorted(first, key=lambda candidate: candidate.label), 1):
        axes = figure.add_subplot(_SHEET, _SHEET, place)
        axes.imshow(find.image, interpolation="bicubic")
        title = f"{run.class_names[find.label]} → {find.predicted_name}"
        axes.set_title(title.replace("automobile", "car"), fontsize=7.5, pad=2)
        axes.set_axis_off()
    figure.savefig(file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--config", default="cifar10")
    parser.add_argument("--referee", help="in place of the preset's")
    parser.add_argument("--seeds", help="in place of the preset's")
    parser.add_argument("--run", type=Path, help="keep the run here, or use the one that is")
    parser.add_argument("--other", help="a classifier that no search sees: a file, or a config")
    parser.add_argument("--alexnet", type=Path)
    parser.add_argument("--models", type=Path, default=cache_folder() / "benchmarks")
    parser.add_argument("--bfloat16", action="store_true", help="faster, if the CPU has it")
    parser.add_argument("--sheet", type=Path, help="a picture of the first 100 finds")
    options = parser.parse_args()
    print_hardware()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.run or scratch
        command = [sys.executable, "-m", "gen_testing", "generate", "--out", folder]
        command += ["--config", options.config, "--probe", "guided", "--stress", "0"]
        for flag in ("referee", "seeds"):
            command += [f"--{flag}", vars(options)[flag]] if vars(options)[flag] else []
        began = time.perf_counter()
        subprocess.run(command, check=True)
        print(f"The command took {time.perf_counter() - began:.0f} s.")
        dtype = torch.bfloat16 if options.bfloat16 else torch.float32
        run = gen_testing.open_run(folder)
        figures = measure(run, Judge(options.data, options.models, dtype), options)
        if options.sheet:
            save_sheet(run, options.sheet)
    for name, value in figures.items():
        print(f"{name}: {value:.3g}")
    targets = TARGETS.get(options.config, {})
    missed = [name for name, least in targets.items() if figures.get(name, least) < least]
    return report_targets(missed + [f"{name} (not measured)" for name in targets.keys() - figures])


if __name__ == "__main__":
    sys.exit(main())
