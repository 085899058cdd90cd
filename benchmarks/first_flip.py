"""First-flip over 1,000 seeds, against the same search one image a call; and peak memory.

    python -m benchmarks.first_flip

Exits 1 if a target is missed, or if the two searches disagree.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import gen_testing
from benchmarks.baseline import OneAtATimeRenderer
from gen_testing.cli.allocator import keep_freed_memory
from gen_testing.config.fitting import arms_of
from gen_testing.models.classifier import Classifier
from gen_testing.models.files import locate
from gen_testing.models.onnx_adapter import OnnxAdapter
from gen_testing.models.recipe import Recipe, Seed
from gen_testing.probes import PROBES
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Trial
from gen_testing.runs.store import open_store
from stylegan2_ada import load_generator

TARGET_RATIO, TARGET_BYTES = 10, 1.5e9

Flips = dict[Seed, float]  # psi_flip of every seed that flipped


def ours(folder: Path, seeds: str) -> tuple[float, Flips]:
    """All of `generate`: loading the models, the search, run.db, the PNGs and the CSV."""
    began = time.perf_counter()
    gen_testing.generate(folder, probes="first-flip", seeds=seeds, device="cpu", quiet=True)
    seconds = time.perf_counter() - began
    with open_store(folder) as store:
        recipes = [Recipe.from_json(text) for (text,) in store.rows("SELECT recipe FROM flips")]
    return seconds, {recipe.seed: recipe.psi for recipe in recipes}


def baseline(folder: Path) -> tuple[float, Flips, int]:
    """The search of the run in `folder`, and nothing else: no loading and no files."""
    with open_store(folder) as store:
        settings = store.settings()
    generator = load_generator(locate(settings.generator.file))
    evaluator = Evaluator(
        OneAtATimeRenderer(generator, settings.data.image_size),
        Classifier(
            OnnxAdapter(locate(settings.classifier.file)),
            settings.classifier,
            settings.names,
            np.zeros((2, 28, 28, 1), np.uint8),
        ),
        settings.acceptance,
        settings.search.margin,
    )
    (arm,) = arms_of(settings)
    trials = [
        Trial(Seed(label, number), arm, settings.search.ladder)
        for label in settings.labels
        for number in settings.search.seeds
    ]
    began = time.perf_counter()
    for trial in trials:
        evaluator.search(PROBES[arm.probe], settings.options(arm.probe), [trial])
    seconds = time.perf_counter() - began
    flips = {trial.seed: flip.render.recipe.psi for trial in trials for flip in trial.flips}
    return seconds, flips, sum(trial.renders for trial in trials)


def peak_bytes(*arguments: str) -> int:
    """The largest resident size of one `gen-testing` command."""
    command = [sys.executable, "-m", "gen_testing", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0-99")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")

    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's figure starts from its parent's size.
        measured, peaks = f"{scratch}/memory", {}
        search = ("--probe", "first-flip", "--seeds", options.seeds, "--device", "cpu")
        peaks["generate"] = peak_bytes("generate", *search, "--out", measured)
        peaks["report"] = peak_bytes("report", measured)

        keep_freed_memory()  # as the command does; both sides get it
        ours(Path(scratch, "warm"), "0-9")
        baseline(Path(scratch, "warm"))
        ratios, agree = [], True
        for repeat in range(options.repeats):
            folder = Path(scratch, str(repeat))
            fast, found = ours(folder, options.seeds)
            slow, expected, renders = baseline(folder)
            same = sum(abs(found.get(seed, 9) - psi) <= 0.002 for seed, psi in expected.items())
            flipped = len(found.keys() | expected.keys())
            agree = agree and same >= 0.98 * flipped > 0
            ratios.append(slow / fast)
            print(
                f"{renders:,} renders: batched {fast:.2f} s, one a call {slow:.2f} s, "
                f"{ratios[-1]:.1f}×; psi_flip agrees on {same} of {flipped} flips"
            )

    ratio = statistics.median(ratios)
    print(f"median {ratio:.1f}× (target {TARGET_RATIO}×)")
    for command, peak in peaks.items():
        print(f"peak memory of {command}: {peak / 1e9:.2f} GB (target {TARGET_BYTES / 1e9} GB)")
    return 0 if agree and ratio >= TARGET_RATIO and max(peaks.values()) < TARGET_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
