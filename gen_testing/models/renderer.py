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
from gen_testing.models.device import exact_arithmetic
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
        self.layers, self.z_dim = generator.num_ws, generator.z_dim
        self.batch = max(_BATCH_FLOATS[device.type] // largest, 1)
        self._class_centres: dict[int, Tensor] = {}
        self._stream = np.random.RandomState()
        self._z = lru_cache(maxsize=8192)(self._draw)

    @torch.inference_mode()
    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        ws = self.styles(recipes)
        batches = []
        with exact_arithmetic():
            for batch in ws.tensor_split(math.ceil(len(ws) / self.batch)):
                images = self._synthesise(batch)[:, :, self._crop, self._crop]
                if not images.isfinite().all():
                    raise InputError(
                        "The generator draws NaN or infinite pixels, so its training has "
                        "diverged. Use an earlier checkpoint."
                    )
                batches.append(to_pixels(images))
        return np.concatenate(batches)

    def trace(self, recipes: Sequence[Recipe]) -> tuple[Tensor, Tensor]:
        moves = self._moves(recipes).requires_grad_()
        ws = self._truncated([recipe.seed for recipe in recipes], recipes, moves)
        images = self._synthesise(ws)[:, :, self._crop, self._crop]
        return moves, (images * 127.5 + 128).clamp(0, 255)

    @torch.inference_mode()
    def styles(self, recipes: Sequence[Recipe]) -> Tensor:
        """The ws of each recipe: [N, layers, w_dim]."""
        moves = self._moves(recipes) if any(recipe.steer for recipe in recipes) else None
        ws = self._truncated([recipe.seed for recipe in recipes], recipes, moves)
        mixes = [recipe.mix for recipe in recipes]
        if not any(mixes):
            return ws
        weights = np.zeros(ws.shape[:2], dtype=np.float32)
        for row, mix in enumerate(mixes):
            if mix:
                weights[row, mix.layers] = mix.weight
        donors = [recipe.mix.donor if recipe.mix else recipe.seed for recipe in recipes]
        return ws.lerp(self._truncated(donors, recipes), self._tensor(weights)[:, :, None])

    def _moves(self, recipes: Sequence[Recipe]) -> Tensor:
        """What is added to z for each layer: [N, layers, z_dim]."""
        moves = np.zeros((len(recipes), self.layers, self.z_dim), dtype=np.float32)
        for row, recipe in enumerate(recipes):
            if recipe.steer:
                moves[row] = recipe.steer.moves.reshape(self.layers, -1)
        return self._tensor(moves)

    def _truncated(
        self, seeds: Sequence[Seed], recipes: Sequence[Recipe], moves: Tensor | None = None
    ) -> Tensor:
        """centre + ψ(w − centre) on the layers below each recipe's cutoff."""
        z = self._tensor(np.stack([self._z(seed.number) for seed in seeds]))[:, None]
        w = self._map(z if moves is None else z + moves, [seed.label for seed in seeds])
        psi = np.ones((len(seeds), self._generator.num_ws), dtype=np.float32)
        for row, recipe in enumerate(recipes):
            psi[row, : recipe.cutoff] = recipe.psi
        centres = [self._centre(r.centre, s.label) for r, s in zip(recipes, seeds, strict=True)]
        return torch.stack(centres)[:, None].lerp(w, self._tensor(psi)[:, :, None])

    def _centre(self, kind: str, label: int) -> Tensor:
        if kind == "global":
            return self._generator.mapping.w_avg
        if label not in self._class_centres:
            z = np.random.RandomState(0).randn(CENTRE_SAMPLE, self._generator.z_dim)
            w = self._map(self._tensor(z.astype(np.float32))[None], [label])[0]
            self._class_centres[label] = w.double().mean(dim=0).float()
        return self._class_centres[label]

    def _map(self, z: Tensor, labels: list[int]) -> Tensor:
        """[N, K, z_dim] -> [N, K, w_dim]"""
        c = functional.one_hot(torch.tensor(labels, device=self._device), self._generator.c_dim)
        w = self._generator.mapping.latent(z.flatten(0, 1), c.repeat_interleave(z.shape[1], dim=0))
        return w.reshape(*z.shape[:2], -1)

    def _draw(self, number: int) -> NDArray[np.float32]:
        self._stream.seed(number)  # the stream of RandomState(number), at a tenth of the cost
        return self._stream.randn(self._generator.z_dim).astype(np.float32)

    def _tensor(self, values: NDArray[np.float32]) -> Tensor:
        return torch.from_numpy(values).to(self._device)
