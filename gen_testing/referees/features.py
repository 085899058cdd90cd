"""Frozen features of images, with a cache on disk."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gen_testing.classifiers.scalings import SCALINGS
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels, image_key
from gen_testing.utils.cache import cache_folder
from gen_testing.utils.device import full_precision
from gen_testing.utils.hub_downloads import PINNED, download_from_hub
from gen_testing.utils.model_files import sha256_of
from stylegan2_ada.atomic import write_atomically

MODEL = "facebook/dinov2-small"
WIDTH = 768  # the class token, and the mean of the patches
Features = NDArray[np.float32]

_PATCH, _MIN_PATCHES, _MAX_PATCHES = 14, 8, 12  # along the side of a square image
_BATCH = 8
_SCALING = SCALINGS["imagenet"]


class MissingFeaturesError(InputError):
    """The pretrained model is neither cached nor can it be downloaded."""


class Extractor(ABC):
    """A frozen network that gives each image a unit vector.

    Attributes:
        cache_name: The folder of its features within the cache.
    """

    name: str
    sha256: str
    width: int
    cache_name: str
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
        return self._through_cache(
            list(map(image_key, pixels)), lambda rows: self.embed(pixels[rows])
        )

    def _through_cache(
        self, keys: Sequence[str], compute: Callable[[list[int]], Features]
    ) -> Features:
        """Return the features under each key. `compute` gets the rows that the cache lacks."""
        folder = cache_folder() / "features" / self.cache_name
        files = [folder / f"{key}.npy" for key in keys]
        cached = {file: _read(file, self.width) for file in files}
        known = {file: features for file, features in cached.items() if features is not None}
        missing = {file: row for row, file in enumerate(files) if file not in known}
        if missing:
            for file, features in zip(missing, compute(list(missing.values())), strict=True):
                known[file] = features
                _write(file, features)
        return np.stack([known[file] for file in files])


class FeatureExtractor(Extractor):
    """DINOv2."""

    name = MODEL
    width = WIDTH

    def __init__(self, device: torch.device) -> None:
        config = download_from_hub(MODEL, "config.json")
        weights = config and download_from_hub(MODEL, "model.safetensors")
        if not weights:
            raise MissingFeaturesError(
                f"The referee's model, {MODEL} (88 MB), is not in the Hugging Face cache and "
                f"cannot be downloaded. Go online, or copy it there with `hf download {MODEL} "
                f"--revision {PINNED[MODEL].commit}`."
            )
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            model = transformers.Dinov2Model.from_pretrained(weights.parent)
        except Exception as error:  # transformers and safetensors share no base class
            raise MissingFeaturesError(
                f"The referee's model, {MODEL}, cannot be loaded ({one_line(error)}). Delete "
                f"{weights.parents[2]} to have it downloaded again."
            ) from error
        self.model = model.eval().requires_grad_(False).to(device)
        self.sha256 = sha256_of(weights)
        self.cache_name = f"{self.sha256[:16]}-{_MAX_PATCHES}"

    def forward(self, images: Tensor) -> Tensor:
        with full_precision():
            return self.pool_tokens(images)

    def pool_tokens(self, images: Tensor) -> Tensor:
        """As `forward`, under the caller's autocast."""
        side = math.sqrt(images.shape[2] * images.shape[3])
        scale = min(max(side / _PATCH, _MIN_PATCHES), _MAX_PATCHES) / side
        size = [_PATCH * max(round(scale * length), 1) for length in images.shape[2:]]
        batch = functional.interpolate(
            images.to(self.model.device), size, mode="bicubic", antialias=True
        )
        mean, std = batch.new_tensor([_SCALING.mean, _SCALING.std])[..., None, None]
        batch = (batch - mean) / std
        tokens = self.model(batch).last_hidden_state.float()
        features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
        return functional.normalize(features, dim=1).to(images.device)


def _read(file: Path, width: int) -> Features | None:
    with suppress(OSError, ValueError, EOFError):
        features: Features = np.load(file)
        if features.shape == (width,) and abs(np.linalg.norm(features) - 1) < 1e-3:
            return features
    return None


def _write(file: Path, features: Features) -> None:
    content = io.BytesIO()
    np.save(content, features)
    with suppress(OSError):  # a cache that cannot be written only costs time
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.getvalue(), durable=False)
