"""Adaptive discriminator augmentation (Karras et al., arXiv 2006.06676).

Every transform is affine in the pixels and built from operators with second derivatives,
which the R1 penalty needs. That rules out `grid_sample`, so the warp gathers pixels itself.
"""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops import upfirdn2d

_TAPS = 12


def augment(images: Tensor, p: float, groups: Collection[str]) -> Tensor:
    """Apply each transform of `groups` to each square image, with probability `p`.

    blit: mirror, quarter turn, whole-pixel shift. geometry: scale, rotate, stretch,
    fractional shift. colour: brightness, contrast, luma flip, hue, saturation.
    """
    if p <= 0:
        return images
    params = _RandomParameters(len(images), p)
    if "blit" in groups:
        images = _blit(images, params)
    if "geometry" in groups:
        images = _warp(images, _random_affine(params, images.shape[-1]))
    if "colour" in groups:
        images = _recolour(images, params)
    return images


def adapt_probability(p: float, sign: float, seen: int, target: float, span: float) -> float:
    """Move p by seen/span: up while the mean sign of D(real) says that D overfits."""
    return min(max(p + math.copysign(seen / span, sign - target), 0.0), 1.0)


class _RandomParameters:
    """Per-image random amounts that are 0 wherever a transform is left out."""

    def __init__(self, count: int, p: float) -> None:
        self.count, self.p = count, p

    def _maybe(self, amounts: Tensor, p: float | None = None) -> Tensor:
        chosen = torch.rand(self.count) < (self.p if p is None else p)
        return amounts * chosen.reshape(-1, *[1] * (amounts.ndim - 1))

    def integer(self, choices: int) -> Tensor:
        return self._maybe(torch.randint(choices, (self.count,)))

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return self._maybe(torch.randn(self.count, *shape) * deviation)

    def uniform(self, limit: float, *shape: int, p: float | None = None) -> Tensor:
        return self._maybe((torch.rand(self.count, *shape) * 2 - 1) * limit, p)


def _grid(size: int) -> Tensor:
    """Return (x, y) of every pixel, measured from the image's centre: [size², 2]."""
    axis = torch.arange(size) - (size - 1) / 2
    return torch.cartesian_prod(axis, axis).flip(1)


def _rotation(angle: Tensor) -> Tensor:
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos, -sin, sin, cos], dim=1).reshape(-1, 2, 2)


def _gather(images: Tensor, points: Tensor) -> Tensor:
    """Read pixels at integer (x, y) `points`, [N, P, 2], mirrored at the borders: [N, C, P]."""
    size = images.shape[-1]
    reflected = points.long().remainder(2 * size)
    reflected = torch.minimum(reflected, 2 * size - 1 - reflected)
    index = (reflected[..., 1] * size + reflected[..., 0]).to(images.device)
    return images.flatten(2).gather(2, index[:, None].expand(-1, images.shape[1], -1))


def _blit(images: Tensor, params: _RandomParameters) -> Tensor:
    size = images.shape[-1]
    matrix = _rotation(params.integer(4) * (math.pi / 2))
    matrix[:, :, 0] *= 1 - 2 * params.integer(2)[:, None]
    shift = params.uniform(size / 8, 1, 2).round()
    points = (_grid(size) @ matrix + shift + (size - 1) / 2).round()
    return _gather(images, points).reshape(images.shape)


def _random_affine(params: _RandomParameters, size: int) -> Tensor:
    """Return [N, 3, 2] matrices that map an output pixel (x, y, 1) to its source position."""
    # A turn before and a turn after the stretch; at least one happens with probability p.
    p_turn = 1 - math.sqrt(1 - params.p)
    stretch = params.normal(0.2).exp2()
    matrix = (
        params.normal(0.2, 1, 1).exp2()
        * _rotation(params.uniform(math.pi, p=p_turn))
        @ torch.diag_embed(torch.stack([stretch, 1 / stretch], dim=1))
        @ _rotation(params.uniform(math.pi, p=p_turn))
    )
    return torch.cat([matrix, params.normal(size / 8, 1, 2)], dim=1)


def _warp(images: Tensor, affine: Tensor) -> Tensor:
    """Resample bilinearly at twice the resolution, so that the warp neither blurs nor aliases."""
    moved = (affine != torch.eye(3, 2)).flatten(1).any(dim=1)
    if not moved.any():
        return images
    affine, rows = affine[moved], moved.nonzero()[:, 0].to(images.device)
    offsets = torch.arange(_TAPS) - (_TAPS - 1) / 2
    f = torch.sinc(offsets / 2) * torch.kaiser_window(_TAPS, periodic=False, beta=3.0)
    f = f / f.sum()

    margin = _TAPS // 4
    large = functional.pad(images[rows], [margin] * 4, mode="replicate")
    large = upfirdn2d(large, f, up=2, padding=[0, -1, 0, -1], gain=4)
    size = large.shape[-1]

    wide = size + _TAPS - 2  # leaves the halving filter real pixels to read at the borders
    points = _grid(wide) @ affine[:, :2] + 2 * affine[:, 2:] + (size - 1) / 2
    corner = points.floor()
    fraction = (points - corner).to(images)[:, None]
    top, bottom = (
        _gather(large, corner + torch.tensor([0, dy])).lerp(
            _gather(large, corner + torch.tensor([1, dy])), fraction[..., 0]
        )
        for dy in (0, 1)
    )
    warped = top.lerp(bottom, fraction[..., 1]).unflatten(2, (wide, wide))
    return images.index_copy(0, rows, upfirdn2d(warped, f, down=2))


def _recolour(images: Tensor, params: _RandomParameters) -> Tensor:
    def per_image(amounts: Tensor) -> Tensor:
        return amounts.to(images)[:, None, None, None]

    images = (images + per_image(params.normal(0.2))) * per_image(params.normal(0.5).exp2())
    luma = images.mean(dim=1, keepdim=True)
    chroma = images - luma
    if images.shape[1] == 3:
        # Rodrigues' rotation about the grey axis, to which the chroma is perpendicular.
        hue = per_image(params.uniform(math.pi))
        quarter_turn = (chroma.roll(1, dims=1) - chroma.roll(-1, dims=1)) / math.sqrt(3)
        chroma = (chroma * hue.cos() + quarter_turn * hue.sin()) * per_image(
            params.normal(1.0).exp2()
        )
    return luma * per_image(1 - 2 * params.integer(2)) + chroma
