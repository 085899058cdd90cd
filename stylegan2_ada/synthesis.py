"""The synthesis network in plain PyTorch. It defines the result of every faster path."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cuda_ops import bias_act, upfirdn2d
from stylegan2_ada.layers import (
    Conv,
    Dense,
    activate,
    allows_half,
    filter_padding,
    low_pass,
    normal_parameter,
    upsample,
)
from stylegan2_ada.spec import GeneratorSpec


class StyledConv(nn.Module):
    """Modulate, convolve, demodulate, add noise, activate.

    The styles scale the activations, not the weights, so the whole batch shares one
    convolution. On a CPU that is several times faster than a grouped one per image.
    """

    resample_filter: Tensor
    noise_const: Tensor

    def __init__(self, spec: GeneratorSpec, resolution: int, *, up: bool) -> None:
        super().__init__()
        inputs, outputs = spec.width(resolution // 2 if up else resolution), spec.width(resolution)
        self.up, self.act, self.use_noise = up, spec.activation, spec.use_noise
        self.clamp = spec.clamp(f"synthesis.b{resolution}.conv{0 if up else 1}")
        self.affine = Dense(spec.w_dim, inputs, bias=1)
        self.weight = normal_parameter(outputs, inputs, spec.kernel_size, spec.kernel_size)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("resample_filter", low_pass(spec.resample_filter))
        if spec.use_noise:
            self.noise_strength = nn.Parameter(torch.zeros(()))
            self.register_buffer("noise_const", normal_parameter(resolution, resolution).data)

    def forward(self, x: Tensor, w: Tensor, noise_mode: str, scale: float = 1) -> Tensor:
        styles = self.affine(w)  # [N, in]
        weight: Tensor = self.weight
        if x.dtype == torch.float16:
            # Sums must stay below 65,504. The demodulation cancels any scale of these two.
            styles = functional.normalize(styles, math.inf, dim=1)
            weight = functional.normalize(weight.flatten(1)).view(weight.shape)
        x = self._convolve(x * styles.to(x.dtype)[:, :, None, None], weight.to(x.dtype))
        # Σ over inputs and taps of (weight·s)², as one matrix product: [N, out]
        energy = styles.square() @ weight.square().sum(dim=(2, 3)).T
        x = x * (energy + 1e-8).rsqrt().to(x.dtype)[:, :, None, None]
        if self.use_noise and noise_mode != "none":
            noise = self.noise_const if noise_mode == "const" else torch.randn_like(x[:, :1])
            x = x + (noise * self.noise_strength).to(x.dtype)
        return activate(x, self.bias, self.act, self.clamp, scale)

    @property
    def blur_padding(self) -> list[int]:
        """The padding for the filter after the transposed convolution, to double the size."""
        kernel = self.weight.shape[-1]
        return filter_padding(self.resample_filter, 2 - kernel, 1 - kernel)

    def _convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        if not self.up:
            return functional.conv2d(x, weight, padding=weight.shape[-1] // 2)
        x = functional.conv_transpose2d(x, weight.transpose(0, 1), stride=2)
        return upfirdn2d(x, self.resample_filter, padding=self.blur_padding, gain=4)


class ToImage(nn.Module):
    """A 1×1 styled convolution without demodulation or noise."""

    def __init__(self, spec: GeneratorSpec, resolution: int) -> None:
        super().__init__()
        inputs = spec.width(resolution)
        self.clamp = spec.clamp(f"synthesis.b{resolution}.torgb")
        self.affine = Dense(spec.w_dim, inputs, bias=1)
        self.weight = normal_parameter(spec.img_channels, inputs, 1, 1)
        self.bias = nn.Parameter(torch.zeros(spec.img_channels))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        styles = self.affine(w) / math.sqrt(x.shape[1])
        # With so few outputs it is cheaper to style the weights, [N, out, in], than x.
        weights = self.weight.flatten(1) * styles[:, None]
        pixels = x.permute(0, 2, 3, 1).flatten(1, 2)  # keeps x and its gradient channels-last
        image = (pixels @ weights.transpose(1, 2).to(x.dtype)).transpose(1, 2)
        image = image.reshape(*weights.shape[:2], *x.shape[2:])
        return bias_act(image, self.bias, clamp=self.clamp)


class SynthesisBlock(nn.Module):
    """All layers of one resolution."""

    resample_filter: Tensor

    def __init__(self, spec: GeneratorSpec, resolution: int) -> None:
        super().__init__()
        self.is_first = resolution == 4
        self.is_residual = spec.architecture == "resnet" and not self.is_first
        self.has_torgb = spec.architecture == "skip" or resolution == spec.img_resolution
        self.register_buffer("resample_filter", low_pass(spec.resample_filter))
        if self.is_first:
            self.const = normal_parameter(spec.width(4), 4, 4)
        else:
            self.conv0 = StyledConv(spec, resolution, up=True)
        self.conv1 = StyledConv(spec, resolution, up=False)
        if self.has_torgb:
            self.torgb = ToImage(spec, resolution)
        if self.is_residual:
            widths = spec.width(resolution // 2), spec.width(resolution)
            self.skip = Conv(*widths, 1, taps=spec.resample_filter, bias=False, up=True)

    def forward(
        self, x: Tensor | None, image: Tensor | None, ws: Tensor, noise_mode: str
    ) -> tuple[Tensor, Tensor | None]:
        """Run the block. `ws` ends with the styles of conv0 (if there is one), conv1 and torgb."""
        if self.is_first:
            y = self.const.expand(len(ws), -1, -1, -1).contiguous(memory_format=torch.channels_last)
        else:
            y = self.conv0(x, ws[:, -3], noise_mode)
        if self.is_residual:
            half = math.sqrt(0.5)
            y = self.conv1(y, ws[:, -2], noise_mode, half) + self.skip(x, half)
        else:
            y = self.conv1(y, ws[:, -2], noise_mode)
        if self.has_torgb:
            drawn = self.torgb(y, ws[:, -1])
            drawn = drawn.to(ws.dtype) if y.dtype == torch.float16 else drawn
            image = drawn if image is None else upsample(image, self.resample_filter) + drawn
        return y, image


class ReferenceSynthesis(nn.Module):
    """The blocks of the synthesis network, and the layer-by-layer pass through them."""

    def __init__(self, spec: GeneratorSpec) -> None:
        super().__init__()
        self.w_dim, self.num_ws = spec.w_dim, 2 * len(spec.resolutions)
        self.spec = spec
        for resolution in spec.resolutions:
            self.add_module(f"b{resolution}", SynthesisBlock(spec, resolution))

    @property
    def blocks(self) -> list[SynthesisBlock]:
        return [block for block in self.children() if isinstance(block, SynthesisBlock)]

    def plain(self, ws: Tensor, noise_mode: str = "const", force_fp32: bool = False) -> Tensor:
        """Run the reference path, layer by layer, with all gradients."""
        use_half = allows_half(ws) and not force_fp32
        x: Any = None
        image: Any = None
        for level, block in enumerate(self.blocks):
            x = x.half() if use_half and self.spec.is_half(4 << level) else x
            x, image = block(x, image, ws[:, : 2 * level + 2], noise_mode)
        result: Tensor = image.contiguous()
        return result
