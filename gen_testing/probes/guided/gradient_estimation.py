"""Estimate the gradient of a black-box classifier from perturbed copies of an image.

The search needs the gradient only along what the generator can change. That is mostly where edges
lie and how bright regions are, so the copies are bent and shaded by smooth random fields.

That finds several times more than following the gradient of a surrogate network does.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops.threads import single_threaded_matmul

_GREY_LEVELS = 4.0  # root mean square of a nudge: well above the rounding to 8 bits
_CELLS = 8  # of a field, across the image
_SHADING = 0.15
_RIDGE = 0.02


def estimate_gradient(
    images: Tensor,
    values: Tensor,
    prior: Tensor,
    count: int,
    measure: Callable[[Tensor], Tensor],
    rng: np.random.RandomState,
) -> Tensor:
    """Update `prior` by the smallest change that fits `count` finite differences.

    `images` are N×C×H×W grey levels. `measure` takes N×count×C×H×W and returns N×count.
    """
    length = _GREY_LEVELS * math.sqrt(images[0].numel())
    nudges = functional.normalize(_directions(images, count, rng).flatten(2), dim=2) * length
    perturbed = (images.flatten(1)[:, None] + nudges).round_().clamp_(0, 255)
    changes = measure(perturbed.unflatten(2, images.shape[1:])) - values[:, None]
    nudges = perturbed.sub_(images.flatten(1)[:, None])
    with single_threaded_matmul():
        residual = changes[..., None] - nudges @ prior.flatten(1)[..., None]
        gram = nudges @ nudges.mT + _RIDGE * length**2 * torch.eye(count, device=images.device)
        shares: Tensor = torch.linalg.solve(gram, residual)
        return prior + (shares.mT @ nudges).reshape(images.shape)


def _directions(images: Tensor, count: int, rng: np.random.RandomState) -> Tensor:
    channels, size = images.shape[1:3]
    noise = torch.from_numpy(rng.randn(count, 2 + channels, _CELLS, _CELLS)).to(images)
    fields = functional.interpolate(noise, images.shape[2:], mode="bicubic", align_corners=True)
    down, across = (grad[:, None] * (size / 28) for grad in torch.gradient(images, dim=(2, 3)))
    directions = across * fields[:, :1]
    directions.addcmul_(down, fields[:, 1:2])
    return directions.addcmul_(_SHADING * (images[:, None] + 8), fields[:, 2:])
