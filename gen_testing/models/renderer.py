"""From recipes to 8-bit pixels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gen_testing.errors import InputError
from gen_testing.models.recipe import GeneratorShape, Pixels, Recipe, Seed
from stylegan2_ada.checkpoint import load_generator
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.generator import Generator
from stylegan2_ada.pictures import to_pixels

CENTRE_SAMPLE = 2048  # rows of RandomState(0).randn behind a class centre; part of every recipe
_BATCH_FLOATS = {"cpu": 2**21, "cuda": 2**27}  # in the largest activation of one batch


def load_conditional(path: Path) -> Generator:
    try:
        generator = load_generator(path)
    except CheckpointError as error:
        raise InputError(str(error)) from error
    if generator.c_dim < 2:
        found = "is unconditional" if generator.c_dim == 0 else "has only one class"
        raise InputError(
            f"The generator {path} {found}, so its images have no classes to tell apart. "
            "Use a class-conditional one (NVIDIA's --cond=1, or `gen-testing train generator`)."
        )
    if generator.img_channels not in (1, 3):
        raise InputError(
            f"The generator {path} draws {generator.img_channels} channels. Use a grey or RGB one."
        )
    return generator


def shape_of(generator: Generator) -> GeneratorShape:
    return GeneratorShape(
        generator.c_dim, generator.num_ws, generator.img_resolution, generator.img_channels
    )


class StyleGanRenderer:
    """Renders with constant noise and keeps the central `size` × `size` pixels."""

    def __init__(self, generator: Generator, size: int, device: torch.device) -> None:
        self._generator, self._device = generator.to(device), device
        self._synthesise = generator.synthesis.frozen()
        border = (generator.img_resolution - size) // 2
        self._crop = slice(border, border + size)
        spec = generator._spec
        largest = max(spec.width(side) * side**2 for side in spec.resolutions)
        self._batch = max(_BATCH_FLOATS[device.type] // largest, 1)
        self._class_centres: dict[int, Tensor] = {}
        self._stream = np.random.RandomState()
        self._z = lru_cache(maxsize=8192)(self._draw)

    @torch.inference_mode()
    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        ws = self.styles(recipes)
        batches = []
        # Without TF32, so that a card renders a recipe as the CPU does.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            for batch in ws.tensor_split(math.ceil(len(ws) / self._batch)):
                images = self._synthesise(batch)[:, :, self._crop, self._crop]
                if not images.isfinite().all():
                    raise InputError(
                        "The generator draws NaN or infinite pixels, so its training has "
                        "diverged. Use an earlier checkpoint."
                    )
                batches.append(to_pixels(images))
        return np.concatenate(batches)

    @torch.inference_mode()
    def styles(self, recipes: Sequence[Recipe]) -> Tensor:
        """The ws of each recipe: [N, layers, w_dim]."""
        ws = self._truncated([recipe.seed for recipe in recipes], recipes)
        mixes = [recipe.mix for recipe in recipes]
        if not any(mixes):
            return ws
        weights = np.zeros(ws.shape[:2], dtype=np.float32)
        for row, mix in enumerate(mixes):
            if mix:
                weights[row, mix.layers] = mix.weight
        donors = [recipe.mix.donor if recipe.mix else recipe.seed for recipe in recipes]
        return ws.lerp(self._truncated(donors, recipes), self._tensor(weights)[:, :, None])

    def _truncated(self, seeds: Sequence[Seed], recipes: Sequence[Recipe]) -> Tensor:
        """centre + ψ(w − centre) on the layers below each recipe's cutoff."""
        z = np.stack([self._z(seed.number) for seed in seeds])
        w = self._map(z, [seed.label for seed in seeds])
        psi = np.ones((len(seeds), self._generator.num_ws), dtype=np.float32)
        for row, recipe in enumerate(recipes):
            psi[row, : recipe.cutoff] = recipe.psi
        centres = [self._centre(r.centre, s.label) for r, s in zip(recipes, seeds, strict=True)]
        return torch.stack(centres)[:, None].lerp(w[:, None], self._tensor(psi)[:, :, None])

    def _centre(self, kind: str, label: int) -> Tensor:
        if kind == "global":
            return self._generator.mapping.w_avg
        if label not in self._class_centres:
            z = np.random.RandomState(0).randn(CENTRE_SAMPLE, self._generator.z_dim)
            w = self._map(z.astype(np.float32), [label] * CENTRE_SAMPLE)
            self._class_centres[label] = w.double().mean(dim=0).float()
        return self._class_centres[label]

    def _map(self, z: NDArray[np.float32], labels: list[int]) -> Tensor:
        c = functional.one_hot(torch.tensor(labels, device=self._device), self._generator.c_dim)
        return self._generator.mapping.latent(self._tensor(z), c)

    def _draw(self, number: int) -> NDArray[np.float32]:
        self._stream.seed(number)  # the stream of RandomState(number), at a tenth of the cost
        return self._stream.randn(self._generator.z_dim).astype(np.float32)

    def _tensor(self, values: NDArray[np.float32]) -> Tensor:
        return torch.from_numpy(values).to(self._device)
