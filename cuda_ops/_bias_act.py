"""Bias, activation, gain and clamp as one operator."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_SQRT2 = math.sqrt(2)

# name -> (function of x and the slope alpha, default gain)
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
    """
    if act not in _ACTIVATIONS:
        raise ValueError(f"unknown activation {act!r}; use one of {', '.join(_ACTIVATIONS)}")
    if clamp is not None and not clamp >= 0:
        raise ValueError(f"clamp must be at least 0, or None for no limit; got {clamp}")
    if b is not None:
        if x.ndim < 2 or b.shape != (x.shape[1],):
            raise ValueError(
                f"b needs one value per channel (axis 1) of x; got b {tuple(b.shape)} "
                f"for x {tuple(x.shape)}"
            )
        x = x + b.to(x.dtype).reshape(-1, *[1] * (x.ndim - 2))

    function, default_gain = _ACTIVATIONS[act]
    x = function(x, 0.2 if alpha is None else alpha)
    gain = default_gain if gain is None else gain
    if gain != 1:
        x = x * gain
    return x if clamp is None else x.clamp(-clamp, clamp)
