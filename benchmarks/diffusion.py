"""Draw with the diffusion source, and with `diffusers`' own pipeline on the same solver and steps.

    python -m benchmarks.diffusion [--device cuda]

The target is 1.8 times its images a second where the CPU has bfloat16, and never fewer. The
pipeline is as `from_pretrained` loads it, in float32, and gets the same batch.
"""

import argparse
import statistics
import sys
import time
from unittest import mock

import diffusers
import numpy as np
import torch

from benchmarks.timing import print_hardware, report_targets
from gen_testing.config.files import read_config
from gen_testing.sources.diffusion import pipeline as loading
from gen_testing.sources.diffusion.options import DiffusionOptions
from gen_testing.sources.diffusion.source import FAMILY, DiffusionSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.device import has_fast_bfloat16

TARGET = 1.8


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=40, help="by default a search's")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()  # as the command does
    print_hardware(options.device)
    device = torch.device(options.device)
    spec = read_config("cifar10-diffusion")["generator"]["file"]
    sampling = DiffusionOptions()
    own = DiffusionSource(loading.load_pipeline(spec, device), sampling, ())
    with mock.patch.object(loading, "has_fast_bfloat16", lambda _: False):
        plain = DiffusionSource(loading.load_pipeline(spec, device), sampling, ())
    folder = own.files["model_index.json"].parent
    theirs = diffusers.DDPMPipeline(
        diffusers.UNet2DModel.from_pretrained(folder),
        diffusers.DPMSolverMultistepScheduler.from_pretrained(folder),
    ).to(device)
    theirs.set_progress_bar_config(disable=True)

    def list_recipes(turn: int) -> list[Recipe]:
        """New ones in each turn, or they would come from the source's cache."""
        numbers = range(turn * options.batch, (turn + 1) * options.batch)
        return [Recipe(Seed(0, number), family=FAMILY) for number in numbers]

    calls = {
        "diffusers": lambda _: theirs(options.batch, num_inference_steps=sampling.steps),
        "ours": lambda turn: own.render(list_recipes(turn)),
        "ours in float32": lambda turn: plain.render(list_recipes(turn)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(options.rounds + 1):
        for name, call in calls.items():
            began = time.perf_counter()
            call(turn)
            seconds[name].append(time.perf_counter() - began)
    rates = {name: options.batch / statistics.median(each[1:]) for name, each in seconds.items()}
    for name, rate in rates.items():
        print(f"{name}: {rate:.2f} images a second, {rate / rates['diffusers']:.2f} times")
    gaps = np.abs(own.render(list_recipes(0)).astype(int) - plain.render(list_recipes(0)))
    print(f"From float32 by {gaps.mean():.2f} grey levels on average, and {gaps.max()} at most")
    wanted = TARGET if device.type == "cpu" and has_fast_bfloat16(device) else 1
    met = {
        "ours": rates["ours"] >= wanted * rates["diffusers"],
        "float32": rates["ours in float32"] >= rates["diffusers"],
    }
    return report_targets([name for name, is_met in met.items() if not is_met])


if __name__ == "__main__":
    sys.exit(main())
