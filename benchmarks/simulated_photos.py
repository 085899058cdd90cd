"""Simulated photos, models and conditions whose true error rates are known.

A photo is a random texture. Its first pixels hold its scene, its class and whether it is dark. A
condition writes its number and its severity beside them. A model reads those, and errs by a hash of
the scene, so that all the copies and frames of a scene fail together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import ndtri

Codes = int | NDArray[np.int64]

KINDS = ("balanced", "long-tailed", "bursty", "duplicated")
_SIDE = 24
_COMMON_RATE, _RARE_RATE = 0.12, 0.45


class Data(NamedTuple):
    file: Path
    labels: NDArray[np.int64]
    class_rates: NDArray[np.float64]  # the chance that a model errs on a scene of each class

    @property
    def error_rate(self) -> float:
        return float(self.class_rates[self.labels].mean())


def draw_scenes(
    kind: str, photos: int, classes: int, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return each photo's scene and class, and each class's error rate."""
    sizes = np.ones(photos, int)
    if kind == "bursty":
        sizes = rng.geometric(1 / 6, photos)
    elif kind == "duplicated":
        sizes = np.where(rng.random(photos) < 0.2, rng.integers(2, 9, photos), 1)
    scenes = np.arange(photos).repeat(sizes)[:photos]
    scene_labels = np.arange(photos) % classes
    class_rates = np.full(classes, 0.2)
    if kind == "long-tailed":
        weights = 1 / np.arange(1, classes + 1) ** 1.3
        scene_labels[classes:] = rng.choice(classes, photos - classes, p=weights / weights.sum())
        class_rates = np.where(np.arange(classes) < 3, _COMMON_RATE, _RARE_RATE)
    return scenes, scene_labels[scenes], class_rates


def write_photos(file: Path, kind: str, photos: int, classes: int, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    scenes, labels, class_rates = draw_scenes(kind, photos, classes, rng)
    levels = rng.uniform(70, 180, photos)
    textures = levels[:, None, None, None] + rng.normal(0, 25, (photos, _SIDE // 3, _SIDE // 3, 3))
    images = textures[scenes].repeat(3, axis=1).repeat(3, axis=2)
    if kind == "bursty":
        images += rng.normal(0, 2, images.shape)
    pixels = images.clip(0, 255).astype(np.uint8)
    is_dark = levels[scenes] < np.quantile(levels[scenes], 1 / 3)
    pixels[:, 0, 0] = np.stack([scenes // 256, scenes % 256, is_dark], axis=1)
    pixels[:, 0, 1] = np.stack([labels // 256, labels % 256, 0 * labels], axis=1)
    pixels[:, 0, 2] = 0
    np.savez(file, images=pixels, labels=labels)
    return Data(file, labels, class_rates)


def list_conditions(count: int) -> list[Callable[..., Image.Image]]:
    """Return conditions called c1, c2 and so on, which differ only in their number."""

    def build(number: int) -> Callable[..., Image.Image]:
        def condition(image: Image.Image, severity: float, rng: object) -> Image.Image:
            image.putpixel((2, 0), (number, round(255 * severity), 0))
            return image

        condition.__name__ = f"c{number}"
        return condition

    return [build(number) for number in range(1, count + 1)]


@dataclass(frozen=True)
class Model:
    """Errs at each class's rate, and anew under each condition.

    Attributes:
        rise: What every condition adds to the rate, at severity 1.
        gap: "class" (the first), "dark" or "condition" (c1): such images get a rate of 0.6.
        loss: What is added to every rate.
    """

    class_rates: NDArray[np.float64]
    seed: int
    rise: float = 0
    gap: str = ""
    loss: float = 0

    def __call__(self, images: object) -> NDArray[np.float64]:
        codes = np.rint(255 * np.asarray(images)[:, :, 0, :3]).astype(np.int64).clip(0, 255)
        scenes = 256 * codes[:, 0, 0] + codes[:, 1, 0]
        labels = (256 * codes[:, 0, 1] + codes[:, 1, 1]) % len(self.class_rates)
        conditions, severities = codes[:, 0, 2], codes[:, 1, 2] / 255
        rates = self.class_rates[labels] + self.rise * severities + self.loss
        gaps = {"class": labels == 0, "dark": codes[:, 2, 0] == 1, "condition": conditions == 1}
        rates = np.where(gaps.get(self.gap, False), 0.6, rates)
        chance, choice = (_hash_to_share(self.seed, scenes, conditions, n) for n in (0, 1))
        steps = 1 + (choice * (len(self.class_rates) - 1)).astype(int)
        answers = np.where(chance < rates, labels + steps, labels) % len(self.class_rates)
        logits = np.full((len(answers), len(self.class_rates)), -4.5)
        logits[np.arange(len(answers)), answers] = 7.25
        return logits


@dataclass(frozen=True)
class GradedModel:
    """Each scene has its own lead, of which each condition takes its own part.

    Attributes:
        wander: The deviation of the lead from a straight line, at each severity below 1.
    """

    classes: int
    seed: int
    wander: float

    def compute_leads(
        self, scenes: NDArray[np.int64], conditions: Codes, levels: Codes
    ) -> NDArray[np.float64]:
        """`levels` are the severities, from 0 to 255."""

        def draw(*keys: Codes) -> NDArray[np.float64]:
            return ndtri(_hash_to_share(self.seed, scenes, *keys))

        drops = (0.2 + 0.1 * conditions + 1.5 * draw(conditions, 256)) * levels / 255
        wandered = self.wander * draw(conditions, levels) * (levels % 255 > 0)
        return 2.6 + 2.6 * draw(0, 257) - drops + wandered

    def __call__(self, images: object) -> NDArray[np.float64]:
        codes = np.rint(255 * np.asarray(images)[:, :, 0, :3]).astype(np.int64).clip(0, 255)
        scenes = 256 * codes[:, 0, 0] + codes[:, 1, 0]
        labels = (256 * codes[:, 0, 1] + codes[:, 1, 1]) % self.classes
        rows = np.arange(len(codes))
        logits = np.full((len(codes), self.classes), -20.0)
        logits[rows, (labels + 1) % self.classes] = 1
        logits[rows, labels] = 1 + self.compute_leads(scenes, codes[:, 0, 2], codes[:, 1, 2])
        return logits


def _hash_to_share(*keys: Codes) -> NDArray[np.float64]:
    """Return a number from 0 to 1 for each combination of keys, by the SplitMix64 finaliser."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state / 2.0**64
