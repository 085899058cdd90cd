"""The paper's discriminator, and a compact one that trains quickly on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cuda_ops import bias_act
from stylegan2_ada.layers import (
    Conv,
    Dense,
    LatentMapping,
    allows_half,
    downsample,
    low_pass,
    normal_parameter,
)
from stylegan2_ada.spec import DiscriminatorSpec


def append_minibatch_deviation(x: Tensor, group: int | None, channels: int) -> Tensor:
    """Add channels that hold the mean standard deviation within groups of images.

    Image i shares a group with images i + N/group, i + 2N/group, ...
    """
    count, _, height, width = x.shape
    group = min(group or count, count)
    while count % group:
        group -= 1
    y = x.reshape(group, count // group, channels, -1)
    y = ((y - y.mean(dim=0)).square().mean(dim=0) + 1e-8).sqrt().mean(dim=2)  # [N/group, channels]
    return torch.cat([x, y.repeat(group, 1)[:, :, None, None].expand(-1, -1, height, width)], dim=1)


def append_class_deviation(x: Tensor, c: Tensor) -> Tensor:
    """Add a channel that holds the mean standard deviation among the batch's images of a class.

    Groups of mixed classes look varied even when every class has collapsed to one image.
    """
    peers = c @ c.T
    peers, y = peers / peers.sum(dim=1, keepdim=True), x.flatten(1)
    y = (peers @ (y - peers @ y).square() + 1e-8).sqrt().mean(dim=1)  # [N]
    return torch.cat([x, y.to(x.dtype)[:, None, None, None].expand_as(x[:, :1])], dim=1)


def project(features: Tensor, embedding: Tensor) -> Tensor:
    """Return the logit of a conditional discriminator: features · class embedding / √width."""
    return (features * embedding).sum(dim=1, keepdim=True) / math.sqrt(features.shape[1])


def _conv(spec: DiscriminatorSpec, name: str, *shape: int, down: bool = False) -> Conv:
    return Conv(
        *shape, taps=spec.resample_filter, act=spec.activation, clamp=spec.clamp(name), down=down
    )


class _Stage(nn.Module):
    """Reads the image: at the top resolution, or at every one under `skip`."""

    def __init__(self, spec: DiscriminatorSpec, resolution: int) -> None:
        super().__init__()
        self.has_fromrgb = spec.architecture == "skip" or resolution == spec.img_resolution
        if self.has_fromrgb:
            name = f"b{resolution}.fromrgb"
            self.fromrgb = _conv(spec, name, spec.img_channels, spec.width(resolution), 1)

    def read(self, x: Tensor | None, image: Tensor) -> Tensor:
        if x is not None and not self.has_fromrgb:
            return x
        y: Tensor = self.fromrgb(image)
        return y if x is None else x + y


class DiscriminatorBlock(_Stage):
    resample_filter: Tensor

    def __init__(self, spec: DiscriminatorSpec, resolution: int) -> None:
        super().__init__(spec, resolution)
        inputs, outputs = spec.width(resolution), spec.width(resolution // 2)
        self.architecture = spec.architecture
        self.register_buffer("resample_filter", low_pass(spec.resample_filter))
        self.conv0 = _conv(spec, f"b{resolution}.conv0", inputs, inputs, 3)
        self.conv1 = _conv(spec, f"b{resolution}.conv1", inputs, outputs, 3, down=True)
        if spec.architecture == "resnet":
            self.skip = Conv(inputs, outputs, 1, taps=spec.resample_filter, bias=False, down=True)

    def forward(self, x: Tensor | None, image: Tensor) -> tuple[Tensor, Tensor]:
        x = self.read(x, image)
        if self.architecture == "resnet":
            half = math.sqrt(0.5)
            return self.conv1(self.conv0(x), half) + self.skip(x, half), image
        if self.architecture == "skip":
            image = downsample(image, self.resample_filter)
        return self.conv1(self.conv0(x)), image


class DiscriminatorHead(_Stage):
    def __init__(self, spec: DiscriminatorSpec, outputs: int) -> None:
        super().__init__(spec, 4)
        width = spec.width(4)
        self.group, self.extra_channels = spec.mbstd_group, spec.mbstd_channels
        self.conv = _conv(spec, "b4.conv", width + spec.mbstd_channels, width, 3)
        self.fc = Dense(width * 16, width, spec.activation)
        self.out = Dense(width, outputs)

    def forward(self, x: Tensor | None, image: Tensor) -> Tensor:
        x = self.read(x, image)
        if self.extra_channels:
            x = append_minibatch_deviation(x, self.group, self.extra_channels)
        features: Tensor = self.out(self.fc(self.conv(x).flatten(1)))
        return features


class BaseDiscriminator(nn.Module):
    """A discriminator split into `features` and `logit`, so a class head can share features."""

    feature_width: int

    def features(self, image: Tensor, c: Tensor | None) -> Tensor:
        raise NotImplementedError

    def logit(self, features: Tensor, c: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, image: Tensor, c: Tensor | None) -> Tensor:
        return self.logit(self.features(image, c), c)


class Discriminator(BaseDiscriminator):
    """A StyleGAN2 discriminator: `D(image, c)` gives one logit per image, [N, 1].

    Args:
        c_dim: Number of classes, or 0 for an unconditional discriminator.
        img_resolution: Height and width, a power of two.
        img_channels: 1 for grey, 3 for RGB.
        **options: As for `Generator`. The default architecture is "resnet".

    Example:
        >>> D = stylegan2_ada.Discriminator(2, 16, 3, channel_max=8)
        >>> D(torch.zeros(2, 3, 16, 16), torch.eye(2)).shape
        torch.Size([2, 1])
    """

    def __init__(self, c_dim: int, img_resolution: int, img_channels: int, **options: Any) -> None:
        super().__init__()
        self._spec = spec = DiscriminatorSpec(
            c_dim=c_dim, img_resolution=img_resolution, img_channels=img_channels, **options
        )
        self.c_dim, self.img_resolution, self.img_channels = c_dim, img_resolution, img_channels
        for resolution in spec.resolutions[:0:-1]:
            self.add_module(f"b{resolution}", DiscriminatorBlock(spec, resolution))
        self.feature_width = (spec.projection_width or spec.width(4)) if c_dim else 1
        self.b4 = DiscriminatorHead(spec, self.feature_width)
        if c_dim:
            self.mapping = LatentMapping(spec, z_dim=0, outputs=self.feature_width)

    def features(self, image: Tensor, c: Tensor | None) -> Tensor:
        image = image.contiguous(memory_format=torch.channels_last)
        x, full, use_half = None, image.dtype, self._spec.num_fp16_res and allows_half(image)
        for resolution in self._spec.resolutions[::-1]:
            if use_half:
                dtype = torch.float16 if self._spec.is_half(resolution) else full
                x, image = None if x is None else x.to(dtype), image.to(dtype)
            if resolution > 4:
                x, image = self.get_submodule(f"b{resolution}")(x, image)
        features: Tensor = self.b4(x, image)
        return features

    def logit(self, features: Tensor, c: Tensor | None) -> Tensor:
        return project(features, self.mapping.latent(None, c)) if self.c_dim else features


class _PlainConv(nn.Module):
    """3×3, or 4×4 with stride 2 and no low-pass filter."""

    def __init__(self, inputs: int, outputs: int, *, down: bool) -> None:
        super().__init__()
        self.stride = 2 if down else 1
        self.weight = normal_parameter(outputs, inputs, 2 + self.stride, 2 + self.stride)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight / math.sqrt(self.weight[0].numel())
        weight = weight.to(memory_format=torch.channels_last)  # decides the output's layout
        return bias_act(functional.conv2d(x, weight, self.bias, self.stride, 1), act="lrelu")


class CompactDiscriminator(BaseDiscriminator):
    """Strided convolutions down to 4×4, doubling the width each time, and class projection.

    It does no work at the full resolution, where the paper's spends most of its time.
    """

    def __init__(
        self, c_dim: int, img_resolution: int, img_channels: int, width: int, by_class: bool
    ) -> None:
        """Build the layers. With `by_class`, the minibatch deviation is taken within classes."""
        super().__init__()
        self.by_class = by_class
        layers, inputs, resolution = [], img_channels, img_resolution
        while resolution > 4:
            resolution //= 2
            outputs = max(width * 4 // resolution, width // 8, 1)
            layers.append(_PlainConv(inputs, outputs, down=True))
            if resolution == 8:
                layers.append(_PlainConv(outputs, outputs, down=False))
            inputs = outputs
        self.feature_width = features = width * 4 // 3
        self.body = nn.Sequential(*layers)
        self.conv = _PlainConv(inputs + 1, width, down=False)
        self.fc = Dense(width * 16, features, "lrelu")
        self.out = Dense(features, 1)
        self.embedding = normal_parameter(c_dim, features)

    def features(self, image: Tensor, c: Tensor | None) -> Tensor:
        x = self.body(image)
        if self.by_class and c is not None:
            x = append_class_deviation(x, c)
        else:
            x = append_minibatch_deviation(x, group=4, channels=1)
        features: Tensor = self.fc(self.conv(x).flatten(1))
        return features

    def logit(self, features: Tensor, c: Tensor | None) -> Tensor:
        logit: Tensor = self.out(features)
        return logit if c is None else logit + project(features, c @ self.embedding)
