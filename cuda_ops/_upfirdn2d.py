"""Upsample, filter and downsample a batch of images, channel by channel."""

import ctypes
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops import _dispatch
from cuda_ops._library import DTYPES, MAX_CUDA_ELEMENTS, Library, make_dense, struct_fields


class _Axis(NamedTuple):
    """The resampling factors and the padding along one image axis."""

    up: int = 1
    down: int = 1
    before: int = 0
    after: int = 0

    def output_size(self, size: int, taps: int) -> int:
        return (size * self.up + self.before + self.after - taps) // self.down + 1

    def transposed(self, size: int, taps: int) -> "_Axis":
        """Return the axis parameters of the gradient, which is again an upfirdn2d."""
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

    Returns:
        The resampled images, N×C×H′×W′.

    Example:
        >>> cuda_ops.upfirdn2d(torch.ones(1, 1, 2, 2), torch.ones(2, 2), down=2)
        tensor([[[[4.]]]])
    """
    if x.ndim != 4 or not x.is_floating_point():
        raise ValueError(f"x must be floating point, N×C×H×W; got {x.dtype} {tuple(x.shape)}")
    f = x.new_ones(1, 1) if f is None else torch.as_tensor(f)
    f = f.detach() if f.requires_grad else f
    if f.ndim not in (1, 2) or f.numel() == 0:
        raise ValueError(f"f must be a 1-D or 2-D filter; got shape {tuple(f.shape)}")
    along_x, along_y, height, width = _resolve_geometry(x.shape, f.shape, up, down, padding)

    if not isinstance(gain, Tensor) and _dispatch.is_eager(x, f) and _has_kernel(x, height, width):
        apply = _operator
        if f.ndim == 1 and (len(f) <= 4 or not x.is_cuda):
            f = f.outer(f)  # for the tiled kernel on a GPU; the CPU's takes it apart again
    else:
        apply, f = _apply_in_torch, f.to(x)
    if f.ndim == 1:
        x = apply(x, f[None, :], along_x, _Axis(), not flip_filter, 1)
        along_x, f = _Axis(), f[:, None]
    result: Tensor = apply(x, f, along_x, along_y, not flip_filter, gain)
    return result


def _resolve_geometry(
    shape: Sequence[int], taps: Sequence[int], up: Any, down: Any, padding: Any
) -> tuple[_Axis, _Axis, int, int]:
    """Return the parameters of both axes, and the output's height and width."""
    (up_x, up_y), (down_x, down_y) = _parse_factors("up", up), _parse_factors("down", down)
    left, right, top, bottom = _parse_padding(padding)
    along_x, along_y = _Axis(up_x, down_x, left, right), _Axis(up_y, down_y, top, bottom)
    height, width = along_y.output_size(shape[2], taps[0]), along_x.output_size(shape[3], taps[-1])
    if min(height, width) < 1:
        raise ValueError(f"the padded image is smaller than the filter {tuple(taps)}; add padding")
    return along_x, along_y, height, width


def _has_kernel(x: Tensor, height: int, width: int) -> bool:
    if x.is_cuda:
        largest = x.shape[0] * x.shape[1] * max(height, x.shape[2]) * max(width, x.shape[3])
        fits = x.dtype in DTYPES and largest <= MAX_CUDA_ELEMENTS
    else:
        fits = x.dtype in (torch.float32, torch.bfloat16)
    return fits and x.numel() > 0 and _dispatch.library_for(x.device) is not None


def _as_pair(value: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(value, int) or not isinstance(value, Sequence):
        return value, value
    return tuple(value)


def _parse_factors(name: str, value: int | Sequence[int]) -> tuple[int, int]:
    pair = _as_pair(value)
    if len(pair) != 2 or min(pair) < 1:
        raise ValueError(f"{name} must be a positive integer or a pair (x, y); got {value}")
    return pair[0], pair[1]


def _parse_padding(padding: int | Sequence[int]) -> tuple[int, int, int, int]:
    sides = _as_pair(padding)
    if len(sides) == 2:
        return sides[0], sides[0], sides[1], sides[1]
    if len(sides) == 4:
        return sides
    raise ValueError(
        f"padding must be a number, (x, y) or (left, right, top, bottom); got {padding}"
    )


def _apply_in_torch(
    x: Tensor, f: Tensor, along_x: _Axis, along_y: _Axis, convolves: bool, gain: float
) -> Any:
    correlate = _Correlate.apply if _dispatch.is_eager(x) else reference
    return correlate(x, (f.flip(0, 1) if convolves else f) * gain, along_x, along_y)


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
    x, kernel, along_x, along_y, *ctx.rest = inputs
    ctx.save_for_backward(kernel)
    ctx.axes = (
        _Axis(*along_x).transposed(x.shape[3], kernel.shape[1]),
        _Axis(*along_y).transposed(x.shape[2], kernel.shape[0]),
    )


def reference(x: Tensor, kernel: Tensor, along_x: _Axis, along_y: _Axis) -> Tensor:
    batch, channels, height, width = x.shape
    channels = int(channels)  # an exporter must know the kernel's shape
    if (along_x.up, along_y.up) != (1, 1):
        x = x.permute(0, 2, 3, 1)[:, :, None, :, None]
        x = functional.pad(x, [0, 0, 0, along_x.up - 1, 0, 0, 0, along_y.up - 1])
        x = x.reshape(batch, height * along_y.up, width * along_x.up, channels).permute(0, 3, 1, 2)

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
        kernel.expand(channels, 1, *map(int, kernel.shape)),
        stride=(along_y.down, along_x.down),
        padding=(shared_y, shared_x),
        groups=channels,
    )


class _Arguments(ctypes.Structure):
    _fields_ = struct_fields(
        "dtype images channels"
        " x_in x_out x_taps x_up x_down x_before y_in y_out y_taps y_up y_down y_before convolves",
        "gain",
    )


def run_kernel(
    library: Library,
    x: Tensor,
    kernel: Tensor,
    along_x: Sequence[int],
    along_y: Sequence[int],
    convolves: bool,
    gain: float,
) -> Tensor:
    x = make_dense(x)
    y = _allocate_output(x, kernel, along_x, along_y)
    (images, channels, height, width), taps, out = x.shape, kernel.shape, y.shape
    arguments = _Arguments(
        DTYPES.index(x.dtype),
        *((images * channels, 1) if x.is_contiguous() else (images, channels)),
        *(width, out[3], taps[1], *along_x[:3]),
        *(height, out[2], taps[0], *along_y[:3]),
        convolves,
        gain,
    )
    if kernel.dtype != torch.float32 or kernel.device != x.device:
        kernel = kernel.to(x.device, torch.float32)
    library.call("upfirdn2d", arguments, x, kernel.contiguous(), y)
    return y


def _allocate_output(
    x: Tensor, kernel: Tensor, along_x: Sequence[int], along_y: Sequence[int]
) -> Tensor:
    (images, channels, height, width), taps = x.shape, kernel.shape
    height = _Axis(*along_y).output_size(height, taps[0])
    width = _Axis(*along_x).output_size(width, taps[1])
    if x.is_contiguous():
        return x.new_empty(images, channels, height, width)
    strides = height * width * channels, 1, width * channels, channels
    return x.new_empty_strided((images, channels, height, width), strides)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (kernel,), (convolves, gain) = ctx.saved_tensors, ctx.rest
    return _operator(dy, kernel, *ctx.axes, not convolves, gain), *[None] * 5


_operator = _dispatch.register(
    "upfirdn2d",
    "(Tensor x, Tensor kernel, int[] along_x, int[] along_y, bool convolves, float gain)",
    run_kernel,
    lambda x, *others: _allocate_output(make_dense(x), *others[:3]),
    _save,
    _backward,
)


def _self_check(library: Library) -> None:
    """Compare every tiled kernel and the general one with the reference, on several tiles."""
    rng = torch.Generator().manual_seed(0)
    kernel = torch.rand(4, 4, generator=rng, device="cpu") / 4
    planes = torch.randn(2, 1, 35, 37, generator=rng, device="cpu")
    deep = torch.randn(1, 9, 10, 35, generator=rng, device="cpu").permute(0, 3, 1, 2)
    axes = _Axis(1, 1, 1, 2), _Axis(2, 1, 2, 1), _Axis(1, 2, 1, 1), _Axis(2, 3, -1, 2)
    for values, dtype, axis in product((planes, deep), DTYPES, axes):
        x = values.to(dtype)
        found = run_kernel(library, x.to(library.device), kernel, axis, axis, True, 2)
        expected = reference(x.double(), 2 * kernel.double().flip(0, 1), axis, axis)
        _dispatch.require_close("upfirdn2d", found, expected)


_dispatch.SELF_CHECKS.append(_self_check)
