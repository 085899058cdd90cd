"""Upsample, filter and downsample a batch of images, channel by channel."""

import ctypes
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops import _paths
from cuda_ops._library import DTYPES, MAX_CUDA_ELEMENTS, Library, dense, fields


class _Axis(NamedTuple):
    """What happens along one image axis."""

    up: int = 1
    down: int = 1
    before: int = 0
    after: int = 0

    def output_size(self, size: int, taps: int) -> int:
        return (size * self.up + self.before + self.after - taps) // self.down + 1

    def transposed(self, size: int, taps: int) -> "_Axis":
        """The axis of the gradient, which is again an upfirdn2d."""
        after = size * self.up - self.output_size(size, taps) * self.down
        return _Axis(self.down, self.up, taps - self.before - 1, after + self.before - self.up + 1)


def upfirdn2d(
    x: Tensor,
    f: Tensor | None,
    up: int | Sequence[int] = 1,
    down: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1,
) -> Tensor:
    """Insert zeros, pad, convolve with `f`, keep every `down`-th sample and scale by `gain`.

    Args:
        x: Images, N×C×H×W.
        f: A 2-D filter, a 1-D filter for both axes, or None for no filtering. It is a
            constant: no gradient flows to it.
        up: Puts `up - 1` zeros after each sample. A number, or (x, y).
        down: Keeps every `down`-th sample, from the first. A number, or (x, y).
        padding: A number, (x, y) or (left, right, top, bottom). Negative values crop.
        flip_filter: Correlate instead of convolving.
        gain: Scales the result once, whatever the filter's rank.
    """
    if x.ndim != 4 or not x.is_floating_point():
        raise ValueError(f"x must be floating point, N×C×H×W; got {x.dtype} {tuple(x.shape)}")
    f = x.new_ones(1, 1) if f is None else f.detach()
    if f.ndim not in (1, 2) or f.numel() == 0:
        raise ValueError(f"f must be a 1-D or 2-D filter; got shape {tuple(f.shape)}")
    (up_x, up_y), (down_x, down_y) = _factors("up", up), _factors("down", down)
    left, right, top, bottom = _sides(padding)
    along_x, along_y = _Axis(up_x, down_x, left, right), _Axis(up_y, down_y, top, bottom)
    height = along_y.output_size(x.shape[2], f.shape[0])
    width = along_x.output_size(x.shape[3], f.shape[-1])
    if min(height, width) < 1:
        raise ValueError(
            f"the padded image is smaller than the filter {tuple(f.shape)}; add padding"
        )

    compiled = _paths.is_eager(x, f) and _has_kernel(x, height, width)
    correlate = _operator if compiled else _Correlate.apply
    f = f.to(x.device, torch.float32 if compiled else x.dtype)
    f = f if flip_filter else f.flip(tuple(range(f.ndim)))
    if f.ndim == 1 and compiled and (len(f) <= 4 or not x.is_cuda):
        f = f.outer(f)  # for the tiled kernel on a card; the CPU's takes it apart again
    elif f.ndim == 1:
        x = correlate(x, f[None, :], along_x, _Axis())
        along_x, f = _Axis(), f[:, None]
    result: Tensor = correlate(x, f if gain == 1 else f * gain, along_x, along_y)
    return result


def _has_kernel(x: Tensor, height: int, width: int) -> bool:
    if x.is_cuda:
        largest = x.shape[0] * x.shape[1] * max(height, x.shape[2]) * max(width, x.shape[3])
        fits = x.dtype in DTYPES and largest <= MAX_CUDA_ELEMENTS
    else:
        fits = x.dtype in (torch.float32, torch.bfloat16)
    return fits and x.numel() > 0 and _paths.library_for(x.device) is not None


def _factors(name: str, value: int | Sequence[int]) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(pair) != 2 or min(pair) < 1:
        raise ValueError(f"{name} must be a positive integer or a pair (x, y); got {value}")
    return pair[0], pair[1]


def _sides(padding: int | Sequence[int]) -> tuple[int, int, int, int]:
    match tuple(padding) if isinstance(padding, Sequence) else (padding, padding):
        case (x, y):
            return x, x, y, y
        case (left, right, top, bottom):
            return left, right, top, bottom
    raise ValueError(
        f"padding must be a number, (x, y) or (left, right, top, bottom); got {padding}"
    )


class _Correlate(torch.autograd.Function):
    """The operator with a 2-D correlation kernel.

    The backward pass calls the operator again, so every derivative costs one depthwise
    convolution. Autograd's own second derivative of one loops over the channels.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, along_x: _Axis, along_y: _Axis) -> Tensor:
        _save(ctx, (x, kernel, along_x, along_y))
        return reference(x, kernel, along_x, along_y)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None, None]:
        (kernel,) = ctx.saved_tensors
        return _Correlate.apply(dy, kernel.flip(0, 1), *ctx.axes), None, None, None


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None = None) -> None:
    x, kernel, along_x, along_y = inputs
    ctx.save_for_backward(kernel)
    ctx.axes = (
        _Axis(*along_x).transposed(x.shape[3], kernel.shape[1]),
        _Axis(*along_y).transposed(x.shape[2], kernel.shape[0]),
    )


def reference(x: Tensor, kernel: Tensor, along_x: _Axis, along_y: _Axis) -> Tensor:
    batch, channels, height, width = x.shape
    if (along_x.up, along_y.up) != (1, 1):
        spread = x.new_zeros(batch, height * along_y.up, width * along_x.up, channels)
        spread = spread.permute(0, 3, 1, 2)
        spread[:, :, :: along_y.up, :: along_x.up] = x
        x = spread

    # The convolution adds the padding that both sides share without copying the image.
    shared_x = max(min(along_x.before, along_x.after), 0)
    shared_y = max(min(along_y.before, along_y.after), 0)
    rest = [along_x.before - shared_x, along_x.after - shared_x]
    rest += [along_y.before - shared_y, along_y.after - shared_y]
    # Pad first: a crop may reach into what the other side adds.
    if max(rest) > 0:
        x = functional.pad(x, [max(side, 0) for side in rest])
    if min(rest) < 0:
        x = functional.pad(x, [min(side, 0) for side in rest])

    return functional.conv2d(
        x,
        kernel.expand(channels, 1, -1, -1),
        stride=(along_y.down, along_x.down),
        padding=(shared_y, shared_x),
        groups=channels,
    )


class _Arguments(ctypes.Structure):
    _fields_ = fields(
        "dtype images channels"
        " x_in x_out x_taps x_up x_down x_before y_in y_out y_taps y_up y_down y_before"
    )


def run_kernel(
    library: Library, x: Tensor, kernel: Tensor, along_x: Sequence[int], along_y: Sequence[int]
) -> Tensor:
    x = dense(x)
    y, (images, channels) = _output(x, kernel, along_x, along_y), x.shape[:2]
    arguments = _Arguments(
        DTYPES.index(x.dtype),
        *((images * channels, 1) if x.is_contiguous() else (images, channels)),
        *(x.shape[3], y.shape[3], kernel.shape[1], *along_x[:3]),
        *(x.shape[2], y.shape[2], kernel.shape[0], *along_y[:3]),
    )
    library.call("upfirdn2d", arguments, x, kernel.to(x.device, torch.float32).contiguous(), y)
    return y


def _output(x: Tensor, kernel: Tensor, along_x: Sequence[int], along_y: Sequence[int]) -> Tensor:
    height = _Axis(*along_y).output_size(x.shape[2], kernel.shape[0])
    width = _Axis(*along_x).output_size(x.shape[3], kernel.shape[1])
    layout = torch.contiguous_format if x.is_contiguous() else torch.channels_last
    return torch.empty(
        (*x.shape[:2], height, width), dtype=x.dtype, device=x.device, memory_format=layout
    )


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None, None]:
    (kernel,) = ctx.saved_tensors
    return _operator(dy, kernel.flip(0, 1), *ctx.axes), None, None, None


_operator = _paths.register(
    "upfirdn2d",
    "(Tensor x, Tensor kernel, int[] along_x, int[] along_y)",
    run_kernel,
    lambda x, *others: _output(dense(x), *others),
    _save,
    _backward,
)


def _self_check(library: Library) -> None:
    """Every tiled kernel and the general one, on several tiles."""
    dice = torch.Generator().manual_seed(0)
    kernel = torch.rand(4, 4, generator=dice, device="cpu") / 4
    planes = torch.randn(2, 1, 35, 37, generator=dice, device="cpu")
    deep = torch.randn(1, 9, 10, 35, generator=dice, device="cpu").permute(0, 3, 1, 2)
    axes = _Axis(1, 1, 1, 2), _Axis(2, 1, 2, 1), _Axis(1, 2, 1, 1), _Axis(2, 3, -1, 2)
    for values, dtype, axis in product((planes, deep), DTYPES, axes):
        x = values.to(dtype)
        found = run_kernel(library, x.to(library.device), kernel, axis, axis)
        expected = reference(x.double(), kernel.double(), axis, axis)
        _paths.require_close("upfirdn2d", found, expected)


_paths.SELF_CHECKS.append(_self_check)
