"""Layers that the generator and the discriminators share.

Parameters carry the names that NVIDIA's checkpoints use.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cuda_ops import bias_act, upfirdn2d
from stylegan2_ada.spec import NetworkSpec


def normalise(v: Tensor) -> Tensor:
    """Return v / sqrt(mean(v²) + ε) along axis 1."""
    return v * (v.square().mean(dim=1, keepdim=True) + 1e-8).rsqrt()


def normal_parameter(*shape: int, deviation: float = 1.0) -> nn.Parameter:
    values = torch.empty(shape)
    return nn.Parameter(values if values.is_meta else values.normal_(0, deviation))


def low_pass(taps: Sequence[float]) -> Tensor:
    """Return the outer product of `taps` with itself, summing to 1."""
    total = sum(taps) ** 2
    return torch.tensor([[a * b / total for b in taps] for a in taps], dtype=torch.float32)


def upsample(x: Tensor, f: Tensor) -> Tensor:
    """Double height and width."""
    return upfirdn2d(x, f, up=2, padding=filter_padding(f, 1, -2), gain=4)


def downsample(x: Tensor, f: Tensor) -> Tensor:
    """Halve height and width."""
    return upfirdn2d(x, f, down=2, padding=filter_padding(f, -1, -2))


def filter_padding(f: Tensor, before: int, after: int) -> list[int]:
    """Return ⌊(taps + before)/2⌋ and ⌊(taps + after)/2⌋ on each axis, in upfirdn2d's order."""
    return [(taps + side) // 2 for taps in (f.shape[-1], f.shape[0]) for side in (before, after)]


def activate(x: Tensor, bias: Tensor | None, act: str, clamp: float | None, scale: float) -> Tensor:
    """Apply bias_act, with its gain and clamp multiplied by `scale`."""
    x = bias_act(x, bias, act=act, clamp=clamp)
    return x if scale == 1 else x * scale


def allows_half(x: Tensor) -> bool:
    """Return whether to use float16 for x: on a GPU, unless autocast sets the precision."""
    return x.is_cuda and x.dtype != torch.float64 and not torch.is_autocast_enabled("cuda")


class Dense(nn.Module):
    """x·(weight·m/√in)ᵀ + bias·m, where m scales the layer's learning rate."""

    def __init__(
        self, inputs: int, outputs: int, act: str = "linear", rate: float = 1, bias: float = 0
    ) -> None:
        super().__init__()
        self.act, self.rate = act, rate
        self.weight = normal_parameter(outputs, inputs, deviation=1 / rate)
        self.bias = nn.Parameter(torch.full((outputs,), float(bias)))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight * (self.rate / math.sqrt(self.weight.shape[1]))
        return bias_act(functional.linear(x, weight, self.bias * self.rate), act=self.act)


class Conv(nn.Module):
    """A convolution with an equalised learning rate that keeps, halves or doubles the size.

    Only a 1×1 convolution can double.
    """

    resample_filter: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        taps: Sequence[float],
        act: str = "linear",
        bias: bool = True,
        clamp: float | None = None,
        up: bool = False,
        down: bool = False,
    ) -> None:
        super().__init__()
        self.act, self.clamp, self.up, self.down = act, clamp, up, down
        self.weight = normal_parameter(outputs, inputs, kernel, kernel)
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.register_buffer("resample_filter", low_pass(taps))

    def forward(self, x: Tensor, scale: float = 1) -> Tensor:
        weight = (self.weight / math.sqrt(self.weight[0].numel())).to(x.dtype)
        f, border = self.resample_filter, weight.shape[-1] // 2
        if self.down and border == 0:
            x = functional.conv2d(downsample(x, f), weight)
        elif self.down:
            x = upfirdn2d(x, f, padding=filter_padding(f, 2 * border - 1, 2 * border - 2))
            x = functional.conv2d(x, weight, stride=2)
        else:
            x = functional.conv2d(x, weight, padding=border)
        if self.up:
            x = upsample(x, f)
        return activate(x, self.bias, self.act, self.clamp, scale)


class LatentMapping(nn.Module):
    """Dense layers over the normalised latent and the normalised class embedding."""

    def __init__(self, spec: NetworkSpec, z_dim: int, outputs: int) -> None:
        super().__init__()
        c_dim, layers = spec.c_dim, spec.mapping_layers
        act, rate = spec.mapping_activation, spec.mapping_rate
        self.z_dim, self.c_dim, self.num_layers = z_dim, c_dim, layers
        embedded = (spec.embed_width or outputs) if c_dim else 0
        if c_dim:
            self.embed = Dense(c_dim, embedded)
        widths = [z_dim + embedded, *[spec.mapping_width or outputs] * (layers - 1), outputs]
        for index in range(layers):
            self.add_module(f"fc{index}", Dense(widths[index], widths[index + 1], act, rate))

    def latent(self, z: Tensor | None, c: Tensor | None) -> Tensor:
        """Map [N, z_dim] and one-hot [N, c_dim] to [N, outputs]."""
        dtype = next(self.parameters(), torch.empty(0)).dtype
        parts = []
        if self.z_dim:
            parts.append(normalise(_check_shape("z", z, self.z_dim).to(dtype)))
        if self.c_dim:
            parts.append(
                normalise(self.embed(_check_shape("c (one-hot)", c, self.c_dim).to(dtype)))
            )
        x = torch.cat(parts, dim=1)
        for index in range(self.num_layers):
            x = self.get_submodule(f"fc{index}")(x)
        return x


def _check_shape(name: str, value: Tensor | None, width: int) -> Tensor:
    if value is None or value.ndim != 2 or value.shape[1] != width:
        found = None if value is None else list(value.shape)
        raise ValueError(f"{name} must have shape [N, {width}]; got {found}")
    return value
