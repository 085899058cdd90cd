"""Make a referee's training images: real images, worn ones that people still read, and junk.

Nothing here knows a data set. Images are N×C×H×W in 0-1, on the CPU.

A referee must learn junk, since classifiers are often sure of smears and blobs.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_INVALID_SHARE = 0.25
_DEGRADED_SHARE = 0.25


class RefereeBatch(NamedTuple):
    images: Tensor
    classes: Tensor  # [N, classes], the share of people expected to name each
    weights: Tensor  # of each image in the class loss
    real: Tensor
    clean: Tensor


def augment_batch(images: Tensor, labels: Tensor, classes: int) -> RefereeBatch:
    """Turn the batch's first rows into junk, wear the next, and only warp the rest."""
    count = len(images)
    invalid = int(count * _INVALID_SHARE)
    degraded = int(count * (_INVALID_SHARE + _DEGRADED_SHARE))
    images = random_warp(images, _uniform(count, 0, 1.3).clamp(max=1) * (torch.rand(count) < 0.8))
    targets = functional.one_hot(labels, classes).float()
    weights, real, clean = torch.ones(3, count)
    others = images.flip(0)
    other_targets = targets.flip(0)
    clean[:degraded] = 0

    morphed = invalid // 3
    share = _uniform(morphed, 0.15, 0.5)
    images[:morphed] = _morph(images[:morphed], others[:morphed], share)
    other_weight = torch.sigmoid((share - 0.5) * 10)  # the fainter class is seldom the one named
    targets[:morphed] = targets[:morphed].lerp(other_targets[:morphed], other_weight[:, None])
    least_real = torch.where(labels == labels.flip(0), 0.9, 0.0)[:morphed]
    real[:morphed] = least_real.maximum(1 - 2 * other_weight)

    rows = torch.arange(morphed, invalid)
    kinds = torch.randint(len(_DESTRUCTIVE), rows.shape)
    for kind, transform in enumerate(_DESTRUCTIVE):
        chosen = rows[kinds == kind]
        if len(chosen):
            images[chosen] = transform(images[chosen], others[chosen])
    targets[rows] = 1 / classes
    weights[rows] = 0.1
    real[rows] = 0

    # Some of the junk is worn too, or wear would be a sign of something real.
    rows = torch.cat(
        [torch.arange(invalid)[torch.rand(invalid) < 0.35], torch.arange(invalid, degraded)]
    )
    kinds = torch.randint(len(_DEGRADING), rows.shape)
    for kind, transform in enumerate(_DEGRADING):
        chosen = rows[(kinds == kind) | (torch.rand(rows.shape) < 0.1)]
        if len(chosen):
            images[chosen] = transform(images[chosen], others[chosen]).clamp(0, 1)
    return RefereeBatch(images, targets, weights, real, clean)


def random_warp(images: Tensor, strength: Tensor, bend: float = 0.04) -> Tensor:
    """Turn, scale, shear, shift and bend the images; only a little at a strength of 1."""
    count = len(images)
    amount = strength[:, None, None]
    turn = _uniform(count, -0.2, 0.2)[:, None, None] * torch.tensor([[0.0, -1], [1, 0]])
    linear = torch.eye(2) + amount * (turn + 0.24 * (torch.rand(count, 2, 2) - 0.5))
    shift = amount * 0.32 * (torch.rand(count, 2, 1) - 0.5)
    matrix = torch.cat([linear, shift], dim=2)
    grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
    bends = _smooth_noise(count, 2, 4, images.shape[-1]).permute(0, 2, 3, 1)
    grid = grid + bend * amount[..., None] * bends
    return functional.grid_sample(images, grid, "bicubic", "border", False).clamp(0, 1)


def _uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count)


def _uniform_per_image(images: Tensor, low: float, high: float) -> Tensor:
    return _uniform(len(images), low, high)[:, None, None, None]


def _smooth_noise(count: int, channels: int, cells: int, size: int) -> Tensor:
    noise = torch.randn(count, channels, cells, cells)
    return functional.interpolate(noise, size, mode="bilinear", align_corners=True)


def _blur(images: Tensor, low: float, high: float) -> Tensor:
    """Blur by a Gaussian whose deviation is between two shares of the image's side."""
    size = images.shape[-1]
    gaps = (torch.arange(size)[:, None] - torch.arange(size)) / size
    kernel = torch.softmax(-(gaps / _uniform_per_image(images, low, high)).square() / 2, dim=-1)
    return torch.matmul(kernel @ images, kernel.mT)


def _match_histogram(images: Tensor, references: Tensor) -> Tensor:
    """Give the images the pixel values of `references`, so that only shape tells them apart."""
    order = images.flatten(2).argsort(dim=2)
    values = references.flatten(2).sort(dim=2).values
    return torch.empty_like(values).scatter_(2, order, values).reshape(images.shape)


def _morph(images: Tensor, others: Tensor, share: Tensor) -> Tensor:
    """Return a shape between two images, as a generator draws between classes."""
    mixed = _blur(images.lerp(others, share[:, None, None, None]), 0.005, 0.05)
    return mixed.lerp(
        _match_histogram(mixed, images), _uniform_per_image(images, 0, 2).clamp(max=1)
    )


def _random_box(images: Tensor, low: float, high: float) -> Tensor:
    """Return a mask of one rectangle in each image, with sides within these shares of its own."""
    count = len(images)
    size = images.shape[-1]
    sides = low + (high - low) * torch.rand(2, count, 1)
    offsets = (torch.arange(size) + 0.5) / size - torch.rand(2, count, 1) * (1 - sides)
    rows, columns = (offsets >= 0) & (offsets <= sides)
    return torch.logical_and(rows[:, :, None], columns[:, None])[:, None]


def _smear(images: Tensor, others: Tensor) -> Tensor:
    smear = _blur(images.lerp(others, _uniform_per_image(images, 0, 0.5)), 0.09, 0.2)
    return smear.lerp(
        _match_histogram(smear, images), _uniform_per_image(images, 0, 1.5).clamp(max=1)
    )


def _make_blobs(images: Tensor, _: Tensor) -> Tensor:
    count = len(images)
    size = images.shape[-1]
    noise = _smooth_noise(count, 1, int(torch.randint(4, 12, ())), size)
    shapes = _blur(images, 0.08, 0.2)
    shapes = shapes / (shapes.std(dim=(1, 2, 3), keepdim=True) + 1e-3)
    return _match_histogram(shapes + noise * _uniform_per_image(images, 0.7, 2), images)


def _scramble(images: Tensor, others: Tensor) -> Tensor:
    half = images.shape[-1] // 2
    moves = torch.randint(half // 2, half + 1, (2,)).tolist()
    return torch.where(
        _random_box(images, 0.5, 0.8), others.rot90(1, (2, 3)), images.roll(moves, (2, 3))
    )


def _overlay(images: Tensor, others: Tensor) -> Tensor:
    turned = others.rot90(int(torch.randint(1, 4, ())), (2, 3))
    return _morph(images.maximum(turned), turned, _uniform(len(images), 0, 0.3))


def _distort(images: Tensor, _: Tensor) -> Tensor:
    """Turn images on their side. Junk is therefore learnt less well where they have no upright."""
    sideways = images.rot90(1 + 2 * int(torch.randint(2, ())), (2, 3))
    return random_warp(sideways, torch.ones(len(images)), bend=0.25)


def _keep_fragment(images: Tensor, _: Tensor) -> Tensor:
    background = images.flatten(2).median(dim=2).values[..., None, None]
    return torch.where(_random_box(images, 0.05, 0.4), images, background)


def _add_noise(images: Tensor, _: Tensor) -> Tensor:
    return images + torch.randn_like(images) * _uniform_per_image(images, 0.03, 0.25)


def _add_coarse_noise(images: Tensor, _: Tensor) -> Tensor:
    count, channels, size = images.shape[:3]
    noise = _smooth_noise(count, channels, math.ceil(size / 2.5), size)
    return images + noise * _uniform_per_image(images, 0.06, 0.25)


def _reduce_contrast(images: Tensor, _: Tensor) -> Tensor:
    contrast = _uniform_per_image(images, 0.3, 0.75)
    return images * contrast + (1 - contrast) * _uniform_per_image(images, -1, 1).clamp(min=0)


def _brighten(images: Tensor, _: Tensor) -> Tensor:
    return images + _uniform_per_image(images, 0.05, 0.6)


def _occlude(images: Tensor, _: Tensor) -> Tensor:
    fill = (
        _uniform_per_image(images, -0.5, 1)
        + torch.randn_like(images) * _uniform_per_image(images, -0.3, 0.4).relu()
    )
    return torch.where(_random_box(images, 0.15, 0.38), fill, images)


def _add_ghost(images: Tensor, others: Tensor) -> Tensor:
    return images.maximum(_blur(others, 0.005, 0.05) * _uniform_per_image(images, 0.15, 0.45))


def _defocus(images: Tensor, _: Tensor) -> Tensor:
    return _blur(images, 0.025, 0.05)


def _fade_patches(images: Tensor, _: Tensor) -> Tensor:
    count = len(images)
    size = images.shape[-1]
    return images * (1 - _smooth_noise(count, 1, 5, size).abs().clamp(max=1) * 0.75)


_Transform = Callable[[Tensor, Tensor], Tensor]  # of images, given as many others
_DESTRUCTIVE: tuple[_Transform, ...] = (
    _smear,
    _make_blobs,
    _scramble,
    _overlay,
    _distort,
    _keep_fragment,
)
_DEGRADING: tuple[_Transform, ...] = (
    *(_add_noise, _add_coarse_noise, _reduce_contrast, _brighten),
    *(_occlude, _add_ghost, _defocus, _fade_patches),
)
