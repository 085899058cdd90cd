"""Whole commands, against an earlier release.

    python -m benchmarks.whole_commands [--photos TAR] [--alexnet FILE] [NAME...]

The two take turns, and short commands get the median of three. `init` and `train` need the photos.
"""

import argparse
import csv
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import gen_testing
from benchmarks import photo_models, releases
from benchmarks.timing import print_hardware, report_targets
from gen_testing.utils.cache import cache_folder

_PATIENCE = 130  # seconds, for a training
Seconds = dict[str, float]
TARGETS = {
    "one seed": 1.5,
    "one seed of first-flip": 1.5,
    "style mixing": 1.5,
    "demo": 1,
    "init": 5,
    "first progress line": 4,
    "first sample grid": 4,
}


def timed(tree: Path, *arguments: object) -> float:
    began = time.perf_counter()
    releases.run(tree, *arguments)
    return time.perf_counter() - began


def one_seed(tree: Path, out: Path) -> Seconds:
    flags = "generate", "--seeds", 0, "--classes", 0, "--out"
    return {
        "one seed": timed(tree, *flags, out / "all"),
        "one seed of first-flip": timed(tree, *flags, out / "one", "--probe", "first-flip"),
    }


def style_mixing(tree: Path, out: Path, mixed: set[frozenset[str]]) -> Seconds:
    """A third of the demo's seeds. `mixed` collects the images that were found."""
    releases.run(tree, "generate", "--probe", "style-mix", "--seeds", "0-9", "--out", out)
    with (out / "candidates.csv").open(encoding="utf-8") as file:
        mixed.add(frozenset(row["image"] for row in csv.DictReader(file)))
    return {"style mixing": gen_testing.report(out, offline=True, quiet=True).seconds}


def demo(tree: Path, out: Path, alexnet: Path | None) -> Seconds:
    flags = ("--alexnet", alexnet) if alexnet else ("--offline",)
    return {"demo": timed(tree, "generate", "--out", out) + timed(tree, "report", out, *flags)}


def init(tree: Path, out: Path, photos: Path) -> Seconds:
    model, began = photo_models.write_onnx(photos, "resnet18"), time.perf_counter()
    flags = "--data", photos / "test", "--classifier", model, "--out", out / "config.toml"
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        said = releases.run(tree, "init", *flags)
    print(next(line for line in said.splitlines() if " reads " in line))
    return {"init": time.perf_counter() - began}


def train(tree: Path, out: Path, photos: Path) -> Seconds:
    began, found = time.perf_counter(), Seconds()
    flags = "train", "generator", "--data", photos / "fit", "--out", out / "training"
    with (log := out / "log").open("w") as file, releases.start(tree, *flags, stdout=file) as job:
        while len(found) < 2 and time.perf_counter() - began < _PATIENCE:
            assert job.poll() is None, log.read_text()
            time.sleep(0.1)
            if "g_loss" in log.read_text():
                found.setdefault("first progress line", time.perf_counter() - began)
            if any(out.glob("training/samples/*.png")):
                found.setdefault("first sample grid", time.perf_counter() - began)
        job.kill()
    for name in {"first progress line", "first sample grid"} - found.keys():
        print(f"No {name} within {_PATIENCE} s, so that time is a lower bound.")
        found[name] = _PATIENCE
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of one-seed, style-mix, demo, init and train")
    parser.add_argument("--against", default=releases.RELEASE, help="a commit")
    parser.add_argument("--photos", type=Path, help="a tar with ten classes in train/ and test/")
    parser.add_argument("--work", type=Path, default=cache_folder() / "benchmarks" / "photos")
    parser.add_argument("--alexnet", type=Path)
    options, mixed = parser.parse_args(), set[frozenset[str]]()
    print_hardware()
    jobs: dict[str, tuple[Callable[[Path, Path], Seconds], int]] = {
        "one-seed": (one_seed, 3),
        "style-mix": (partial(style_mixing, mixed=mixed), 3),
        "demo": (partial(demo, alexnet=options.alexnet), 1),
    }
    if options.photos:
        photos = photo_models.unpack(options.photos, options.work)
        jobs |= {job.__name__: (partial(job, photos=photos), 1) for job in (init, train)}
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        trees = releases.check_out(options.against, Path(scratch))
        for tree in trees.values():  # builds the kernels and the bytecode
            one_seed(tree, Path(tempfile.mkdtemp(dir=scratch)))
        for job, rounds in (jobs[name] for name in options.names or jobs):
            for version, tree in [*trees.items()] * rounds:
                for name, seconds in job(tree, Path(tempfile.mkdtemp(dir=scratch))).items():
                    times[name][version].append(seconds)
    missed = ["the same style-mix candidates"] * (len(mixed) > 1)
    for name, found in times.items():
        before, now = (statistics.median(found[version]) for version in trees)
        print(f"{name}: {before:.1f} s before, {now:.1f} s now, {before / now:.2f} times as fast")
        missed += [name] * (before / now < TARGETS[name])
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
