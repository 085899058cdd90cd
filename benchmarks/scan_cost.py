"""The time, the memory and the yield of `scan`: python -m benchmarks.scan_cost clothing.tar

With --field, on a set that has field photos, it measures `scan --field` instead. With --commit, it
gives the time and the yield of an earlier commit's scan.

It runs the whole command in a new process with an empty feature cache, counts the images that each
network is given, and then times those networks alone, on batches that are already prepared. It
needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import releases

MAX_OVERHEAD, MAX_FIRST_SHARE = 1.2, 1 / 6
MAX_GB, MAX_FIELD_GB = 2, 3


def run_counted(log: Path, arguments: list[str]) -> None:
    """Run the command here, and write the images of each network and the times of its news."""
    import logging

    from gen_testing.classifiers.onnx_adapter import OnnxAdapter
    from gen_testing.cli import main
    from gen_testing.referees.features import FeatureExtractor
    from gen_testing.referees.image_text import ImageTextModel

    counts: dict[str, float] = defaultdict(float)
    lock = threading.Lock()

    def count(owner: type, method: str, key: str) -> None:
        original = getattr(owner, method)

        def counted(self: object, batch: Any) -> Any:
            with lock:
                counts[key] += len(batch)
            return original(self, batch)

        setattr(owner, method, counted)

    def note_time(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith(("Found: ", "Suspect: ")):
            counts.setdefault("first find", time.time())
        if message.startswith("Untouched, "):
            counts["last accuracy"] = time.time()
        if "report.html" in message:  # it follows the first accuracy
            counts.setdefault("first report", time.time())
        return True

    count(OnnxAdapter, "_forward", "classifier")
    count(FeatureExtractor, "forward", "referee")
    count(ImageTextModel, "forward", "referee")
    count(ImageTextModel, "_encode_texts", "texts")
    logging.getLogger("gen_testing").addFilter(note_time)
    main(arguments, standalone_mode=False)
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    counts["peak"] = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    log.write_text(json.dumps(counts))


def measure(flags: list[object], cache: Path) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the command's JSON and its counts, with the times in seconds from its start."""
    log = cache / "counts.json"
    command = map(str, [sys.executable, "-m", __spec__.name, "--child", log, *flags, "--json"])
    environment = os.environ | {"GEN_TESTING_CACHE": str(cache)}
    began = time.time()
    printed = subprocess.check_output(list(command), env=environment)
    ended = time.time()
    counts = defaultdict(float, json.loads(log.read_text()))
    for key in ("first find", "first report", "last accuracy", "seconds"):
        counts[key] = counts.get(key, ended) - began
    return json.loads(printed), counts


def measure_commit(commit: str, flags: list[object], cache: Path) -> tuple[dict[str, Any], float]:
    tree = releases.check_out(commit, cache)["before"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", tree], check=True)
    os.environ["GEN_TESTING_CACHE"] = str(cache)
    began = time.time()
    with releases.start(tree, *flags, "--json", stderr=None) as process:
        printed = process.communicate()[0]
    return json.loads(printed), time.time() - began


def write_many(split: Path, count: int) -> Path:
    """Make `count` different files from the photos, by cutting a few pixels off their edges."""
    from PIL import Image

    folder, files = split.with_name(f"{split.name}-{count}"), sorted(split.glob("*/*"))
    for number, file in enumerate(islice(cycle(files), 0 if folder.exists() else count)):
        image, cut = Image.open(file), number // len(files)
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        image.crop((cut, cut, *image.size)).save(folder / file.parent.name / f"{number}.jpg")
    return folder


def time_bare_passes(model: Path, *, is_field: bool) -> dict[str, float]:
    """Return the seconds for one image: in batches of 8 or one for each core, whichever is less."""
    import onnxruntime
    import torch

    from benchmarks.timing import time_interleaved
    from cuda_ops.threads import parallel_map
    from gen_testing.referees.features import FeatureExtractor, choose_dtype
    from gen_testing.referees.image_text import ImageTextModel
    from gen_testing.referees.options import DEFAULT_TEXT_MODEL
    from gen_testing.utils.allocator import keep_freed_memory

    def load_classifier(threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options)
        return lambda images: session.run(None, {"image": images.numpy()})

    keep_freed_memory()  # as the command does
    cpu = torch.device("cpu")
    large = torch.randn(8, 3, 224, 224)
    whole, alone = load_classifier(torch.get_num_threads()), load_classifier(1)
    if is_field:
        network = ImageTextModel(DEFAULT_TEXT_MODEL, cpu).model
        referee, images = network.get_image_features, large.to(network.dtype)
    else:
        referee, images = (
            FeatureExtractor(cpu, choose_dtype(cpu)).model,
            torch.randn(8, 3, 168, 168),
        )
    calls = {
        "classifier": lambda: whole(large),
        "classifier alone": lambda: parallel_map(alone, large.split(1)),
        "referee": lambda: referee(images),
        "referee alone": lambda: parallel_map(referee, images.split(1)),
    }
    if is_field:
        calls["texts"] = lambda: network.get_text_features(torch.ones(8, 64, dtype=torch.long))
    with torch.inference_mode():
        each = {name: seconds / 8 for name, seconds in time_interleaved(calls, 3, 0.5).items()}
    for name in ("classifier", "referee"):
        each[name] = min(each[name], each.pop(f"{name} alone"))
    return each


def print_intervals(photos: dict[str, Any]) -> None:
    """Print the widths in points. Where a scan gives no interval, it is Wilson's."""
    from gen_testing.stats.proportions import wilson_interval

    def width(interval: list[float]) -> float:
        return 100 * (interval[1] - interval[0])

    right = photos["read_right"]
    measured = photos.get("measured", photos["scanned"])
    one_way = wilson_interval(photos.get("measured_right", right), measured)
    with_find = wilson_interval(photos["with_find"], right)
    print(
        f"Interval of the accuracy on {measured} photos: "
        f"{width(photos.get('accuracy_interval') or one_way):.1f} points wide, and "
        f"{width(one_way):.1f} for one way to feed the model. Of the share with a find, "
        f"{photos['with_find']} of {right}: {width(with_find):.1f}."
    )
    measured_rates = [each["rates"] for each in photos["conditions"] if each["rates"]]
    for rates in zip(*measured_rates, strict=True):
        print(
            f"Of the rates at severity {rates[0]['severity']}, on average: "
            f"{mean(width(rate['error_rate_interval']) for rate in rates):.1f}, on "
            f"{mean(rate['photos'] for rate in rates):.0f} photos."
        )


def main() -> int:
    from benchmarks import field_sets, photo_models, scan
    from benchmarks.timing import print_hardware, report_targets

    parser = argparse.ArgumentParser(description=__doc__)
    photo_models.add_arguments(parser)
    parser.add_argument("--model", choices=photo_models.PREPROCESSING, default="resnet18")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--photos", type=int, help="scan so many; by default what `scan` chooses")
    parser.add_argument("--conditions", default="default")
    parser.add_argument("--field", action="store_true")
    parser.add_argument("--probe")
    parser.add_argument("--stated", action="store_true", help="tell the scan the model's input")
    parser.add_argument("--warm", action="store_true", help="scan again, with the first's cache")
    parser.add_argument("--commit", help="scan with this commit")
    options = parser.parse_args()
    print_hardware()
    folder = photo_models.unpack(options.archive, options.work)
    model, data = photo_models.write_onnx(folder, options.model), folder / options.split
    counted = folder / "field" if options.field else data
    if options.photos and options.photos > len(list(counted.glob("*/*"))):
        counted = write_many(counted, options.photos)
    name = options.commit or "cost"
    run = folder / f"{name}-{options.model}-{counted.name}-{options.photos or 'default'}"
    shutil.rmtree(run, ignore_errors=True)
    flags: list[object] = ["scan", "--classifier", model]
    if options.field:
        flat = counted.with_name(f"{counted.name}-flat")
        field_sets.flatten(sorted(counted.glob("*/*")), flat)
        flags += ["--data", data, "--field", flat]
    else:
        flags += ["--data", counted]
    if options.conditions != "default":
        flags += ["--conditions", options.conditions]
    if options.photos:
        flags += ["--limit", options.photos]
    if options.stated:
        flags += ["--preprocess", photo_models.PREPROCESSING[options.model], "--fit", "crop"]
    if options.probe:
        flags += ["--probe", options.probe]

    checks = {}
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        if options.commit:
            figures, seconds = measure_commit(options.commit, [*flags, "--out", run], cache)
            print(f"{run}: {seconds:.0f} s")
        else:
            figures, counts = measure([*flags, "--out", run], cache)
            seconds = counts["seconds"]
            each = time_bare_passes(model, is_field=options.field)
            checks = judge_cost(run, counts, each, is_field=options.field)
        if options.warm:
            again, counts = measure([*flags, "--out", cache / "again"], cache)
            print(
                f"With a warm cache: {counts['seconds']:.0f} s, {counts['referee']:,.0f} passes of "
                f"the referee, and {again['candidates']} candidates."
            )
    if not options.field:
        print_intervals(figures["runs"][0]["photos"])
        judged = scan.judge_finds(run, folder, options.model, options.split)
        print(
            f"A second: {judged.kept / seconds:.2f} kept finds, and "
            f"{judged.photos_kept / seconds:.2f} photos with one."
        )
    return report_targets([name for name, is_met in checks.items() if not is_met])


def judge_cost(
    run: Path, counts: dict[str, float], each: dict[str, float], *, is_field: bool
) -> dict[str, bool]:
    """Print the times and the memory, and return whether each target is met."""
    seconds = counts["seconds"]
    bare = sum(counts[name] * each[name] for name in each)
    passes = ", ".join(
        f"{counts[name]:,.0f} of the {name} at {1e3 * each[name]:.1f} ms" for name in each
    )
    print(f"{run}: {seconds:.0f} s, {counts['peak'] / 1e9:.2f} GB")
    print(f"Forward passes: {passes}. Together {bare:.0f} s, so {seconds / bare:.2f} times those.")
    print(
        f"The first accuracy and report came after {counts['first report']:.0f} s, which is "
        f"1/{seconds / counts['first report']:.1f} of the whole. The final accuracy came after "
        f"{counts['last accuracy']:.0f} s, and the first find after {counts['first find']:.0f} s."
    )
    return {
        "time": seconds <= MAX_OVERHEAD * bare,
        "memory": counts["peak"] <= (MAX_FIELD_GB if is_field else MAX_GB) * 1e9,
        "first report": counts["first report"] <= MAX_FIRST_SHARE * seconds,
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_counted(Path(sys.argv[2]), sys.argv[3:])
    else:
        sys.exit(main())
