"""Does the stress sample rank models as the real test set does?

    python -m benchmarks.stress_score --config mnist --data mnist [--also OTHER.onnx ...]

The models are the bundled one, the eight of `benchmarks.model_zoo`, and those of `--also`.
"""

import argparse
import sys
import tempfile
import time

from scipy.stats import spearmanr

import gen_testing
from benchmarks import held_out_models, judges, model_zoo
from benchmarks.timing import print_hardware, report_targets
from gen_testing.config.files import read_config
from gen_testing.utils.allocator import keep_freed_memory

MIN_CORRELATION, MAX_SECONDS = 0.9, 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out_models.add_arguments(parser)
    parser.add_argument("--also", nargs="*", default=[], help=judges.HELP)
    options = parser.parse_args()
    keep_freed_memory()
    print_hardware()
    trained = [str(model_zoo.get_or_train(name, options)) for name in model_zoo.VARIED]
    files = [read_config(options.config)["classifier"]["file"], *trained, *options.also]
    test = model_zoo.read_split(options.data or options.config, "test")
    loaded = (judges.load_judge(file, test.names, test.images)[1] for file in files)
    real = [(model.probabilities(test.images).argmax(1) != test.labels).mean() for model in loaded]

    with tempfile.TemporaryDirectory() as out:
        result = gen_testing.compare(*files, config=options.config, out=out, quiet=True)
        began = time.perf_counter()
        gen_testing.compare(*files[:2], config=options.config, out=out, quiet=True)
        seconds = time.perf_counter() - began
    for model, error in zip(result.models, real, strict=True):
        levels = ", ".join(f"{group['error_rate']:.2%}" for group in model["by_group"])
        print(f"{model['name']}: real {error:.2%}; stress {model['error_rate']:.2%} ({levels})")
    correlation = spearmanr(real, [model["error_rate"] for model in result.models]).statistic
    print(f"Spearman's rho over {len(files)} models: {correlation:.3f}")
    print(f"Drawing the sample and scoring two models: {seconds:.1f} s")
    met = {"correlation": correlation >= MIN_CORRELATION, "time": seconds < MAX_SECONDS}
    return report_targets([name for name, is_met in met.items() if not is_met])


if __name__ == "__main__":
    sys.exit(main())
