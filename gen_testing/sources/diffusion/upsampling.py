"""Compute a U-Net's upsampling layers with 4 multiplications a weight where they would take 9."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class FoldedUpsample(nn.Module):
    """Doubling each pixel and a 3×3 convolution, as one transposed 4×4 convolution."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        padded = functional.pad(convolution.weight, (1, 1, 1, 1))
        sums = functional.avg_pool2d(padded, 2, stride=1, divisor_override=1)
        self.weight = nn.Parameter(sums.flip(2, 3).transpose(0, 1).contiguous())
        self.bias = convolution.bias

    def forward(self, images: Tensor, output_size: None = None) -> Tensor:
        return functional.conv_transpose2d(images, self.weight, self.bias, stride=2, padding=1)


@torch.no_grad()
def fold_upsampling(unet: nn.Module) -> None:
    """Replace the plain upsampling layers of a `UNet2DModel`, in place."""
    from diffusers.models.upsampling import Upsample2D

    for block in unet.get_submodule("up_blocks").children():
        layers = getattr(block, "upsamplers", None) or []
        for place, layer in enumerate(layers):
            if type(layer) is Upsample2D and layer.use_conv and layer.interpolate:
                layers[place] = FoldedUpsample(layer.conv)
