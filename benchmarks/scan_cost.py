"""The time and the memory of `scan`: python -m benchmarks.scan_cost clothing.tar

With --field, on a set that has field photos, it measures `scan --field` instead.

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
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from typing import Any

MAX_OVERHEAD, MAX_GB, MAX_FIRST_SECONDS = 1.25, 2, 60
MAX_FIELD_OVERHEAD, MAX_FIELD_GB = 1.2, 3


def run_counted(log: Path, arguments: list[str]) -> None:
    """Run the command here, and write the images of each network and the time of the first find."""
    import logging

    from gen_testing.classifiers.onnx_adapter import OnnxAdapter
    from gen_testing.cli import main
    from gen_testing.referees.features import FeatureExtractor
    from gen_testing.referees.image_text import ImageTextModel

    counts = defaultdict(float)

    def count(owner: type, method: str, key: str) -> None:
        original = getattr(owner, method)

        def counted(self: object, batch: Any) -> Any:
            counts[key] += len(batch)
            began = time.perf_counter()
            result = original(self, batch)
            counts[f"{key} seconds"] += time.perf_counter() - began
            return result

        setattr(owner, method, counted)

    def note_first_find(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith(("Found: ", "Suspect: ")) and not counts["first_find"]:
            counts["first_find"] = round(time.time())
        return True

    count(OnnxAdapter, "_forward", "classifier")
    count(FeatureExtractor, "forward", "referee")
    count(ImageTextModel, "forward", "referee")
    count(ImageTextModel, "_encode_texts", "texts")
    logging.getLogger("gen_testing").addFilter(note_first_find)
    main(arguments, standalone_mode=False)
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    counts["peak"] = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    log.write_text(json.dumps(counts))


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
    """Return the seconds for one image, in batches of 8, or alone if that is faster."""
    import onnxruntime
    import torch

    from benchmarks.timing import time_interleaved
    from gen_testing.referees.features import FeatureExtractor
    from gen_testing.referees.image_text import ImageTextModel
    from gen_testing.referees.options import DEFAULT_TEXT_MODEL
    from gen_testing.utils.allocator import keep_freed_memory

    keep_freed_memory()  # as the command does
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, options)
    large, small = torch.randn(8, 3, 224, 224), torch.randn(8, 3, 168, 168)
    calls = {"classifier": lambda: session.run(None, {"image": large.numpy()})}
    if is_field:
        network = ImageTextModel(DEFAULT_TEXT_MODEL, torch.device("cpu")).model
        images = large.to(network.dtype)
        tokens = torch.ones(8, 64, dtype=torch.long)
        calls["referee"] = lambda: network.get_image_features(pixel_values=images)
        calls["referee alone"] = lambda: [
            network.get_image_features(pixel_values=image[None]) for image in images
        ]
        calls["texts"] = lambda: network.get_text_features(input_ids=tokens)
    else:
        network = FeatureExtractor(torch.device("cpu")).model
        calls["referee"] = lambda: network(small)
    with torch.inference_mode():
        each = {name: seconds / 8 for name, seconds in time_interleaved(calls, 5, 1).items()}
    each["referee"] = min(each["referee"], each.pop("referee alone", each["referee"]))
    return each


def main() -> int:
    from benchmarks import field_sets, photo_models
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
    options = parser.parse_args()
    print_hardware()
    folder = photo_models.unpack(options.archive, options.work)
    model, data = photo_models.write_onnx(folder, options.model), folder / options.split
    counted = folder / "field" if options.field else data
    if options.photos and options.photos > len(list(counted.glob("*/*"))):
        counted = write_many(counted, options.photos)
    run = folder / f"cost-{options.model}-{counted.name}-{options.photos or 'default'}"
    shutil.rmtree(run, ignore_errors=True)
    flags = ["scan", "--classifier", model, "--out", run, "--conditions", options.conditions]
    if options.field:
        flat = counted.with_name(f"{counted.name}-flat")
        field_sets.flatten(sorted(counted.glob("*/*")), flat)
        flags += ["--data", data, "--field", flat]
    else:
        flags += ["--data", counted]
    if options.photos:
        flags += ["--limit", options.photos]
    if options.stated:
        flags += ["--preprocess", photo_models.PREPROCESSING[options.model], "--fit", "crop"]
    if options.probe:
        flags += ["--probe", options.probe]

    with tempfile.TemporaryDirectory() as scratch:
        log, began = Path(scratch, "counts.json"), time.time()
        command = [sys.executable, "-m", __spec__.name, "--child", log, *flags]
        environment = os.environ | {"GEN_TESTING_CACHE": scratch}
        subprocess.run(list(map(str, command)), env=environment, check=True)
        seconds = time.time() - began
        counts = json.loads(log.read_text())
    each = time_bare_passes(model, is_field=options.field)
    bare, first = sum(counts[name] * each[name] for name in each), counts["first_find"] - began
    passes = ", ".join(
        f"{counts[name]:,.0f} of the {name} at {1e3 * each[name]:.1f} ms" for name in each
    )
    print(f"{run}: {seconds:.0f} s, first find after {first:.0f} s, {counts['peak'] / 1e9:.2f} GB")
    print(f"Forward passes: {passes}. Together {bare:.0f} s, so {seconds / bare:.2f} times those.")
    inside = sum(counts[f"{name} seconds"] for name in each)
    parts = " + ".join(f"{counts[f'{name} seconds']:.0f}" for name in each)
    print(f"Within the run they took {parts} s, so {seconds / inside:.2f} times those.")
    checks = {
        "time": seconds <= (MAX_FIELD_OVERHEAD if options.field else MAX_OVERHEAD) * bare,
        "memory": counts["peak"] <= (MAX_FIELD_GB if options.field else MAX_GB) * 1e9,
        "first find": options.field or first <= MAX_FIRST_SECONDS,
    }
    return report_targets([name for name, is_met in checks.items() if not is_met])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_counted(Path(sys.argv[2]), sys.argv[3:])
    else:
        sys.exit(main())
