"""Photos for ImageNet's 1,000 folders, and a tiny ONNX model that reads them.

A photo's mean colour is its class, so dim light makes it another. Its texture is its own.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timm.data import ImageNetInfo

import gen_testing
from gen_testing.training.networks import to_onnx

SIZE = 32
COLOURS = 60 + 15 * np.stack(np.unravel_index(np.arange(1000), (10, 10, 10)), axis=1)


class ByColour(torch.nn.Module):
    colours = torch.tensor(COLOURS).float() - 128

    def forward(self, images):
        mean = images.mean(dim=(2, 3)) * 255 - 128
        return (2 * mean @ self.colours.T - self.colours.square().sum(dim=1)) / 30


def write_photos(folder, labels=range(1000), count=2):
    rng = np.random.RandomState(0)
    ids = ImageNetInfo().label_names()
    for label in labels:
        Path(folder, ids[label]).mkdir(parents=True)
        for number in range(count):
            texture = rng.permutation(np.linspace(-50, 50, 64)).reshape(8, 8, 1)
            pixels = COLOURS[label] + texture.repeat(4, axis=0).repeat(4, axis=1)
            picture = Image.fromarray(pixels.round().astype(np.uint8))
            picture.save(Path(folder, ids[label], f"{number}.png"))
    return Path(folder)


def scan(folder, labels=range(1000), count=2, limit=40):
    """Write the photos and the model into `folder`, and scan them into its `run`."""
    photos = write_photos(Path(folder, "photos"), labels, count)
    model = Path(folder, "model.onnx")
    model.write_bytes(to_onnx(ByColour(), 3, SIZE))
    out = Path(folder, "run")
    flags = {"conditions": "dim,donor", "preprocess": "0-1", "referee": "none", "quiet": True}
    gen_testing.scan(model, photos, out=out, limit=limit, **flags)
    return out
