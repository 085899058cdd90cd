"""Synthesis in PyTorch with its constants folded once, and activations updated in place.

This is the fallback where the fused kernels are unavailable. It has gradients only for ws.
`synthesis.py` defines the result; this is the same arithmetic in fewer passes and calls.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops import upfirdn2d
from stylegan2_ada.layers import Dense, upsample
from stylegan2_ada.spec import GeneratorSpec
from stylegan2_ada.synthesis import ReferenceSynthesis, StyledConv, ToImage


def can_fold(spec: GeneratorSpec) -> bool:
    return spec.architecture != "resnet" and spec.activation == "lrelu" and spec.use_noise


class FoldedSynthesis:
    """Computes `synthesis(ws, noise_mode="const")`, valid until the weights change."""

    def __init__(self, synthesis: ReferenceSynthesis) -> None:
        first = synthesis.blocks[0]
        self._const = first.const.permute(1, 2, 0)[None]
        self._blocks = [
            (
                [_Conv(conv) for conv in ([] if block.is_first else [block.conv0]) + [block.conv1]],
                _ToImage(block.torgb) if block.has_torgb else None,
                block.resample_filter,
            )
            for block in synthesis.blocks
        ]

    def __call__(self, ws: Tensor) -> Tensor:
        x = self._const.repeat(len(ws), 1, 1, 1)  # N×H×W×C throughout
        image = ws.new_empty(0)
        index = 0
        for convs, to_image, f in self._blocks:
            for conv in convs:
                x = conv(x, ws[:, index])
                index += 1
            if to_image:
                drawn = to_image(x, ws[:, index])
                image = upsample(image, f).add_(drawn) if image.ndim == 4 else drawn
        return image.contiguous()


def fold_affine(dense: Dense, gain: float = 1) -> tuple[Tensor, Tensor]:
    gain *= dense.rate
    return dense.weight * (gain / math.sqrt(dense.weight.shape[1])), dense.bias * gain


def _repeat_along_row(values: Tensor, width: int) -> Tensor:
    """Repeat [N, C] to [N, 1, W·C], since broadcasting over few channels is not vectorised."""
    return values[:, None].expand(-1, width, -1).reshape(len(values), 1, -1)


class _Conv:
    def __init__(self, layer: StyledConv) -> None:
        self._layer = layer
        self._affine = fold_affine(layer.affine)
        weight = layer.weight.transpose(0, 1) if layer.up else layer.weight
        self._weight = weight.contiguous(memory_format=torch.channels_last)
        # lrelu(√2·v) = √2·lrelu(v), so the activation's gain moves into these three.
        self._energy = layer.weight.square().sum(dim=(2, 3)).T / 2
        self._epsilon = layer.weight.new_tensor(1e-8 / 2)
        noise = layer.noise_const * layer.noise_strength
        self._offset = ((noise[:, :, None] + layer.bias) * math.sqrt(2)).flatten(1)

    def __call__(self, x: Tensor, w: Tensor) -> Tensor:
        """Apply the layer. This overwrites x, unless gradients are required."""
        layer, styles = self._layer, functional.linear(w, *self._affine)
        rows, in_place = x.flatten(2), not w.requires_grad
        rows = torch.mul(
            rows, _repeat_along_row(styles, x.shape[2]), out=rows if in_place else None
        )
        x = rows.view(x.shape).permute(0, 3, 1, 2)
        if layer.up:
            x = functional.conv_transpose2d(x, self._weight, stride=2)
            x = upfirdn2d(x, layer.resample_filter, padding=layer.blur_padding, gain=4)
        else:
            x = functional.conv2d(x, self._weight, padding=self._weight.shape[-1] // 2)
        x = x.permute(0, 2, 3, 1).contiguous()

        demodulation = torch.addmm(self._epsilon, styles.square(), self._energy).rsqrt()
        rows = x.flatten(2)
        scales = _repeat_along_row(demodulation, x.shape[2])
        rows = torch.addcmul(self._offset, rows, scales, out=rows if in_place else None)
        rows = functional.leaky_relu_(rows, 0.2)
        if layer.clamp is not None:
            rows = torch.clamp(rows, -layer.clamp, layer.clamp, out=rows if in_place else None)
        return rows.view(x.shape)


class _ToImage:
    def __init__(self, layer: ToImage) -> None:
        self._layer, self._weight = layer, layer.weight.flatten(1)
        self._affine = fold_affine(layer.affine, 1 / math.sqrt(self._weight.shape[1]))

    def __call__(self, x: Tensor, w: Tensor) -> Tensor:
        """Convert N×H×W×C activations to an N×channels×H×W image."""
        weights = self._weight * functional.linear(w, *self._affine)[:, None]
        image = torch.baddbmm(self._layer.bias[:, None], weights, x.flatten(1, 2).mT)
        if (clamp := self._layer.clamp) is not None:
            image.clamp_(-clamp, clamp)
        return torch.unflatten(image, 2, x.shape[1:3])
