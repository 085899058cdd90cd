"""Which models does a new suite let pass? python -m benchmarks.gate --data mnist

A LeNet is searched, its finds are exported, and its own replay is the baseline, as the guide
says. Then come ten retrainings with other seeds, and models that are plainly worse.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import gen_testing
from benchmarks import held_out_models, model_zoo
from benchmarks.timing import report_targets
from gen_testing.classifiers.loading import load_adapter
from gen_testing.utils.allocator import keep_freed_memory

WEAKER = ("lenet-2-percent", "lenet-short", "linear")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out_models.add_arguments(parser)
    parser.add_argument("--retrainings", type=int, nargs="+", default=range(11, 21), help="seeds")
    options = parser.parse_args()
    keep_freed_memory()
    logging.getLogger("gen_testing").setLevel(logging.ERROR)
    file = model_zoo.get_or_train("plain", options)
    adapter = load_adapter(str(file), torch.device("cpu"))
    worse = {
        "constant": lambda images: torch.eye(10)[[3] * len(images)],
        "shuffled labels": lambda images: np.roll(adapter.run(images.numpy())["logits"], 3, axis=1),
    } | {name: model_zoo.get_or_train(name, options) for name in WEAKER}
    retrained = {
        f"seed {n}": model_zoo.get_or_train("plain", options, n) for n in options.retrainings
    }

    with tempfile.TemporaryDirectory() as scratch:
        run, suite, results = Path(scratch, "run"), Path(scratch, "suite"), {}
        gen_testing.generate(
            run, config=options.config, classifier=file, probes="guided", quiet=True
        )
        gen_testing.export(run, out=suite, include="estimated")
        baseline = gen_testing.replay(suite, file, quiet=True)
        for name, model in ({"the same": file} | worse | retrained).items():
            results[name] = found = gen_testing.replay(suite, model, baseline=baseline, quiet=True)
            print(
                f"{name}: {'passes' if found.ok else 'fails'}; {found.hard_images['errors']} of "
                f"{found.hard_images['images']} hard images wrong; {found.fixed} of {found.images} "
                f"fixed, and {found.fixed_by_chance:.0f} expected by chance"
            )
    met = {
        "the same passes": results["the same"].ok,
        "worse models fail": not any(results[name].ok for name in worse),
        "retrainings pass": np.mean([results[name].ok for name in retrained]) >= 0.9,
    }
    return report_targets([name for name, is_met in met.items() if not is_met])


if __name__ == "__main__":
    sys.exit(main())
