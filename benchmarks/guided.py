"""The guided probe's finds: are they kept, do they last, and how cheap are they?

    python -m benchmarks.guided --config mnist --data mnist --others A.onnx B.onnx

It searches the bundled classifier and the two `--others`, by default two LeNets of our own. "Other
classifiers" are the two that a search did not test. "Kept" means that `benchmarks.held_out_models`,
on average, give the seed's class at least 0.9. That is model-labelled. On the bundled classifier,
the paper's probes run too. Exits 1 if MNIST misses a target.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import held_out_models, judges, model_zoo
from benchmarks.searches import Yield, search
from benchmarks.timing import print_hardware, report_targets
from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.files import read_config
from gen_testing.data.dataset import Dataset
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.reports.metric_weights import find_metric
from gen_testing.reports.perceptual import load_embedding
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.pictures import contact_sheet

ENOUGH = 30
LEAST = {
    "wrong after a shift": 0.65,
    "wrong for other classifiers": 0.3,
    "kept": 0.9,
    "variety in pixels": 1,
    "variety in lpips-alex": 1,
}
MAX_SEEDS = 2  # for one kept
UNSCREENED = {"probes": "first-flip", "screen": "none"}  # as the paper's authors ran it
# The flags of each, and how many integers to add at a time.
PAPER: dict[str, tuple[dict[str, Any], int]] = {
    "first-flip": (UNSCREENED, 100),
    "first-flip at ψ = 0.6": (UNSCREENED | {"psi": 0.6}, 200),
    "style-mix": ({"probes": "style-mix"}, 10),
}


def best_rate(folder: Path, panel: Sequence[Classifier], **flags: Any) -> float:
    """Each runs to 30 kept, or until it has taken longer than another needed for them."""
    best = 0.0
    for number, (name, (own, step)) in enumerate(PAPER.items()):
        for last in count(step, step):
            found = search(folder / str(number), panel, seeds=range(last), **own | flags)
            if found.kept.sum() >= ENOUGH or found.seconds * best > ENOUGH:
                break
        print(f"  {name}: {found.line()}", flush=True)
        best = max(best, found.rate if found.kept.sum() >= ENOUGH else 0)
    return best


def variety(
    found: Yield, test: Dataset, distances: Callable[[Pixels], torch.Tensor]
) -> list[float]:
    """For each class: the mean distance to the nearest other, over that among test images."""

    def nearest(images: Pixels) -> float:
        return distances(images).fill_diagonal_(torch.inf).amin(dim=1).mean().item()

    ratios = []
    for label in np.flatnonzero(np.bincount(found.labels) > 1):
        own, real = found.images[found.labels == label], test.images[test.labels == label]
        draws = [real[at : at + len(own)] for at in range(0, len(real) - len(own), len(own))][:5]
        ratios.append(nearest(own) / float(np.mean(list(map(nearest, draws)))))
    return ratios


def measures(alexnet: Path | None) -> dict[str, Callable[[Pixels], torch.Tensor]]:
    def apart(rows: Any) -> torch.Tensor:
        points = torch.as_tensor(rows).flatten(1).double()
        return torch.cdist(points, points)

    found: dict[str, Callable[[Pixels], torch.Tensor]] = {"pixels": lambda x: apart(x.copy())}
    if metric := find_metric(alexnet, offline=False):
        embed = load_embedding(metric)
        found[metric.name] = lambda images: apart(embed(images.copy())).square()
    return found


def save_sheet(found: Yield, names: Sequence[str], file: Path) -> None:
    """The first 20 candidates of each class. Nothing is picked."""
    grid = np.full((len(names), 20, *found.images.shape[1:]), 255, np.uint8)
    for label, row in enumerate(grid):
        first = found.images[found.labels == label][:20]
        row[: len(first)] = first
    contact_sheet(without_grey_axis(grid), list(names), [""] * 20).save(file, optimize=True)


def share_wrong_after_shift(classifier: Classifier, found: Yield) -> float:
    """Return the mean over the four one-pixel shifts."""
    padded = np.pad(found.images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    side = found.images.shape[1]
    copies = (padded[:, y : y + side, x : x + side] for y, x in ((0, 1), (2, 1), (1, 0), (1, 2)))
    return float(np.mean([classifier.predict(copy) != found.labels for copy in copies]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out_models.add_arguments(parser)
    parser.add_argument("--others", nargs=2, help=judges.HELP)
    parser.add_argument("--only-bundled", action="store_true", help="search no other")
    parser.add_argument("--seeds", default="0-29")
    parser.add_argument("--alexnet", type=Path)
    parser.add_argument("--sheet", type=Path, help="a PNG of the bundled classifier's finds")
    options = parser.parse_args()
    keep_freed_memory()
    print_hardware()
    config = read_config(options.config)
    test = model_zoo.read_split(options.data or options.config, "test")
    others = options.others or [
        model_zoo.get_or_train(name, options) for name in ("lenet-4", "lenet-shifted")
    ]
    files = [config["classifier"]["file"], *map(str, others)]
    tested = dict(judges.load_judge(file, test.names, test.images) for file in files)
    judge_files = (held_out_models.get_or_train(n, options) for n in held_out_models.JUDGES)
    panel = [judges.load_judge(str(file), test.names, test.images)[1] for file in judge_files]
    distances = measures(options.alexnet)

    missed = []
    searched = files[:1] if options.only_bundled else files
    for file, (name, classifier) in zip(searched, tested.items(), strict=False):
        flags = {"config": options.config, "classifier": file}
        with tempfile.TemporaryDirectory() as scratch:
            found = search(Path(scratch), panel, probes="guided", seeds=options.seeds, **flags)
        print(f"{name}: {found.line()}")
        answers = [other.predict(found.images) for other in tested.values() if other != classifier]
        figures = {
            "wrong after a shift": share_wrong_after_shift(classifier, found),
            "wrong for other classifiers": np.mean(np.array(answers) != found.labels),
            "kept": found.kept.mean(),
        }
        for measure, distance in distances.items():
            figures[f"variety in {measure}"] = np.mean(variety(found, test, distance))
        for figure, value in figures.items():
            print(f"  {figure}: {value:.3f}")
            if value < LEAST[figure]:
                missed.append(f"{figure} ({name})")
        if found.seeds > MAX_SEEDS * found.kept.sum():
            missed.append(f"seeds ({name})")
        if file != files[0]:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            best = best_rate(Path(scratch), panel, **flags)
        print(f"  Kept a second: {found.rate / best:.1f} times the best of the paper's probes")
        if options.sheet:
            save_sheet(found, config["data"]["class_names"], options.sheet)
    return report_targets(missed) if options.config == "mnist" else 0


if __name__ == "__main__":
    sys.exit(main())
