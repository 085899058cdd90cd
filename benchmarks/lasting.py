"""Do the guided probe's finds last? The default search, against one that stops at the boundary.

    python -m benchmarks.lasting --config mnist --data mnist --others A.onnx B.onnx

It tests the bundled classifier and the two `--others`, by default two LeNets of our own. "Other
classifiers" are the two that a search did not test. Exits 1 if MNIST misses a target.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import held_out_models, judges, model_zoo
from benchmarks.guided import measures, save_sheet, variety
from benchmarks.searches import Yield, search
from benchmarks.timing import print_hardware, report_targets
from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.files import read_config
from gen_testing.utils.allocator import keep_freed_memory

FORMS = {"boundary": False, "lasting": True}


def survive_shift(classifier: Classifier, found: Yield) -> np.ndarray:
    """For each find, the share of the four one-pixel shifts under which it stays wrong."""
    padded = np.pad(found.images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    side = found.images.shape[1]
    copies = (padded[:, y : y + side, x : x + side] for y, x in ((0, 1), (2, 1), (1, 0), (1, 2)))
    return np.mean([classifier.probabilities(c).argmax(1) != found.labels for c in copies], axis=0)


def describe(rows: list[dict[str, float]]) -> dict[str, float]:
    total = {key: sum(row[key] for row in rows) for key in rows[0]}
    return {
        "finds": total["finds"],
        "shift": total["shift"] / total["finds"],
        "others": total["others"] / total["finds"],
        "kept": total["kept"] / total["finds"],
        "seeds per kept": total["seeds"] / total["kept"],
        "lasting and kept a second": total["lasting"] / total["seconds"],
    }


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
        model_zoo.get_or_train(n, options) for n in ("lenet-4", "lenet-shifted")
    ]
    files = [config["classifier"]["file"], *map(str, others)]
    tested = dict(judges.load_judge(file, test.names, test.images) for file in files)
    judge_files = (held_out_models.get_or_train(n, options) for n in held_out_models.JUDGES)
    panel = [judges.load_judge(str(file), test.names, test.images)[1] for file in judge_files]

    searched = files[:1] if options.only_bundled else files
    rows, ratios, distances = defaultdict(list), list[float](), measures(options.alexnet)
    for file, (name, classifier) in zip(searched, tested.items(), strict=False):
        for form, is_lasting in FORMS.items():
            settings = {"base": options.config, "probe": {"guided": {"lasting": is_lasting}}}
            flags = {"config": settings, "classifier": file, "seeds": options.seeds}
            with tempfile.TemporaryDirectory() as scratch:
                found = search(Path(scratch, "run"), panel, probes="guided", **flags)
            shift = survive_shift(classifier, found)
            answers = (
                c.probabilities(found.images) for c in tested.values() if c is not classifier
            )
            rows[form].append(
                {"finds": len(shift), "seeds": found.seeds, "seconds": found.seconds}
                | {"shift": shift.sum(), "kept": found.kept.sum(), "lasting": shift @ found.kept}
                | {"others": np.mean([(p.argmax(1) != found.labels).sum() for p in answers])}
            )
            figures = describe(rows[form][-1:])
            for measure, distance in distances.items():
                figures[f"variety in {measure}"] = float(np.mean(variety(found, test, distance)))
                ratios += [figures[f"variety in {measure}"]] * is_lasting
            print(name, form, {key: round(float(v), 3) for key, v in figures.items()}, flush=True)
            if options.sheet and is_lasting and file == files[0]:
                save_sheet(found, config["data"]["class_names"], options.sheet)

    before, now = (describe(rows[form]) for form in FORMS)
    gain = now["lasting and kept a second"] / before["lasting and kept a second"]
    for form, figures in zip(FORMS, (before, now), strict=True):
        print("together", form, {key: round(float(value), 3) for key, value in figures.items()})
    print(f"Lasting, kept finds a second: {gain:.2f} times")
    met = {
        "shift": now["shift"] >= 0.65,
        "other classifiers": now["others"] >= 0.3,
        "kept": now["kept"] >= 0.9,
        "seeds per kept": now["seeds per kept"] <= 2,
        "speed": gain >= 1.5,
        "variety": min(ratios) >= 1,
    }
    return report_targets(
        [n for n, is_met in met.items() if not is_met and options.config == "mnist"]
    )


if __name__ == "__main__":
    sys.exit(main())
