"""Draw a recipe with a diffusion model: freely, or as a variation of one of the user's photos.

| In a recipe | Here |
|---|---|
| The seed's integer | The starting noise. Its class changes nothing |
| ψ | Scales that noise |
| A mix | A share of the donor's frequencies, in the bands that `layers` names |
| An offset | What is added to the predicted clean image at each step of the tail |
"""

import copy
import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gen_testing.errors import InputError
from gen_testing.images import Pixels, image_key
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.diffusion.options import DiffusionOptions
from gen_testing.sources.diffusion.pipeline import Pipeline
from gen_testing.sources.diffusion.sampler import Move, Sampler
from gen_testing.sources.recipe import LatentOffset, Recipe, Seed
from stylegan2_ada.pixels import to_pixels

FAMILY = "diffusion"
_BANDS = 4  # the coarsest has an eighth of the image's side, and each next one twice that
_MOVE_SIDE = 16  # a move is smooth: it has so many cells across, at most
_BATCH_PIXELS = 40 * 32**2
_KEPT_PIXELS = 1024 * 32**2  # of the latest draws


class _Draw(NamedTuple):
    """An image that only its seed and ψ decide."""

    image: Tensor
    predictions: Tensor  # up to the first step of the tail


class DiffusionSource(LoadedSource):
    """`photos` is a hash of those that it varies, or None for free draws.

    A recipe of a variation names a photo that `with_photos` has given it.
    """

    family = FAMILY
    capabilities = frozenset({"truncation", "style-mixing", "denoising"})
    layers = _BANDS

    def __init__(
        self,
        pipeline: Pipeline,
        options: DiffusionOptions,
        class_names: Sequence[str],
        photos: str | None = None,
    ) -> None:
        varies = photos is not None
        self.photos_sha256 = photos
        self._pipeline = pipeline
        self._sampler = Sampler(pipeline, options, varies=varies)
        self.name = pipeline.name
        self.class_names = class_names
        self.image_shape = pipeline.image_shape
        self.device = pipeline.unet.device
        self.is_unconditional = not varies
        side, _, channels = pipeline.image_shape
        self.batch = self.max_batch = max(_BATCH_PIXELS // side**2, 2)
        self.multiply_adds = pipeline.multiply_adds * len(self._sampler.timesteps)
        self.move_shape = channels, min(side, _MOVE_SIDE), min(side, _MOVE_SIDE)
        self._photos: Mapping[str | None, Pixels] = {}
        self._donors: dict[int, list[Pixels]] = {}  # by class
        self._draws: dict[Recipe, _Draw] = {}
        self._steered: dict[Recipe, Tensor] = {}  # what `steer` drew last

    @property
    def sha256(self) -> str:
        if self.photos_sha256 is None:
            return self._pipeline.sha256
        return hashlib.sha256((self._pipeline.sha256 + self.photos_sha256).encode()).hexdigest()

    @property
    def files(self) -> Mapping[str, Path]:
        return self._pipeline.files

    @property
    def kernels(self) -> str:
        return f"diffusers in {str(self._pipeline.unet.dtype).removeprefix('torch.')}"

    def with_photos(self, photos: Iterable[Pixels]) -> Self:
        """Return a source whose recipes can name these photos."""
        source = copy.copy(self)
        source._photos = {image_key(pixels): pixels for pixels in photos}
        return source

    def with_donors(self, images: Pixels, labels: Iterable[int]) -> Self:
        """Return a source that mixes with these images. A donor's integer chooses in its class."""
        source = copy.copy(self)
        source._donors = {}
        for image, label in zip(images, labels, strict=True):
            source._donors.setdefault(label, []).append(image)
        source.donor_classes = frozenset(source._donors)
        return source

    def find_unsupported(self, recipe: Recipe) -> str | None:
        if recipe.mix and recipe.mix.donor.label not in self._donors:
            return f"a mix with the class {recipe.mix.donor.label}, of which the run has no example"
        return super().find_unsupported(recipe)

    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        starts = range(0, len(recipes), self.batch)
        return np.concatenate([self._render_batch(recipes[at : at + self.batch]) for at in starts])

    def steer(self, recipes: Sequence[Recipe], choose: Move) -> list[Recipe]:
        """Draw unchanged recipes again, and let `choose` give each step's move in `move_shape`.

        Return them with their moves. The next call of `render` has their images at no cost.
        """
        chosen = []

        def move(step: int, clean: Tensor) -> Tensor:
            chosen.append(choose(step, clean).half().float())  # as a recipe stores it
            return self.enlarge(chosen[-1])

        images = self._redraw(recipes, None, move)
        offsets = map(LatentOffset.by, torch.stack(chosen, dim=1).numpy())
        steered = [r._replace(offset=offset) for r, offset in zip(recipes, offsets, strict=True)]
        self._steered = dict(zip(steered, images, strict=True))
        return steered

    def enlarge(self, moves: Tensor) -> Tensor:
        """Bring moves to the size of the images."""
        return functional.interpolate(moves, self.image_shape[:2], mode="bicubic")

    def _render_batch(self, recipes: Sequence[Recipe]) -> Pixels:
        images = dict(self._steered)
        new = [recipe for recipe in dict.fromkeys(recipes) if recipe not in images]
        for recipe, draw in zip(new, self._draw(new), strict=True):
            images[recipe] = draw.image
        mixed = [recipe for recipe in new if recipe.mix]
        moved = [recipe for recipe in new if recipe.offset and not recipe.mix]
        if mixed:
            changes = torch.stack([self._mix(recipe, images[recipe]) for recipe in mixed])
            images.update(
                zip(mixed, self._redraw(mixed, changes, self._replay(mixed)), strict=True)
            )
        if moved:
            images.update(zip(moved, self._redraw(moved, None, self._replay(moved)), strict=True))
        return to_pixels(torch.stack([images[recipe] for recipe in recipes]))

    def _draw(self, recipes: Sequence[Recipe]) -> list[_Draw]:
        """Return the images without their mixes and offsets. The latest ones are kept."""
        keys = [Recipe(Seed(0, r.seed.number), r.psi, photo=r.photo) for r in recipes]
        new = [key for key in dict.fromkeys(keys) if key not in self._draws]
        if new:
            images, predictions = self._sampler.denoise(self._start(new))
            draws = map(_Draw, images, torch.stack(predictions, dim=1))
            self._draws.update(zip(new, draws, strict=True))
        wanted = [self._draws[key] for key in keys]
        kept = max(_KEPT_PIXELS // math.prod(self.image_shape[:2]), 16 * self.batch)
        for key in list(self._draws)[:-kept]:
            del self._draws[key]
        return wanted

    def _redraw(self, recipes: Sequence[Recipe], change: Tensor | None, move: Move) -> Tensor:
        known = torch.stack([draw.predictions for draw in self._draw(recipes)], dim=1)
        return self._sampler.denoise(self._start(recipes), list(known), change, move).images

    def _start(self, recipes: Sequence[Recipe]) -> Tensor:
        height, width, channels = self.image_shape
        drawn = [
            recipe.psi * np.random.RandomState(recipe.seed.number).randn(channels, height, width)
            for recipe in recipes
        ]
        noise = torch.from_numpy(np.stack(drawn)).float()
        if self.is_unconditional:
            return self._sampler.add_tones(noise)
        photos = torch.stack([_to_tensor(self._get_photo(recipe)) for recipe in recipes])
        return self._sampler.add_noise(photos, noise)

    def _get_photo(self, recipe: Recipe) -> Pixels:
        if recipe.photo not in self._photos:
            raise InputError(f"The run holds no photo for the seed {recipe.seed.number}.")
        return self._photos[recipe.photo]

    def _mix(self, recipe: Recipe, image: Tensor) -> Tensor:
        """Return what takes the image toward the donor in the recipe's bands."""
        assert recipe.mix is not None
        label, number = recipe.mix.donor
        donors = self._donors[label]
        bands = _split_into_bands(_to_tensor(donors[number % len(donors)]) - image)
        return recipe.mix.weight * bands[list(recipe.mix.layers)].sum(dim=0)

    def _replay(self, recipes: Sequence[Recipe]) -> Move:
        moves = torch.zeros(len(recipes), self._sampler.moves, *self.move_shape)
        for row, recipe in enumerate(recipes):
            if recipe.offset:
                moves[row] = torch.from_numpy(recipe.offset.moves).reshape(moves.shape[1:])
        return lambda step, _: self.enlarge(moves[:, step].contiguous())


def _to_tensor(pixels: Pixels) -> Tensor:
    return torch.tensor(pixels).permute(2, 0, 1) / 127.5 - 1


def _split_into_bands(image: Tensor) -> Tensor:
    """Return a Laplacian pyramid at full size, the coarsest band first. Its sum is the image."""
    side = image.shape[-1]
    blurred = [torch.zeros_like(image)]
    for halvings in range(_BANDS - 1, 0, -1):
        small = functional.adaptive_avg_pool2d(image[None], max(side >> halvings, 1))
        blurred.append(functional.interpolate(small, side, mode="bicubic")[0])
    return torch.stack([*blurred, image]).diff(dim=0)
