"""Plain members of every class, stored so that a run can be judged without its models."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gen_testing.config.schema import Settings
from gen_testing.datasets import find_dataset, read_dataset
from gen_testing.errors import InputError
from gen_testing.models.recipe import Pixels, Recipe, Seed
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.ranges import MAX_INTEGER

_TYPICAL_PSI = 0.7
_CHECKS = 60  # in all: one image in ten, for someone who judges 600
_SPARE = 2  # drawn beyond need in each class, so that the least clear can be left out


class Example(NamedTuple):
    role: str  # example, practice or check
    label: int
    origin: str  # generated or real
    pixels: Pixels


def typical_renders(evaluator: Evaluator, classes: int) -> list[list[Render]]:
    """For each class, images near its centre, the clearest first."""
    count = len(_roles(classes)) + _SPARE
    # Counting down from the largest integer, so that these are no run's sources.
    recipes = [
        Recipe(Seed(label, MAX_INTEGER - index), _TYPICAL_PSI, "class")
        for index, label in enumerate(np.arange(classes).repeat(count).tolist())
    ]
    renders = evaluator.evaluate(recipes)
    return [
        sorted(renders[start : start + count], key=lambda r: -r.probabilities[r.recipe.seed.label])
        for start in range(0, len(renders), count)
    ]


def choose_examples(settings: Settings, typical: list[list[Render]]) -> list[Example]:
    """Real images if the config names a data set, else the typical generated ones."""
    origin, pools = "generated", [[render.pixels for render in renders] for renders in typical]
    roles = _roles(len(typical))
    if settings.data.path:
        shape = pools[0][0].shape
        origin, pools = "real", list(_real(Path(settings.data.path), shape, len(pools), len(roles)))
    return [
        Example(role, label, origin, pixels)
        for label, pool in enumerate(pools)
        for role, pixels in zip(roles, pool, strict=False)
    ]


def _roles(classes: int) -> list[str]:
    examples = 4 if classes <= 100 else 1
    return ["example"] * examples + ["practice"] + ["check"] * math.ceil(_CHECKS / classes)


def _real(folder: Path, shape: tuple[int, ...], classes: int, count: int) -> Iterator[list[Pixels]]:
    dataset = find_dataset(folder, "test") or read_dataset(folder)
    if dataset.images.shape[1:] != shape or len(dataset.class_counts) != classes:
        raise InputError(
            f"data.path has {len(dataset.class_counts)} classes of {dataset.images.shape[1:]} "
            f"images, but the generator gives {classes} classes of {shape}. Name the data that "
            "it was trained on, and set data.image_size to their size."
        )
    for label in range(classes):
        yield list(dataset.images[np.flatnonzero(dataset.labels == label)[:count]])
