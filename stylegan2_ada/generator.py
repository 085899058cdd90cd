"""The generator: a mapping network from (z, class) to w, and a synthesis network from w."""

from typing import Any

import torch
from torch import Tensor, nn

from stylegan2_ada.fast_path import FastPath
from stylegan2_ada.layers import LatentMapping
from stylegan2_ada.spec import GeneratorSpec
from stylegan2_ada.synthesis import ReferenceSynthesis

_NOISE_MODES = ("random", "const", "none")


class Mapping(LatentMapping):
    w_avg: Tensor

    def __init__(self, spec: GeneratorSpec, num_ws: int) -> None:
        super().__init__(spec, spec.z_dim, spec.w_dim)
        self.num_ws = num_ws
        self.register_buffer("w_avg", torch.zeros(spec.w_dim))

    def forward(
        self,
        z: Tensor,
        c: Tensor | None,
        truncation_psi: float = 1,
        truncation_cutoff: int | None = None,
    ) -> Tensor:
        """Return ws, [N, num_ws, w_dim], with w_avg + ψ(w − w_avg) below the cutoff."""
        ws = self.latent(z, c)[:, None].repeat(1, self.num_ws, 1)
        if truncation_psi == 1:
            return ws
        cutoff = self.num_ws if truncation_cutoff is None else truncation_cutoff
        return torch.cat([self.w_avg.lerp(ws[:, :cutoff], truncation_psi), ws[:, cutoff:]], dim=1)


class Synthesis(ReferenceSynthesis):
    """The synthesis network. In inference mode it takes a faster path if there is one."""

    def __init__(self, spec: GeneratorSpec) -> None:
        super().__init__(spec)
        self._fast_path = FastPath()

    def forward(self, ws: Tensor, noise_mode: str = "random", force_fp32: bool = False) -> Tensor:
        """Map [N, num_ws, w_dim] to images, [N, C, H, W], nominally −1 to 1 and not clipped.

        On a GPU the top `num_fp16_res` resolutions take float16, unless `force_fp32` is set.
        """
        if ws.shape[1:] != (self.num_ws, self.w_dim):
            raise ValueError(
                f"ws must have shape [N, {self.num_ws}, {self.w_dim}]; got {list(ws.shape)}"
            )
        if noise_mode not in _NOISE_MODES:
            raise ValueError(f"noise_mode must be one of {_NOISE_MODES}; got {noise_mode!r}")
        ws = ws.to(next(self.parameters()).dtype)
        is_inferring = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
        if is_inferring and not self.training:
            found = self._fast_path(self, ws, noise_mode)
            if found is not None:
                return found
        return self.plain(ws, noise_mode, force_fp32)


class Generator(nn.Module):
    """A StyleGAN2 generator, called as NVIDIA's is.

    Args:
        z_dim: Length of the latent z.
        c_dim: Number of classes, or 0 for an unconditional generator.
        w_dim: Length of a style vector.
        img_resolution: Height and width, a power of two.
        img_channels: 1 for grey, 3 for RGB.
        **options: `channel_base` (32768), `channel_max` (512), `mapping_layers` (8),
            `architecture` ("skip", "orig" or "resnet"), `resample_filter` ((1, 3, 3, 1)),
            `conv_clamp` (None) and `num_fp16_res` (0).

    Example:
        >>> G = stylegan2_ada.Generator(8, 2, 8, 16, 3, channel_max=8)
        >>> G(torch.randn(2, 8), torch.eye(2)).shape
        torch.Size([2, 3, 16, 16])
    """

    def __init__(
        self,
        z_dim: int,
        c_dim: int,
        w_dim: int,
        img_resolution: int,
        img_channels: int,
        **options: Any,
    ) -> None:
        super().__init__()
        self._spec = GeneratorSpec(
            z_dim=z_dim,
            c_dim=c_dim,
            w_dim=w_dim,
            img_resolution=img_resolution,
            img_channels=img_channels,
            **options,
        )
        self.z_dim, self.c_dim, self.w_dim = z_dim, c_dim, w_dim
        self.img_resolution, self.img_channels = img_resolution, img_channels
        self.synthesis = Synthesis(self._spec)
        self.num_ws = self.synthesis.num_ws
        self.mapping = Mapping(self._spec, self.num_ws)

    def forward(
        self,
        z: Tensor,
        c: Tensor | None,
        truncation_psi: float = 1,
        truncation_cutoff: int | None = None,
        noise_mode: str = "random",
        force_fp32: bool = False,
    ) -> Tensor:
        ws = self.mapping(z, c, truncation_psi, truncation_cutoff)
        image: Tensor = self.synthesis(ws, noise_mode, force_fp32)
        return image
