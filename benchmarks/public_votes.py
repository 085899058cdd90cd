"""Images that people have voted on, with the referee's scores.

icse23_mnist: Riccio and Tonella, ICSE 2023. labelerrors_mnist: Northcutt, Athalye and Mueller.
cifar10h: Peterson, Battleday, Griffiths and Russakovsky.
"""

import argparse
import csv
import hashlib
import tarfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gen_testing


class Voted(NamedTuple):
    valid: NDArray[np.float64]  # 0 or 1
    scores: NDArray[np.float64]
    rows: list[dict[str, str]]


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="holds votes/ and cifar10-jpeg.tar.gz")


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def _voted(valid: Any, images: Any, classes: Any, rows: Any, config: str = "mnist") -> Voted:
    return Voted(np.array(valid, float), gen_testing.score(images, classes, config=config), rows)


def icse23(data: Path) -> Voted:
    """Valid: both raters named the intended class."""
    rows = _rows(data / "votes/icse23_mnist/items.csv")
    arrays = np.load(data / "votes/icse23_mnist/images.npz")
    valid = [row["outcome"] == "both_expected" for row in rows]
    return _voted(valid, arrays["images"], arrays["expected"], rows)


def is_held_out(row: dict[str, str]) -> bool:
    """The other half of icse23 chose the shifted views, the root in the score, and `min_score`."""
    return hashlib.sha256(row["item_id"].encode()).digest()[0] % 2 == 1


def labelerrors(data: Path) -> Voted:
    """Each doubtful digit under both of its labels. Valid: three of five chose that label."""
    rows = _rows(data / "votes/labelerrors_mnist/votes.csv")
    images = np.load(data / "votes/labelerrors_mnist/images.npz")["images"]
    cases = {
        (n, int(row[f"{side}_label"])): int(row[f"votes_{side}"]) >= 3
        for n, row in enumerate(rows)
        for side in ("guessed", "given")
    }
    places, labels = map(list, zip(*cases, strict=True))
    return _voted(list(cases.values()), images[places], labels, [rows[n] for n in places])


def cifar10h(data: Path) -> tuple[Voted, NDArray[np.float64]]:
    """Valid: nine in ten named the image's class. The second array is the share that did."""
    rows = _rows(data / "votes/cifar10h/counts.csv")
    images = np.zeros((len(rows), 32, 32, 3), np.uint8)
    with tarfile.open(data / "cifar10-jpeg.tar.gz") as archive:
        for member in archive:
            if member.name.startswith("test/") and (file := archive.extractfile(member)):
                images[int(Path(member.name).stem)] = Image.open(file).convert("RGB")
    labels = np.array([int(row["label"]) for row in rows])
    counts = np.array([list(row.values())[2:] for row in rows], dtype=float)
    shares = counts[np.arange(len(rows)), labels] / counts.sum(axis=1)
    return _voted(shares >= 0.9, images, labels, rows, "cifar10"), shares
