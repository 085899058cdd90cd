"""What training on 100 exported field photos gains, on action photos that were held out.

    python -m benchmarks.field_training DATA

The even-numbered field photos are scanned without labels and exported, with the referee's classes.
Each seed adds 100 of them to the photos that the head was fitted on. The odd-numbered ones score
it. The last lines say how often a suite's field photos fail a head that is fitted on fewer photos.
Exits 1 if a network gains under 15 points.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import gen_testing
from benchmarks import field_sets, photo_models
from gen_testing.suites.gate import is_as_good_in_field

PHOTOS = 100
SEEDS = 3
TARGET = 15
RETRAININGS = 20


class Exported(NamedTuple):
    """A row for each exported photo."""

    rows: np.ndarray  # among the set's field photos
    labels: np.ndarray
    is_fault: np.ndarray  # it is in the suite too


def scan_and_export(folder: Path, network: str, scratch: Path) -> Exported:
    files, _ = photo_models.list_photos(folder / "field")
    scanned = [files[row] for row in field_sets.select_half(len(files), "dev")]
    originals = field_sets.flatten(scanned, scratch / "field")
    run = scratch / "run"
    gen_testing.scan(
        photo_models.write_onnx(folder, network),
        folder / "dev",
        field=scratch / "field",
        out=run,
        probes="field",
        preprocess="imagenet",
        fit="crop",
        quiet=True,
    )
    training = gen_testing.export(run, out=scratch / "training", for_training=True)
    gen_testing.export(run, out=scratch / "suite", include="estimated")
    in_suite = {item.id for item in gen_testing.open_suite(scratch / "suite")}
    faults = {c.source_file for c in gen_testing.open_run(run) if c.id in in_suite}

    table = list(csv.DictReader(Path(training.table).read_text("utf-8").splitlines()))
    names = field_sets.list_names(folder)
    for row in table:  # so the original's features stand for the exported file's
        copy = Path(training, row["file"]).read_bytes()
        assert copy == originals[row["source_file"]].read_bytes()
    return Exported(
        np.array([files.index(originals[row["source_file"]]) for row in table]),
        np.array([names.index(row["label"]) for row in table]),
        np.array([row["source_file"] in faults for row in table]),
    )


@torch.no_grad()
def predict(head: torch.nn.Linear, features: np.ndarray) -> np.ndarray:
    return head(torch.tensor(features)).argmax(dim=1).numpy()


def measure(folder: Path, network: str, exported: Exported) -> float:
    """Print the network's figures, and return its mean gain in points."""
    splits = ("fit", "field", "test")
    features = {split: photo_models.read_features(folder, network, split) for split in splits}
    truth = {split: photo_models.list_photos(folder / split)[1] for split in splits}
    held_out = field_sets.select_half(len(truth["field"]), "test")

    def score(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([features["fit"], features["field"][rows]])
        head = photo_models.fit_head(inputs, np.concatenate([truth["fit"], labels]))
        in_field = (predict(head, features["field"]) == truth["field"])[held_out]
        usual = predict(head, features["test"]) == truth["test"]
        return 100 * np.array([in_field.mean(), usual.mean()])

    before = score(exported.rows[:0], exported.labels[:0])
    right = (exported.labels == truth["field"][exported.rows]).mean()
    print(f"{network}: {before[0]:.1f}% in the field and {before[1]:.1f}% on the usual photos")
    print(f"  {len(exported.rows)} photos exported, {right:.1%} with their true class")
    gains: dict[str, list[np.ndarray]] = {"exported": [], "only faults": [], "true classes": []}
    for seed in range(SEEDS):
        drawn = np.random.default_rng(seed).permutation(len(exported.rows))[:PHOTOS]
        rows, labels, is_fault = (column[drawn] for column in exported)
        gains["exported"].append(score(rows, labels) - before)
        gains["only faults"].append(score(rows[is_fault], labels[is_fault]) - before)
        gains["true classes"].append(score(rows, truth["field"][rows]) - before)
    for name, by_seed in gains.items():
        in_field, usual = np.transpose(by_seed)
        each = ", ".join(f"{gain:+.1f}" for gain in in_field)
        print(f"  {name}: {in_field.mean():+.1f} in the field ({each}), {usual.mean():+.1f} usual")

    def find_errors(fitted: np.ndarray) -> tuple[np.ndarray, float]:
        head = photo_models.fit_head(features["fit"][fitted], truth["fit"][fitted])
        answers = predict(head, features["field"])
        return answers[exported.rows] != exported.labels, 100 * (answers == truth["field"]).mean()

    was_wrong, accuracy = find_errors(np.arange(len(truth["fit"])))
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(truth["fit"] == label) for label in np.unique(truth["fit"])]
    for share in (0.9, 0.12):
        failed = 0
        changes = []
        for _ in range(RETRAININGS):
            parts = [rng.permutation(rows)[: max(round(share * len(rows)), 3)] for rows in members]
            is_wrong, now = find_errors(np.concatenate(parts))
            failed += not is_as_good_in_field(was_wrong, is_wrong, exported.rows)
            changes.append(now - accuracy)
        print(
            f"  gate, heads from {share:.0%} of the photos ({np.mean(changes):+.1f} points): "
            f"{failed} of {RETRAININGS} fail",
            flush=True,
        )
    return float(np.mean(gains["exported"], axis=0)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    field_sets.add_arguments(parser)
    options = parser.parse_args()
    folder = photo_models.unpack(options.data / "actions.tar", options.work)
    gains = []
    for network in field_sets.NETWORKS:
        with tempfile.TemporaryDirectory() as scratch:
            exported = scan_and_export(folder, network, Path(scratch))
        gains.append(measure(folder, network, exported))
    return int(min(gains) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
