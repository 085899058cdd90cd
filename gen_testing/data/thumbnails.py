"""Decide whether two thumbnails show the same picture.

The functions take batches: grey thumbnails are N×30×30 and chroma is N×6×6×2, both as floats in
8-bit levels. A perceptual hash cannot do this job, since two solar cells or two digits often have
closer hashes than two frames of one burst. `benchmarks/duplicates.py` measures the thresholds.
"""

import math
from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

SIDE = 30
CHROMA_SIDE = 6
MIN_DETAIL = 0.05  # an image with less, such as a flat colour, matches only its exact copies

_BORDER = 2  # pixels that are not compared after alignment, since a shift changes them
_NOISE_ENERGY = 1.0  # squared levels; fainter texture is taken for noise
_MAX_CONTRAST_RATIO = 2.0
_MAX_COPY_DISTANCE = 0.065
_MAX_PLAIN_MISMATCH = 0.085  # for simple or symmetric pictures
_MAX_RICH_MISMATCH = 0.27  # for pictures that are full of irregular detail
_MAX_PATCH_MISMATCH = 0.6  # beyond it, something has appeared or gone
_MAX_NOISE_LEVELS = 8.0
_MAX_NOISE_CORRELATION = 0.3  # between neighbouring pixels


def is_same_picture(first: Tensor, second: Tensor, sides: Tensor) -> Tensor:
    """Return which pairs of grey thumbnails are copies, or frames of one burst.

    Args:
        sides: For each pair, the shortest side of its two images. The thumbnail of a small image
            keeps noise that would be averaged away in that of a large one.
    """
    difference = _standardise(_blur(first, 0.7)) - _standardise(_blur(second, 0.7))
    is_copy = _deviation(difference).flatten() < _MAX_COPY_DISTANCE

    noise = 2 * _NOISE_ENERGY * (SIDE / sides.clamp(min=SIDE)).square()
    mismatch, worst_patch = _measure_mismatch(first, _align(second, first), noise[:, None, None])
    is_burst = _is_small_mismatch(mismatch, first, second)
    has_same_objects = worst_patch < _MAX_PATCH_MISMATCH

    log_contrast_ratio = (_deviation(first) / _deviation(second)).log().flatten()
    has_same_contrast = log_contrast_ratio.abs() < math.log(_MAX_CONTRAST_RATIO)
    is_match = (is_copy | is_burst) & has_same_objects & has_same_contrast
    return is_match | _differs_by_noise(first, second)


def has_same_colours(first: Tensor, second: Tensor) -> Tensor:
    """Return which pairs of chroma grids differ by no more than a shift or an exposure would."""
    difference = (first - second).square().sum(dim=3).sqrt().flatten(1)
    saturation = ((first + second) / 2).square().sum(dim=3).sqrt().flatten(1)
    is_close_everywhere = difference.amax(dim=1) < 5 + 0.5 * saturation.amax(dim=1)
    # One strongly coloured spot must not excuse another colour of all the rest.
    is_close_overall = difference.mean(dim=1) < 3 + 0.25 * saturation.mean(dim=1)
    return is_close_everywhere & is_close_overall


def measure_detail(images: Tensor) -> Tensor:
    """Return the share of each image that has corners or texture. Straight edges do not count."""
    along_y, along_x = torch.gradient(_blur(images, 0.7), dim=(1, 2))
    xx = _patch_means(along_x * along_x)
    yy = _patch_means(along_y * along_y)
    xy = _patch_means(along_x * along_y)
    corners = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)  # Shi and Tomasi's measure
    floor = _NOISE_ENERGY + 0.005 * (xx + yy).mean(dim=(1, 2), keepdim=True)
    return (corners / (corners + floor)).mean(dim=(1, 2))


def _is_small_mismatch(mismatch: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return which pairs match too well to show two different things.

    Simple and symmetric things, such as a digit or a machined part, can resemble each other
    closely. So the less irregular detail a pair has, the closer it must match.
    """
    detail = torch.minimum(measure_detail(first), measure_detail(second))
    allowed = _MAX_RICH_MISMATCH * detail
    is_undecided = (mismatch >= _MAX_PLAIN_MISMATCH) & (mismatch < allowed)
    if is_undecided.any():  # symmetry is slow to measure, and decides few pairs
        asymmetry = torch.minimum(
            _measure_asymmetry(first[is_undecided]), _measure_asymmetry(second[is_undecided])
        )
        allowed[is_undecided] *= asymmetry
    return mismatch < allowed.clamp(min=_MAX_PLAIN_MISMATCH)


def _differs_by_noise(first: Tensor, second: Tensor) -> Tensor:
    """Return which pairs share coarse detail, and differ only by weak, uncorrelated noise."""
    difference = first - second
    is_weak = _deviation(difference).flatten() < _MAX_NOISE_LEVELS
    is_weak &= difference.mean(dim=(1, 2)).abs() < _MAX_NOISE_LEVELS / 2

    noise = _standardise(difference)
    vertical = (noise[:, 1:] * noise[:, :-1]).mean(dim=(1, 2))
    horizontal = (noise[:, :, 1:] * noise[:, :, :-1]).mean(dim=(1, 2))
    is_uncorrelated = torch.maximum(vertical.abs(), horizontal.abs()) < _MAX_NOISE_CORRELATION

    shares_detail = measure_detail(_blur(first + second, 1.5) / 2) >= MIN_DETAIL
    return is_weak & is_uncorrelated & shares_detail


def _measure_asymmetry(images: Tensor) -> Tensor:
    """Return the least mismatch of each image with its mirror images and its half turn."""
    mismatches = []
    for axes in ([1], [2], [1, 2]):
        mismatch, _ = _measure_mismatch(images, _align(images.flip(axes), images))
        mismatches.append(mismatch)
    return torch.stack(mismatches).amin(dim=0).clamp(max=1)


def _measure_mismatch(
    first: Tensor, second: Tensor, noise: Tensor | float = 0
) -> tuple[Tensor, Tensor]:
    """Return how much the fine texture differs overall, and in the worst patch.

    Both are 0 for equal images and about 1 for unrelated ones. Each patch is measured against its
    own contrast, so that strong edges which two images share do not hide their differences.
    A squared error of up to `noise` is excused, but never more than a small share of the texture.
    """
    first = _fine_texture(first)
    second = _fine_texture(second)
    gain = ((_deviation(first) + 1e-3) / (_deviation(second) + 1e-3)).sqrt()
    first = first / gain
    second = second * gain

    energy = _patch_means(first.square() + second.square())
    error = _patch_means((first - second).square())
    error = (error - (0.15 * energy).clamp(max=noise)).clamp(min=0)
    floor = _NOISE_ENERGY + 0.02 * energy.mean(dim=(1, 2), keepdim=True)
    weights = 1 / (energy + floor)
    overall = (weights * error).sum(dim=(1, 2)) / (weights * energy).sum(dim=(1, 2))
    worst_patch = (error / (energy + 10 * floor)).amax(dim=(1, 2))
    return overall.sqrt(), worst_patch.sqrt()


def _align(images: Tensor, targets: Tensor) -> Tensor:
    """Zoom, turn and shift each image onto its target, by Lucas and Kanade's method."""
    motion = torch.zeros(len(images), 4)
    y, x = _coordinates()
    for sigma in (1.5, 0.8):
        moving = _standardise(_blur(images, sigma))
        fixed = _standardise(_blur(targets, sigma))
        along_y, along_x = torch.gradient(fixed, dim=(1, 2), spacing=2 / SIDE)
        zoom = along_x * x + along_y * y
        turn = along_y * x - along_x * y
        # The last two terms take up differences in contrast and brightness.
        terms = [zoom, turn, along_x, along_y, fixed, torch.ones_like(fixed)]
        jacobian = torch.stack([_without_border(term) for term in terms], dim=1).flatten(2)
        inverse = torch.linalg.inv(jacobian @ jacobian.mT + torch.eye(len(terms)))
        for _ in range(2):
            residual = _without_border(fixed - _warp(moving, motion, "bilinear")).flatten(1)
            step = inverse @ (jacobian @ residual[:, :, None])
            motion = (motion + step[:, :4, 0]).clamp(-0.2, 0.2)
    return _warp(images, motion, "bicubic")


def _warp(images: Tensor, motion: Tensor, mode: str) -> Tensor:
    zoom, turn, right, down = motion.T[:, :, None, None]
    y, x = _coordinates()
    source_x = (1 + zoom) * x - turn * y + right
    source_y = (1 + zoom) * y + turn * x + down
    grid = torch.stack([source_x, source_y], dim=3)
    return functional.grid_sample(images[:, None], grid, mode, "border", align_corners=False)[:, 0]


def _coordinates() -> tuple[Tensor, Tensor]:
    """Return y and x of the pixels' centres, where the edges are at -1 and 1."""
    centres = (2 * torch.arange(SIDE) + 1) / SIDE - 1
    return centres[:, None], centres[None, :]


def _fine_texture(images: Tensor) -> Tensor:
    return _without_border(_blur(images, 0.7) - _blur(images, 1.6))


def _blur(images: Tensor, sigma: float) -> Tensor:
    matrix = _blur_matrix(sigma)
    return matrix @ images @ matrix.T


@cache
def _blur_matrix(sigma: float) -> Tensor:
    identity = np.eye(SIDE, dtype=np.float32)
    return torch.from_numpy(ndimage.gaussian_filter1d(identity, sigma, axis=0))


def _standardise(images: Tensor) -> Tensor:
    return (images - images.mean(dim=(1, 2), keepdim=True)) / (_deviation(images) + 1e-3)


def _deviation(images: Tensor) -> Tensor:
    centred = images - images.mean(dim=(1, 2), keepdim=True)
    return centred.square().mean(dim=(1, 2), keepdim=True).sqrt()


def _patch_means(images: Tensor) -> Tensor:
    """Return the means of 4×4 patches, 2 pixels apart. `avg_pool2d` takes several times as long."""
    rows = images[:, ::2] + images[:, 1::2]
    cells = rows[:, :, ::2] + rows[:, :, 1::2]
    pairs = cells[:, :-1] + cells[:, 1:]
    return (pairs[:, :, :-1] + pairs[:, :, 1:]) / 16


def _without_border(images: Tensor) -> Tensor:
    return images[:, _BORDER:-_BORDER, _BORDER:-_BORDER]
