"""A generator's layers as single CPU kernels, in float32. This is not public.

Activations are N×blocks×H×W×lanes, with the channels in blocks as wide as a vector. An image comes
out the same to the last bit, whatever the batch and the number of threads.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops._library import Library, struct_fields
from cuda_ops._upfirdn2d import upfirdn2d

Taps = tuple[float, float, float, float]


class Rows(NamedTuple):
    """A selection of a tensor's rows, without a copy."""

    tensor: Tensor
    indices: Tensor | None = None  # int64; None for all


class _Arguments(ctypes.Structure):
    _fields_ = struct_fields(
        "images size inputs outputs w_dim w_stride doubles noise_stride", "clamp f0 f1 f2 f3"
    )


def to_blocks(values: Tensor, lanes: int) -> Tensor:
    """Reshape C×... to blocks×...×lanes, with zeros in the spare lanes."""
    padded = functional.pad(values.movedim(0, -1), [0, -len(values) % lanes])
    return padded.reshape(*padded.shape[:-1], -1, lanes).movedim(-2, 0).contiguous()


def upsampling_taps(f: Tensor) -> Taps | None:
    """Return t such that convolving with 4·f equals correlating with t on each axis, or None."""
    f = f.outer(f) if f.ndim == 1 else f
    if f.shape != (4, 4) or not f.sum() > 0:
        return None
    t = f.double().sum(dim=0) / f.double().sum().sqrt()
    a, b, c, d = (2 * t).flip(0).tolist()
    return (a, b, c, d) if torch.allclose(t.outer(t), f.double(), rtol=0, atol=1e-7) else None


def fingerprint(library: Library, tensors: Sequence[Tensor]) -> int:
    """Return a hash of the values in these float32 tensors."""
    lengths = torch.tensor([tensor.numel() for tensor in tensors], device="cpu")
    total, arrays = lengths.new_zeros(1), [tensor.contiguous() for tensor in tensors]
    library.call("fingerprint", ctypes.c_int64(len(arrays)), *arrays, lengths, total)
    return int(total)


class Dense:
    """lrelu(x·weightᵀ + bias), with slope 0.2 and no gain."""

    def __init__(self, library: Library, weight: Tensor, bias: Tensor) -> None:
        self._library, self._shape = library, weight.shape
        self._matrix = to_blocks(torch.column_stack([weight, bias]), library.lanes)

    def __call__(self, x: Tensor) -> Tensor:
        y = x.new_empty(len(x), len(self._matrix) * self._library.lanes)
        outputs, inputs = self._shape
        arguments = _Arguments(len(x), inputs=outputs, w_dim=inputs, w_stride=x.stride(0))
        self._library.call("dense_layer", arguments, None, None, x, self._matrix, None, None, y)
        return y[:, :outputs]


class Weights(NamedTuple):
    """The parameters of a styled layer. Its styles are w·affineᵀ + affine_bias."""

    affine: Tensor
    affine_bias: Tensor
    weight: Tensor
    bias: Tensor
    size: int  # of the input
    clamp: float | None
    taps: Taps | None


class _Styled:
    def __init__(self, library: Library, weights: Weights) -> None:
        self._library, self._weights, (outputs, inputs) = library, weights, weights.weight.shape[:2]
        self._affine = to_blocks(torch.column_stack(weights[:2]), library.lanes)
        self._shape = weights.size, inputs, outputs, weights.affine.shape[1]
        self._constants = (
            math.inf if weights.clamp is None else weights.clamp,
            *(weights.taps or ()),
        )

    def _arguments(self, w: Tensor, noise_stride: int = 0) -> _Arguments:
        doubles = self._weights.taps is not None
        return _Arguments(
            len(w), *self._shape, w.stride(0), doubles, noise_stride, *self._constants
        )

    @cached_property
    def _wide_affine(self) -> tuple[Tensor, Tensor]:
        """The affine weight and bias, padded to one row for every lane."""
        rows = self._affine.mT.flatten(0, 1)
        return rows[:, :-1].contiguous(), rows[:, -1].contiguous()


class StyledConv(_Styled):
    """Modulate, convolve 3×3, demodulate, add noise and bias, apply lrelu with gain √2, clamp.

    With taps it is a transposed convolution and a blur, which doubles the size.
    """

    def __init__(self, library: Library, weights: Weights) -> None:
        super().__init__(library, weights)
        lanes, side = library.lanes, weights.size * (2 if weights.taps else 1)
        # lrelu(√2·v) = √2·lrelu(v), so the gain moves into the demodulation, bias and noise.
        self._bias = to_blocks(weights.bias * math.sqrt(2), lanes)
        energy = weights.weight.square().sum(dim=(2, 3))
        energy = functional.pad(energy, [0, 0, 0, -len(energy) % lanes])
        self._energy = to_blocks(functional.pad(energy, [0, 1], value=1e-8) / 2, lanes)
        self.output_shape = len(self._bias), side, side, lanes
        self.packed = self._pack(weights.weight)

    def __call__(self, x: Rows, w: Tensor, noise: Tensor, y: Tensor) -> None:
        """Write the output to y. `noise` is H×W or N×H×W, already scaled by strength and √2."""
        arguments = self._arguments(w, noise.stride(0) * (noise.ndim == 3))
        constants = self._affine, self.packed, self._bias
        self._library.call("styled_conv", arguments, *x, w, *constants, y, self._energy, noise)

    def backward(
        self, x: Rows, w: Tensor, noise: Tensor, y: Tensor, dy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients for x and w. All images must have the same noise."""
        packed, energy = self._transposed
        styles = functional.linear(w, *self._wide_affine)
        squared = 1 / (styles.square() @ energy.T + 1e-8 / 2)  # the demodulation's square
        dx = dy.new_empty(len(w), *x.tensor.shape[1:])
        by_styles, by_scale = torch.empty_like(styles), torch.empty_like(squared)
        read = *x, y, dy, styles, squared.sqrt(), packed, self._bias, noise
        self._library.call(
            "styled_conv_gradient", self._arguments(w), *read, dx, by_styles, by_scale
        )
        return dx, (by_styles - styles * ((by_scale * squared) @ energy)) @ self._wide_affine[0]

    @cached_property
    def _transposed(self) -> tuple[Tensor, Tensor]:
        weight, energy = self._weights.weight.transpose(0, 1), self._energy.mT.flatten(0, 1)[:, :-1]
        packed = self._pack(weight if self._weights.taps else weight.flip(2, 3))
        return packed, functional.pad(energy, [0, -len(weight) % self._library.lanes])

    def _pack(self, weight: Tensor) -> Tensor:
        packed = weight.new_empty(36 * len(self._affine) * len(self._bias) * self._library.lanes**2)
        shape = _Arguments(0, 0, weight.shape[1], len(weight), doubles=bool(self._weights.taps))
        self._library.call("pack_weights", shape, weight.contiguous(), packed)
        return packed


class ToImage(_Styled):
    """Modulate, convolve 1×1, add the bias, clamp, and add the earlier image, doubled."""

    def __init__(self, library: Library, weights: Weights) -> None:
        super().__init__(library, weights)
        weight = weights.weight.flatten(1)
        self._weight = functional.pad(weight, [0, -weight.shape[1] % library.lanes]).contiguous()
        self._bias = weights.bias.clone()
        self.output_shape = len(weight), weights.size, weights.size

    def __call__(self, x: Rows, w: Tensor, before: Rows | None) -> Tensor:
        y = w.new_empty(len(w), *self.output_shape)
        constants, earlier = (self._affine, self._weight, self._bias), before or (None, None)
        self._library.call("to_image", self._arguments(w), *x, w, *constants, y, *earlier)
        return y

    def backward(self, x: Tensor, w: Tensor, dy: Tensor, dx: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients for the previous image and w, and add that for x to dx."""
        before = upfirdn2d(dy, dy.new_tensor(self._weights.taps), down=2, padding=1)
        if self._weights.clamp is not None:
            dy = dy * (self(Rows(x), w, None).abs() < self._weights.clamp)
        styles = functional.linear(w, *self._wide_affine)
        by_styles, read = torch.empty_like(styles), (x, dy.contiguous(), styles, self._weight)
        self._library.call("to_image_gradient", self._arguments(w), *read, dx, by_styles)
        return before, by_styles @ self._wide_affine[0]
