"""The demo's time, the images that `compare` classifies, and the time of a failing `replay`.

    python -m benchmarks.whole_commands [--photos TAR] [--alexnet FILE] [NAME...]

Each command runs in a new process. `photos` and `replay` need the photos. The first two figures are
also given against an earlier release.
"""

import argparse
import compileall
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnx
import torch

from benchmarks import releases
from benchmarks.timing import print_hardware, report_targets, time_interleaved
from gen_testing.classifiers.loading import load_adapter
from gen_testing.referees.networks import load_ensemble
from gen_testing.sources.stylegan import read_generator
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.cache import cache_folder
from gen_testing.utils.model_files import locate
from stylegan2_ada.inference import InferenceGenerator

MIN_DEMO_GAIN = 1.3
MAX_COMPARED_SHARE = 1 / 3
MAX_FAILING_COST = 1.5

CLASSIFIER = "gen_testing.classifiers.onnx_adapter:OnnxAdapter._forward"
TRACED = "gen_testing.classifiers.onnx_adapter:OnnxAdapter._differentiable_forward"
GENERATOR = "stylegan2_ada.inference:InferenceGenerator.synthesise"
REFEREE = "gen_testing.referees.networks:Ensemble.forward"
_DIGITS = locate("bundled:mnist-classifier.onnx")
_STATED = "--preprocess", "imagenet", "--fit", "crop"
_SCANNED = 40  # photos: the smaller a suite, the more a failure's diagnosis weighs
_CPU = torch.device("cpu")


class Measured(NamedTuple):
    seconds: float
    images: dict[str, int]  # by the method that got them


class Bench(NamedTuple):
    before: Path  # the release's code
    now: Path
    scratch: Path
    alexnet: Path | None
    photos: Path | None  # as `photo_models.unpack` leaves them, with resnet18.onnx

    def measure(
        self, tree: Path, *arguments: object, counted: Sequence[str] = (CLASSIFIER,), code: int = 0
    ) -> Measured:
        counts = self.scratch / "counts.json"
        program = Path(__file__).with_name("counted.py"), counts, ",".join(counted)
        began = time.perf_counter()
        releases.run(tree, *arguments, program=program, code=code)
        return Measured(time.perf_counter() - began, json.loads(counts.read_text()))

    def weaken(self, model: Path, noise: float) -> Path:
        """Return a copy with noise in its last weights, as a share of their deviation."""
        content = onnx.load(model)
        last = next(node for node in reversed(content.graph.node) if node.op_type == "Gemm")
        tensor = next(each for each in content.graph.initializer if each.name == last.input[1])
        weights = onnx.numpy_helper.to_array(tensor)
        change = np.random.default_rng(0).normal(0, noise * weights.std(), weights.shape)
        tensor.raw_data = (weights + change).astype(np.float32).tobytes()
        file = self.scratch / f"{model.stem}-{noise:g}.onnx"
        onnx.save(content, file)
        return file


def time_demo(bench: Bench) -> Iterator[str]:
    """Run it as after `make install`: with no kernels yet. Yield the targets that it misses."""
    flags = ("--alexnet", bench.alexnet) if bench.alexnet else ("--offline",)
    seconds = []
    for tree in (bench.before, bench.now):
        folder = Path(tempfile.mkdtemp(dir=bench.scratch))
        counted = [CLASSIFIER, TRACED, GENERATOR, REFEREE] if tree == bench.now else [CLASSIFIER]
        with mock.patch.dict(os.environ, GEN_TESTING_KERNEL_CACHE=str(folder / "kernels")):
            search = bench.measure(tree, "generate", "--out", folder / "run", counted=counted)
            began = time.perf_counter()
            releases.run(tree, "report", folder / "run", *flags)
        report_seconds = time.perf_counter() - began
        seconds.append(search.seconds + report_seconds)
        finds = len(list(folder.glob("run/candidates/**/*.png")))
        print(f"demo: {search.seconds:.1f} + {report_seconds:.1f} s, {finds} finds, in {tree}")
    each = _time_digit_passes()
    bare = sum(images * each[name] for name, images in search.images.items())
    before, now = seconds
    print(
        f"demo: {before / now:.2f} times as fast as the release. It takes {now / bare:.1f} times "
        f"the {bare:.1f} s of its forward passes, which leave out the gradients."
    )
    if before / now < MIN_DEMO_GAIN:
        yield "demo"


def _time_digit_passes() -> dict[str, float]:
    images = torch.rand(96, 1, 28, 28)
    classifier = load_adapter(str(_DIGITS), _CPU)
    referee = load_ensemble(locate("bundled:mnist-referee.safetensors"))
    network = read_generator(locate("bundled:mnist-generator.safetensors"))
    generator = InferenceGenerator(network)
    ws = torch.randn(len(images), network.num_ws, network.w_dim)
    calls: dict[str, Callable[[], object]] = {
        CLASSIFIER: lambda: classifier.run(images.numpy()),
        GENERATOR: lambda: generator.synthesise(ws),
        REFEREE: lambda: referee(images),
    }
    with torch.no_grad():
        each = {name: seconds / len(images) for name, seconds in time_interleaved(calls, 3).items()}
    return each | {TRACED: each[CLASSIFIER]}


def count_on_digits(bench: Bench) -> Iterator[str]:
    arguments = _DIGITS, bench.weaken(_DIGITS, 1)
    before = bench.measure(bench.before, "compare", *arguments, "--out", bench.scratch / "digits")
    yield from _count_compared(bench, "digits", arguments, before.images[CLASSIFIER])


def count_on_photos(bench: Bench) -> Iterator[str]:
    assert bench.photos
    model = bench.photos / "resnet18.onnx"
    data = bench.photos / "test"
    arguments = model, bench.weaken(model, 1.5), "--data", data
    # The release gives every photo the same number of queries, so one photo tells the sum.
    out = bench.scratch / "one-photo"
    one = bench.measure(bench.before, "compare", *arguments, "--limit", 1, "--out", out)
    models = json.loads((out / "compare.json").read_text())["models"]
    per_photo = sum(images["images"] for model in models for images in model["sets"].values())
    before = one.images[CLASSIFIER] + per_photo * (len(list(data.glob("*/*"))) - 1)
    yield from _count_compared(bench, "photos", arguments, before)
    yield from _count_compared(bench, "photos, input stated", (*arguments, *_STATED), before)


def _count_compared(
    bench: Bench, name: str, arguments: Sequence[object], before: int
) -> Iterator[str]:
    out = bench.scratch / "comparison"
    now = bench.measure(bench.now, "compare", *arguments, "--out", out).images[CLASSIFIER]
    result = json.loads((out / "compare.json").read_text())
    whole = result["images_available"] * len(result["models"])
    print(f"compare on {name}: {result['verdict']} {result['sample']}")
    print(
        f"compare on {name}: {now:,} images with the set-up's. That is {now / whole:.0%} of one "
        f"pass over all, and {now / before:.0%} of the release's {before:,}."
    )
    if now > MAX_COMPARED_SHARE * before or not result["is_worse"]:
        yield f"compare on {name}"


def time_replays(bench: Bench) -> Iterator[str]:
    assert bench.photos
    model = bench.photos / "resnet18.onnx"
    suite = bench.photos / f"suite-{_SCANNED}"
    if not suite.exists():
        run = bench.scratch / "scan"
        flags = "--data", bench.photos / "test", "--limit", _SCANNED, "--referee", "none", *_STATED
        releases.run(bench.now, "scan", "--classifier", model, "--out", run, *flags)
        releases.run(bench.now, "export", run, "--out", suite, "--include", "all")
    replay = bench.now, "replay", suite, "--max-failures", 1000, "--classifier"
    passing = bench.measure(*replay, model)
    adapter = load_adapter(str(model), _CPU)
    batch = np.random.default_rng(0).random((8, 3, 224, 224), np.float32)
    each = time_interleaved({"": lambda: adapter.run(batch)}, 3)[""] / len(batch)
    images = passing.images[CLASSIFIER]
    print(
        f"passing replay: {passing.seconds:.1f} s, {passing.seconds / (images * each):.2f} times "
        f"its {images:,} bare passes"
    )
    failing = {
        "worse": (bench.weaken(model, 4),),
        "at chance": (bench.weaken(model, 100),),
        "fed wrongly": (model, "--preprocess", "0-255"),
    }
    for name, arguments in failing.items():
        measured = bench.measure(*replay, *arguments, code=1)
        cost = measured.seconds / passing.seconds
        print(
            f"failing replay, {name}: {measured.seconds:.1f} s and "
            f"{measured.images[CLASSIFIER]:,} images, {cost:.2f} times a passing one"
        )
        if cost > MAX_FAILING_COST:
            yield f"replay, {name}"


JOBS = {"demo": time_demo, "digits": count_on_digits}
PHOTO_JOBS = {"photos": count_on_photos, "replay": time_replays}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(JOBS | PHOTO_JOBS)}")
    parser.add_argument("--against", default=releases.RELEASE, help="a commit")
    parser.add_argument("--photos", type=Path, help="a tar with classes in train/ and test/")
    parser.add_argument("--work", type=Path, default=cache_folder() / "benchmarks" / "photos")
    parser.add_argument("--alexnet", type=Path)
    options = parser.parse_args()
    jobs = JOBS | PHOTO_JOBS if options.photos else JOBS
    if not set(options.names) <= set(jobs):
        parser.error(f"Choose from {', '.join(jobs)}, or pass --photos.")
    keep_freed_memory()
    print_hardware()
    photos = None
    if options.photos:
        from benchmarks import photo_models  # slow to import

        photos = photo_models.unpack(options.photos, options.work)
        photo_models.write_onnx(photos, "resnet18")
    with tempfile.TemporaryDirectory() as scratch:
        trees = releases.check_out(options.against, Path(scratch)).values()
        for tree in trees:
            compileall.compile_dir(tree / "gen_testing", quiet=1)
        bench = Bench(*trees, Path(scratch), options.alexnet, photos)
        return report_targets(
            [miss for name in options.names or jobs for miss in jobs[name](bench)]
        )


if __name__ == "__main__":
    sys.exit(main())
