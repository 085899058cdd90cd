"""A StyleGAN2 generator as an image source."""

import copy
import hashlib
import math
import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.device import describe_kernels, full_precision
from gen_testing.utils.model_files import sha256_of
from stylegan2_ada.checkpoint import load_generator, read_data_info
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.generator import Generator
from stylegan2_ada.inference import InferenceGenerator
from stylegan2_ada.pixels import to_pixels

CENTRE_SAMPLE = 2048  # rows of RandomState(0).randn behind a class centre; part of every recipe
_SMALL_MULTIPLY_ADDS = 2e7  # for one image; a larger generator's kernels keep all threads busy
_BATCH_FLOATS = {"cpu": 2**21, "cuda": 2**27}  # in the largest activation of one batch


def read_generator(path: Path) -> Generator:
    try:
        return load_generator(path)
    except CheckpointError as error:
        raise InputError(str(error)) from error


def _check_generator(generator: Generator, name: object) -> None:
    if generator.c_dim < 2:
        flaw = "is unconditional" if generator.c_dim == 0 else "has only one class"
        raise InputError(
            f"The generator {name} {flaw}, so its images have no classes to tell apart. "
            "Use a class-conditional one (NVIDIA's --cond=1, or `gen-testing train generator`)."
        )
    if generator.img_channels not in (1, 3):
        raise InputError(
            f"The generator {name} draws {generator.img_channels} channels. Use a grey or RGB one."
        )


class StyleGanSource(LoadedSource):
    """Renders with constant noise. `file` is the checkpoint that the network came from."""

    capabilities = frozenset({"truncation", "style-mixing", "latent", "gradients"})

    def __init__(
        self, generator: Generator, device: torch.device, file: Path | None = None
    ) -> None:
        self.name = file.name if file else "<Generator>"
        self._file = file
        _check_generator(generator, file or self.name)
        self._generator = generator.to(device)
        self.device = device
        self._crop = slice(None)
        self.class_names = tuple(map(str, range(generator.c_dim)))
        side = generator.img_resolution
        self.image_shape = side, side, generator.img_channels
        self.layers = generator.num_ws
        self.z_dim = generator.z_dim
        spec = generator._spec
        activations = {side: spec.width(side) * side**2 for side in spec.resolutions}
        self.batch = max(_BATCH_FLOATS[device.type] // max(activations.values()), 1)
        self.multiply_adds = sum(13 * spec.width(side) * n for side, n in activations.items())
        self._centres: dict[int | None, NDArray[np.float32]] = {}  # by class; None: the global one
        self._stream = np.random.RandomState()
        self._drawing = threading.Lock()
        self._z = lru_cache(maxsize=8192)(self._draw)

    @cached_property
    def sha256(self) -> str:
        if self._file:
            return sha256_of(self._file)
        weights = (tensor.cpu().numpy() for tensor in self._generator.state_dict().values())
        return hashlib.sha256(b"".join(array.tobytes() for array in weights)).hexdigest()

    @property
    def kernels(self) -> str:
        """Asking may compile them."""
        return describe_kernels(self.device)

    def describe_data(self) -> dict[str, Any]:
        return read_data_info(self._file) if self._file else {}

    def cropped(self, size: int | None) -> "StyleGanSource":
        source = copy.copy(self)
        side = size or self._generator.img_resolution
        border = (self._generator.img_resolution - side) // 2
        source._crop = slice(border, border + side)
        source.image_shape = side, side, self.image_shape[2]
        return source

    @cached_property
    def _frozen(self) -> InferenceGenerator:
        """Built on first use, since that may compile the kernels."""
        describe_kernels(self.device)
        with torch.inference_mode(False):  # `trace` uses its tensors too
            return InferenceGenerator(self._generator)

    def suits_threads(self) -> bool:
        return self.multiply_adds <= _SMALL_MULTIPLY_ADDS and self._frozen.is_compiled

    @torch.inference_mode()
    @full_precision()
    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        ws, unmixed = self._styles(recipes)
        if self._frozen.is_compiled:
            return self._pixels(self._frozen.synthesise(ws, unmixed))
        batches = ws.tensor_split(math.ceil(len(ws) / self.batch))
        return np.concatenate([self._pixels(self._frozen.synthesise(b)) for b in batches])

    def latent(self, number: int) -> NDArray[np.float32]:
        return self._z(number)

    @full_precision()
    def trace(self, recipes: Sequence[Recipe]) -> tuple[Tensor, Tensor]:
        moves = self._moves(recipes).requires_grad_()
        ws = self._truncated([recipe.seed for recipe in recipes], recipes, moves)
        images = self._frozen.synthesise(ws)[:, :, self._crop, self._crop]
        return moves, (images * 127.5 + 128).clamp(0, 255)

    def _pixels(self, images: Tensor) -> Pixels:
        images = images[:, :, self._crop, self._crop]
        if not images.sum().isfinite():
            raise InputError(
                "The generator draws NaN or infinite pixels, so its training has diverged. "
                "Use an earlier checkpoint."
            )
        return to_pixels(images)

    def _styles(self, recipes: Sequence[Recipe]) -> tuple[Tensor, Tensor | None]:
        """Return the ws and, if any recipe mixes styles, the ws before mixing."""
        mixing = [recipe for recipe in recipes if recipe.mix]
        seeds = [r.seed for r in recipes] + [r.mix.donor for r in recipes if r.mix]
        moves = None
        if any(recipe.offset for recipe in recipes):
            moves = self._moves([*recipes, *(Recipe(r.seed) for r in mixing)])
        both = self._truncated(seeds, [*recipes, *mixing], moves)
        ws = both[: len(recipes)]
        if not mixing:
            return ws, None
        donors = both[len(recipes) :]
        mixes = [(row, recipe.mix) for row, recipe in enumerate(recipes) if recipe.mix]
        places = [(row, k, n) for n, (row, mix) in enumerate(mixes) for k in mix.layers]
        rows, layers, numbers = torch.from_numpy(np.array(places).T).to(self.device)
        weights = self._tensor(np.array([mix.weight for _, mix in mixes], np.float32))
        mixed = ws[rows, layers].lerp(donors[numbers, layers], weights[numbers, None])
        return ws.index_put((rows, layers), mixed), ws

    def _moves(self, recipes: Sequence[Recipe]) -> Tensor:
        """What is added to z for each layer: [N, layers, z_dim]."""
        moves = np.zeros((len(recipes), self.layers, self.z_dim), dtype=np.float32)
        for row, recipe in enumerate(recipes):
            if recipe.offset:
                moves[row] = recipe.offset.moves.reshape(self.layers, -1)
        return self._tensor(moves)

    def _truncated(
        self, seeds: Sequence[Seed], recipes: Sequence[Recipe], moves: Tensor | None = None
    ) -> Tensor:
        """centre + ψ(w − centre) on the layers below each recipe's cutoff."""
        z = self._tensor(np.array([self._z(seed.number) for seed in seeds]))[:, None]
        w = self._map(z if moves is None else z + moves, [seed.label for seed in seeds])
        psi = np.array([_psi_by_layer(r.psi, r.cutoff, self.layers) for r in recipes])
        kinds = (
            None if r.centre == "global" else s.label for r, s in zip(recipes, seeds, strict=True)
        )
        centres = self._tensor(np.array(list(map(self._centre, kinds))))
        return centres[:, None].lerp(w, self._tensor(psi)[:, :, None])

    def _centre(self, label: int | None) -> NDArray[np.float32]:
        if label not in self._centres:
            centre = self._generator.mapping.w_avg
            if label is not None:
                z = np.random.RandomState(0).randn(CENTRE_SAMPLE, self.z_dim).astype(np.float32)
                centre = self._map(self._tensor(z)[None], [label])[0].double().mean(dim=0)
            self._centres[label] = centre.detach().float().cpu().numpy()
        return self._centres[label]

    def _map(self, z: Tensor, labels: list[int]) -> Tensor:
        """[N, K, z_dim] -> [N, K, w_dim]"""
        each = torch.from_numpy(np.repeat(labels, z.shape[1])).to(self.device)
        return self._frozen.map(z.flatten(0, 1), each).reshape(*z.shape[:2], -1)

    def _draw(self, number: int) -> NDArray[np.float32]:
        with self._drawing:
            self._stream.seed(number)  # the stream of RandomState(number), at a tenth of the cost
            return self._stream.randn(self._generator.z_dim).astype(np.float32)

    def _tensor(self, values: NDArray[np.float32]) -> Tensor:
        return torch.from_numpy(values).to(self.device)


@lru_cache(maxsize=1024)
def _psi_by_layer(psi: float, cutoff: int | None, layers: int) -> NDArray[np.float32]:
    values = np.ones(layers, dtype=np.float32)
    values[:cutoff] = psi
    return values
