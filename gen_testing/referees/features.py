"""Frozen features of images."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor
from torch.nn import functional

from cuda_ops.threads import parallel_map
from gen_testing.classifiers.scalings import SCALINGS
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels, image_key
from gen_testing.referees.dinov2 import PATCH, Dinov2
from gen_testing.referees.feature_cache import read_or_compute
from gen_testing.utils.device import full_precision, has_fast_bfloat16
from gen_testing.utils.hub_downloads import PINNED, download_from_hub
from gen_testing.utils.model_files import sha256_of

MODEL = "facebook/dinov2-small"
WIDTH = 768  # the class token, and the mean of the patches
Features = NDArray[np.float32]

_MIN_PATCHES, _MAX_PATCHES = 8, 12  # along the side of a square image
_BATCH = 8
_SCALING = SCALINGS["imagenet"]


class MissingFeaturesError(InputError):
    """The pretrained model is neither cached nor can it be downloaded."""


def choose_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32


def describe_arithmetic(device: torch.device, dtype: torch.dtype) -> str:
    """Name what the rounding of features depends on, so that a shared cache keeps them apart."""
    unit = torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else device.type
    return f"{unit}-{str(dtype).removeprefix('torch.')}".lower().replace(" ", "-")


class Extractor(ABC):
    """A frozen network that gives each image a unit vector.

    Attributes:
        cache_name: The folder of its features within the cache.
    """

    name: str
    sha256: str
    width: int
    cache_name: str
    dtype: torch.dtype
    model: Any

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """Return unit vectors for N×C×H×W images in 0-1, differentiably and on their device."""

    @torch.inference_mode()
    def embed(self, pixels: Pixels) -> Features:
        """Return the features of 8-bit images."""
        batches = (torch.tensor(pixels[at : at + _BATCH]) for at in range(0, len(pixels), _BATCH))
        return np.concatenate([self.forward(b.permute(0, 3, 1, 2) / 255).numpy() for b in batches])

    def embed_cached(self, pixels: Pixels) -> Features:
        """As `embed`, for images that will be seen again, such as untouched photos."""
        keys = list(map(image_key, pixels))
        return read_or_compute(
            self.cache_name, self.width, keys, lambda rows: self._embed_each(pixels[rows])
        )

    def _embed_each(self, pixels: Pixels) -> Features:
        """On a CPU each image is rounded on its own, so it does not matter which were cached."""
        if self.model.device.type != "cpu":
            return self.embed(pixels)
        return np.concatenate(parallel_map(self.embed, list(pixels[:, None])))


class FeatureExtractor(Extractor):
    """DINOv2."""

    name = MODEL
    width = WIDTH

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        config = download_from_hub(MODEL, "config.json")  # a small file, in case the hub is silent
        weights = config and download_from_hub(MODEL, "model.safetensors")
        if not weights:
            raise MissingFeaturesError(
                f"The referee's model, {MODEL} (88 MB), is not in the Hugging Face cache and "
                f"cannot be downloaded. Go online, or copy it there with `hf download {MODEL} "
                f"--revision {PINNED[MODEL].commit}`."
            )
        try:
            model = Dinov2(load(weights.read_bytes()), dtype)
        except (OSError, SafetensorError, KeyError) as error:
            raise MissingFeaturesError(
                f"The referee's model, {MODEL}, cannot be loaded ({one_line(error)}). Delete "
                f"{weights.parents[2]} to have it downloaded again."
            ) from error
        self.model = model.to(device)
        self.dtype = dtype
        self.sha256 = sha256_of(weights)
        self.cache_name = f"{self.sha256[:16]}-{_MAX_PATCHES}-{describe_arithmetic(device, dtype)}"

    def forward(self, images: Tensor) -> Tensor:
        with full_precision():
            return self.pool_tokens(images)

    def pool_tokens(self, images: Tensor) -> Tensor:
        """As `forward`, under the caller's autocast."""
        side = math.sqrt(images.shape[2] * images.shape[3])
        scale = min(max(side / PATCH, _MIN_PATCHES), _MAX_PATCHES) / side
        size = [PATCH * max(round(scale * length), 1) for length in images.shape[2:]]
        batch = functional.interpolate(
            images.to(self.model.device), size, mode="bicubic", antialias=True
        )
        mean, std = batch.new_tensor([_SCALING.mean, _SCALING.std])[..., None, None]
        batch = (batch - mean) / std
        tokens = self.model(batch).float()
        features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
        return functional.normalize(features, dim=1).to(images.device)
