"""Bias, activation, gain and clamp as one operator: its definition in PyTorch, and its kernels."""

import ctypes
import math
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops import _dispatch
from cuda_ops._library import DTYPES, MAX_CUDA_ELEMENTS, Library, make_dense, struct_fields

_SQRT2 = math.sqrt(2)
_MIN_CPU_ELEMENTS = 2**15  # below this, calling the kernel costs more than it saves

# name -> (function of x and the slope alpha, default gain), in the order of interface.h
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor, float], Tensor], float]] = {
    "linear": (lambda x, _: x, 1.0),
    "relu": (lambda x, _: functional.relu(x), _SQRT2),
    "lrelu": (functional.leaky_relu, _SQRT2),
    "tanh": (lambda x, _: torch.tanh(x), 1.0),
    "sigmoid": (lambda x, _: torch.sigmoid(x), 1.0),
    "elu": (lambda x, _: functional.elu(x), 1.0),
    "selu": (lambda x, _: functional.selu(x), 1.0),
    "softplus": (lambda x, _: functional.softplus(x), 1.0),
    "swish": (lambda x, _: functional.silu(x), _SQRT2),
}
_NAMES = list(_ACTIVATIONS)
_PIECEWISE_LINEAR = _NAMES[:3]  # so their second derivative is 0


def bias_act(
    x: Tensor,
    b: Tensor | None = None,
    act: str = "linear",
    alpha: float | None = None,
    gain: float | None = None,
    clamp: float | None = None,
) -> Tensor:
    """Return clamp(gain · act(x + b), ±clamp).

    Args:
        x: A tensor whose axis 1 holds the channels.
        b: One bias per channel.
        act: linear, relu, lrelu, tanh, sigmoid, elu, selu, softplus or swish.
        alpha: The slope of lrelu, 0.2 by default. Other activations ignore it.
        gain: √2 by default for relu, lrelu and swish, and 1 for the rest.
        clamp: The largest magnitude of the result, or None for no limit.

    Returns:
        A tensor of the shape of `x`.

    Example:
        >>> cuda_ops.bias_act(torch.tensor([[-2.0, 2.0]]), torch.ones(2), act="relu", gain=1)
        tensor([[0., 3.]])
    """
    if act not in _ACTIVATIONS:
        raise ValueError(f"unknown activation {act!r}; use one of {', '.join(_ACTIVATIONS)}")
    if clamp is not None and not clamp >= 0:
        raise ValueError(f"clamp must be at least 0, or None for no limit; got {clamp}")
    if b is not None and (x.ndim < 2 or b.shape != (x.shape[1],)):
        raise ValueError(
            f"b needs one value per channel (axis 1) of x; got b {tuple(b.shape)} "
            f"for x {tuple(x.shape)}"
        )
    alpha = 0.2 if alpha is None else alpha
    gain = _ACTIVATIONS[act][1] if gain is None else gain
    limit = math.inf if clamp is None else clamp
    steps = (b is not None) + (act != "linear") + (clamp is not None)
    is_fixed = not isinstance(gain, Tensor) and not isinstance(limit, Tensor)
    if (
        steps
        and is_fixed
        and _dispatch.is_eager(x, b)
        and _kernel_is_faster(x, act, steps + (gain != 1))
    ):
        result: Tensor = _operator(x, b, None, 0, act, alpha, gain, limit)
        return result
    return reference(x, b, act, alpha, gain, limit)


def reference(
    x: Tensor, b: Tensor | None, act: str, alpha: float, gain: float, clamp: float
) -> Tensor:
    if b is not None:
        x = x + b.to(x.dtype).reshape(-1, *[1] * (x.ndim - 2))
    x = _ACTIVATIONS[act][0](x, alpha)
    if gain != 1:
        x = x * gain
    return x if clamp == math.inf else x.clamp(-clamp, clamp)


def _kernel_is_faster(x: Tensor, act: str, passes: int) -> bool:
    if x.is_cuda:
        fits = x.dtype in DTYPES and 0 < x.numel() <= MAX_CUDA_ELEMENTS
    else:
        fits = x.dtype in (torch.float32, torch.bfloat16) and x.numel() >= _MIN_CPU_ELEMENTS
        fits = fits and act in _PIECEWISE_LINEAR
    return passes > 1 and fits and _dispatch.library_for(x.device) is not None


class _Arguments(ctypes.Structure):
    _fields_ = struct_fields("dtype count channels inner act order", "alpha gain clamp")


def run_kernel(
    library: Library,
    x: Tensor,
    b: Tensor | None,
    scale: Tensor | None,
    order: int,
    act: str,
    *constants: float,
) -> Tensor:
    """Return `scale` times the derivative of order `order`, or the function itself for 0."""
    x = make_dense(x)
    y, channels, inner = torch.empty_like(x), 1, 1
    if b is not None:
        b = b.to(x.device, torch.float32).contiguous()
        channels, inner = len(b), math.prod(x.shape[2:]) if x.is_contiguous() else 1
    if scale is not None and (scale.stride() != x.stride() or scale.dtype != x.dtype):
        scale = torch.empty_like(x).copy_(scale)
    kind = DTYPES.index(x.dtype), x.numel(), channels, inner, _NAMES.index(act), order
    library.call("bias_act", _Arguments(*kind, *constants), x, b, scale, y)
    return y


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.order, *ctx.act_args = inputs[3:]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (x, b, scale), order, act_args = ctx.saved_tensors, ctx.order, ctx.act_args
    dx = db = d_scale = None
    if any(ctx.needs_input_grad[:2]) and not (order and act_args[0] in _PIECEWISE_LINEAR):
        dx = _differentiate(x, b, dy if scale is None else dy * scale, order + 1, act_args)
        if ctx.needs_input_grad[1]:
            db = dx.sum([0, *range(2, x.ndim)], dtype=b.dtype)
    if scale is not None and ctx.needs_input_grad[2]:
        d_scale = _differentiate(x, b, dy, order, act_args)
    return dx, db, d_scale, *[None] * 5


def _differentiate(
    x: Tensor, b: Tensor | None, scale: Tensor, order: int, act_args: list[Any]
) -> Tensor:
    if order <= 2:
        found: Tensor = _operator(x, b, scale, order, *act_args)
        return found
    with torch.enable_grad():
        x = x if x.requires_grad else x.detach().requires_grad_()
        found = reference(x, b, *act_args)
        for _ in range(order):
            (found,) = torch.autograd.grad(found.sum(), x, create_graph=True)
    return found * scale


_operator = _dispatch.register(
    "bias_act",
    "(Tensor x, Tensor? b, Tensor? scale, int order, str act,"
    " float alpha, float gain, float clamp)",
    run_kernel,
    lambda x, *_: torch.empty_like(make_dense(x)),
    _save,
    _backward,
)


def _self_check(library: Library) -> None:
    """Compare the kernel with finite differences of the reference, away from the kinks."""
    values = (torch.arange(2 * 3 * 5 * 37, device="cpu") * 7 % 33 - 16).reshape(2, 3, 5, 37) / 4
    b, step = values.new_tensor([0.125, -0.375, 0.625]), 1e-4
    layouts = torch.contiguous_format, torch.channels_last
    for act, dtype in product(_NAMES, DTYPES):
        act_args, x = (act, 0.25, 1.5, 1.25), values.to(dtype)
        low, middle, high = (reference(x.double() + d, b, *act_args) for d in (-step, 0, step))
        derivatives = (high - low) / (2 * step), (high - 2 * middle + low) / step**2
        for order, expected in enumerate([middle, *(x * grad for grad in derivatives)]):
            on_gpu = x.to(library.device, memory_format=layouts[(order + _NAMES.index(act)) % 2])
            found = run_kernel(library, on_gpu, b, on_gpu if order else None, order, *act_args)
            _dispatch.require_close("bias_act", found, expected)


_dispatch.SELF_CHECKS.append(_self_check)
