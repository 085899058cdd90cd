"""Crops of the photos that scikit-image ships, and a classifier with planted weaknesses.

The classifier looks an image up among the crops, in a way that light, noise and blur hardly change.
It then loses confidence by how the image differs from that crop, so thresholds can be calculated.
"""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data
from torch.nn import functional

NAMES, COUNT, SIZE = ("astronaut", "cat", "coffee"), 8, 48
LEAD = 4.0  # of the right class on an untouched photo, in logits
CONDITIONS = "dim,haze,noise,jpeg"


@cache
def crops(shape=(SIZE, SIZE)):
    """[class, photo, H, W, 3]"""
    rng, found = np.random.RandomState(0), []
    for picture in (data.astronaut(), data.chelsea(), data.coffee()):
        for _ in range(COUNT):
            left, top = rng.randint(60, 200), rng.randint(10, 90)
            crop = Image.fromarray(picture).crop((left, top, left + 200, top + 200))
            found.append(np.asarray(crop.resize(shape[::-1], Image.Resampling.LANCZOS)))
    return np.reshape(found, (len(NAMES), COUNT, *shape, 3))


def write(folder="photos", shape=(SIZE, SIZE), mode="RGB", names=NAMES):
    for name, images in zip(names, crops(shape), strict=True):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            Image.fromarray(image).convert(mode).save(Path(folder, name, f"{number}.png"))
    return Path(folder)


def _grey(images):
    weights = torch.tensor([0.299, 0.587, 0.114])[:, None, None]
    return (images.expand(-1, 3, -1, -1) * weights).sum(dim=1, keepdim=True)


def _outline(images):
    small = functional.adaptive_avg_pool2d(_grey(images), 12).flatten(1)
    return functional.normalize(small - small.mean(dim=1, keepdim=True), dim=1)


def _measures(images):
    grey = _grey(images)
    return {
        "darkness": -grey.mean(dim=(1, 2, 3)).clamp(min=1e-3).log(),
        "grain": (grey.diff(dim=3).abs().mean(dim=(1, 2, 3)) / grey.std(dim=(1, 2, 3))),
        "blueness": (images[:, -1].mean(dim=(1, 2)) / images[:, 0].mean(dim=(1, 2))).abs().log(),
    }


class Planted:
    """Each keyword is the logits that one unit of that measure costs. It errs to the next class."""

    def __init__(self, shape=(SIZE, SIZE), **costs):
        self.known = torch.tensor(crops(shape)).flatten(0, 1).permute(0, 3, 1, 2) / 255
        self.outlines, self.measures = _outline(self.known), _measures(self.known)
        self.costs, self.asked = costs or {"darkness": 16}, 0

    def __call__(self, images):
        self.asked += len(images)
        match = (_outline(images) @ self.outlines.T).argmax(dim=1)
        now, before = _measures(images), {n: each[match] for n, each in self.measures.items()}
        loss = sum(k * (now[n] - before[n]).nan_to_num().clamp(0, 9) for n, k in self.costs.items())
        right = functional.one_hot(match // COUNT, len(NAMES)).float()
        return (LEAD + 9 - loss.clamp(max=2 * LEAD)[:, None]) * right + 9 * right.roll(1, 1) - 5


WORDNET = ("n01698640", "n02012849", "n07920052")  # American alligator, a crane, espresso


class OnImageNet(Planted):
    """Has ImageNet's 1,000 labels, for the folders `WORDNET`. It errs to labels outside them.

    It reads an alligator as a platypus, and the bird crane as the machine. The first photo of each
    class is misread untouched.
    """

    def __call__(self, images):
        scores = super().__call__(images)
        match = (_outline(images) @ _outline(self.known).T).argmax(dim=1)
        label = match // COUNT
        rows = torch.arange(len(images))
        logits = torch.full((len(images), 1000), -9.0)
        right = scores[rows, label] - 2 * LEAD * (match % COUNT == 0)
        logits[rows, torch.tensor([50, 134, 967])[label]] = right
        logits[rows, torch.tensor([103, 517, 968])[label]] = scores[rows, (label + 1) % len(NAMES)]
        return logits


def classifier():
    """For `--classifier tests.support.photos:classifier`."""
    return Planted()
