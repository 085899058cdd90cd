"""Style mixing's kept inputs a second, against its exhaustive search on the same seeds.

    python -m benchmarks.style_mix [--config mnist cifar10] [--judges A.onnx B.onnx]

Without `--judges`, the preset's bundled ensemble referee says what is kept. Neither search consults
it. Seconds are the process's CPU time for searching and storing the blocks, without the set-up.
Exits 1 if a target is missed. The defaults were tuned on integers from 5,000 up.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

import gen_testing
from benchmarks import judges
from benchmarks.timing import print_hardware, report_targets
from gen_testing.runs.run import Run
from gen_testing.search.runner import Search
from gen_testing.utils.allocator import keep_freed_memory

TARGET_SPEED = 2
TARGET_FINDS = 0.9  # of the exhaustive search's candidates
EXHAUSTIVE = {
    "acceptance": {"quick": False},
    "probe": {"style_mix": {"min_progress": 0, "stop_at_screen": False}},
}


class Result(NamedTuple):
    candidates: int
    kept: int
    seconds: float


def judge(run: Run, preset: str, files: list[str]) -> NDArray[np.bool_]:
    images = np.stack([run.pixels(candidate.image_key) for candidate in run])
    labels = np.array([candidate.label for candidate in run])
    if files:
        panel = [judges.load_judge(file, tuple(run.class_names), images)[1] for file in files]
        return judges.kept(panel, images, labels)
    scores = gen_testing.score(images, labels, referee=f"bundled:{preset}-referee.safetensors")
    return scores >= run.settings.referee.min_score


def search(preset: str, layer: dict[str, Any], options: argparse.Namespace) -> Result:
    commit_blocks = Search._commit_blocks
    seconds = []

    def timed(*arguments: Any) -> bool:
        began = time.process_time()
        has_run_out = commit_blocks(*arguments)
        seconds.append(time.process_time() - began)
        return has_run_out

    flags = {"seeds": options.seeds, "classifier": options.classifier, "device": "cpu"}
    config = {"base": preset} | layer
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        with mock.patch.object(Search, "_commit_blocks", timed):
            gen_testing.generate(folder, config=config, probes="style-mix", quiet=True, **flags)
        run = gen_testing.open_run(folder)
        kept = judge(run, preset, options.judges) if run.candidates else np.zeros(0, bool)
    return Result(len(kept), int(kept.sum()), sum(seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", nargs="+", default=["mnist", "cifar10"], help="presets")
    parser.add_argument("--seeds", default="0-39")
    parser.add_argument("--classifier")
    parser.add_argument("--judges", nargs="+", default=[], help=judges.HELP)
    options = parser.parse_args()
    print_hardware()
    keep_freed_memory()  # as the command does; both sides get it
    missed = []
    for preset in options.config:
        default = search(preset, {}, options)  # first, so that any warming up counts against it
        exhaustive = search(preset, EXHAUSTIVE, options)
        for name, result in (("default", default), ("exhaustive", exhaustive)):
            print(
                f"{preset}, {name}: {result.candidates} candidates, {result.kept} kept, "
                f"{result.seconds:.1f} s"
            )
        if not exhaustive.kept:
            missed.append(f"{preset}: too few seeds to tell")
            continue
        speed = (default.kept / default.seconds) / (exhaustive.kept / exhaustive.seconds)
        finds = default.candidates / exhaustive.candidates
        print(
            f"{preset}: {speed:.1f}× the kept a second (target {TARGET_SPEED}×), "
            f"{finds:.0%} of the candidates (target {TARGET_FINDS:.0%})"
        )
        if speed < TARGET_SPEED:
            missed.append(f"{preset} speed")
        if finds < TARGET_FINDS:
            missed.append(f"{preset} finds")
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
