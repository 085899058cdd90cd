"""A convolution with a fast gradient for the image that it reads.

On a CPU, torch computes that gradient for 16 channels at a time. A network's first layer has only
one or three, so it took a third of a small network's whole backward pass.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MAX_CHANNELS = 3
_MAX_PATCH_VALUES = 2**16  # of one image; more would leave the cache


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """Return `conv2d` without groups or dilation."""
    patch_values = weight[0].numel() * x.shape[2] * x.shape[3] // (stride[0] * stride[1])
    is_small = x.shape[1] <= _MAX_CHANNELS and patch_values <= _MAX_PATCH_VALUES
    if is_small and x.is_cpu and x.requires_grad and not weight.requires_grad:
        y: Tensor = _FirstLayer.apply(x, weight, bias, stride, padding)
        return y
    return functional.conv2d(x, weight, bias, stride, padding)


class _FirstLayer(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Tensor:
        return functional.conv2d(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, ctx.stride, ctx.padding = inputs
        ctx.size = x.shape[2:]
        ctx.save_for_backward(weight)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        """Compute the gradient of each patch, and add the patches up where they overlap."""
        (weight,) = ctx.saved_tensors
        patches = weight.flatten(1).T @ dy.flatten(2)
        dx = functional.fold(patches, ctx.size, weight.shape[2:], 1, ctx.padding, ctx.stride)
        return dx, None, None, None, None
