"""Rendering as the authors' scripts do it: one image a call, with per-sample grouped convolutions.

It shares only the weights with our generator, so the tests also use it as a second opinion.
"""

import math
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.onnx_adapter import OnnxAdapter
from gen_testing.config.resolving import list_arms
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.registry import PROBES
from gen_testing.probes.trial import Trial
from gen_testing.runs.database import open_store
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.sources.stylegan import CENTRE_SAMPLE
from gen_testing.utils.model_files import locate
from stylegan2_ada import Generator, load_generator


def search_one_at_a_time(folder: Path) -> tuple[float, list[Trial]]:
    """The search of the MNIST run in `folder`, and nothing else: no loading and no files."""
    with open_store(folder) as store:
        settings = store.settings()
    generator = load_generator(locate(settings.generator.file))
    adapter, blank = OnnxAdapter(locate(settings.classifier.file)), np.zeros((2, 28, 28, 1), "u1")
    evaluator = Evaluator(
        OneAtATimeRenderer(generator, settings.data.image_size),
        Classifier(adapter, settings.classifier, settings.names, blank),
        settings.acceptance,
        settings.search.margin,
    )
    (arm,) = list_arms(settings)
    seeds = [Seed(label, number) for label in settings.labels for number in settings.search.seeds]
    trials = [Trial(seed, arm, settings.search.ladder) for seed in seeds]
    began = time.perf_counter()
    for trial in trials:
        PROBES[arm.probe].run(evaluator, [trial], settings.options(arm.probe))
    return time.perf_counter() - began, trials


class OneAtATimeRenderer:
    """For skip generators, without a cutoff. Each seed is mapped only once."""

    family = None

    def __init__(self, generator: Generator, size: int) -> None:
        self._generator = generator
        border = (generator.img_resolution - size) // 2
        self._crop = slice(border, border + size)
        self._mean_ws = cache(self._map)

    @torch.inference_mode()
    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        (recipe,) = recipes
        ws = self._ws(recipe.seed, recipe)
        if mix := recipe.mix:
            layers = list(mix.layers)
            ws[:, layers] = ws.lerp(self._ws(mix.donor, recipe), mix.weight)[:, layers]
        image = synthesise(self._generator, ws)
        pixels = (image.permute(0, 2, 3, 1) * 127.5 + 128).clamp(0, 255).to(torch.uint8)
        return pixels.numpy()[:, self._crop, self._crop]

    def _ws(self, seed: Seed, recipe: Recipe) -> Tensor:
        centre = self._generator.mapping.w_avg
        if recipe.centre == "class":
            centre = self._mean_ws(seed.label, 0, CENTRE_SAMPLE)
        return centre.lerp(self._mean_ws(*seed, 1), recipe.psi)

    def _map(self, label: int, number: int, count: int) -> Tensor:
        z = torch.from_numpy(np.random.RandomState(number).randn(count, self._generator.z_dim))
        c = torch.eye(self._generator.c_dim)[[label] * count]
        return self._generator.mapping(z, c).mean(dim=0, keepdim=True)


def synthesise(generator: Generator, ws: Tensor) -> Tensor:
    first, *rest = generator.synthesis.children()
    x = _styled_conv(first.conv1, first.const.expand(len(ws), -1, -1, -1), ws[:, 0])
    image = _to_image(first.torgb, x, ws[:, 1])
    for level, block in enumerate(rest):
        x = _styled_conv(block.conv0, x, ws[:, 2 * level + 1])
        x = _styled_conv(block.conv1, x, ws[:, 2 * level + 2])
        spread = functional.pad(image[:, :, :, None, :, None], [0, 1, 0, 0, 0, 1])
        taps = len(block.resample_filter)
        image = _blur(spread.flatten(4).flatten(2, 3), block.resample_filter, (taps + 1) // 2)
        image = image + _to_image(block.torgb, x, ws[:, 2 * level + 3])
    return image


def _styled_conv(layer: nn.Module, x: Tensor, w: Tensor) -> Tensor:
    weights = layer.weight[None] * layer.affine(w)[:, None, :, None, None]
    weights = weights * (weights.square().sum(dim=(2, 3, 4), keepdim=True) + 1e-8).rsqrt()
    count, merged = len(x), x.flatten(0, 1)[None]
    if layer.up:
        weights = weights.transpose(1, 2).flatten(0, 1)
        y = functional.conv_transpose2d(merged, weights, stride=2, groups=count)
        y = _blur(y, layer.resample_filter, (len(layer.resample_filter) + 1) // 2 - 1)
    else:
        y = functional.conv2d(merged, weights.flatten(0, 1), padding=1, groups=count)
    y = y[0].unflatten(0, (count, -1)) + layer.noise_const * layer.noise_strength
    return _clamp(functional.leaky_relu(y + layer.bias[:, None, None], 0.2) * math.sqrt(2), layer)


def _to_image(layer: nn.Module, x: Tensor, w: Tensor) -> Tensor:
    styles = layer.affine(w) / math.sqrt(x.shape[1])
    weights = (layer.weight[None] * styles[:, None, :, None, None]).flatten(0, 1)
    y = functional.conv2d(x.flatten(0, 1)[None], weights, groups=len(x))
    return _clamp(y[0].unflatten(0, (len(x), -1)) + layer.bias[:, None, None], layer)


def _blur(x: Tensor, f: Tensor, before: int) -> Tensor:
    x = functional.pad(x, [before, len(f) // 2 - 1] * 2)
    kernel = (4 * f).flip(0, 1).repeat(x.shape[1], 1, 1, 1)
    return functional.conv2d(x, kernel, groups=x.shape[1])


def _clamp(x: Tensor, layer: nn.Module) -> Tensor:
    return x if layer.clamp is None else x.clamp(-layer.clamp, layer.clamp)
