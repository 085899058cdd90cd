"""DINOv2 (Oquab et al., arXiv 2304.07193), from the weights that Transformers loads.

Transformers' own model takes two seconds to import, and resamples its position embeddings on every
call. This one also keeps the tokens in float32 where the matrices are in bfloat16.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 14
_LAYERS = 12
_HEADS = 6
_EPSILON = 1e-6

Weights = Mapping[str, Tensor]


class Dinov2(nn.Module):
    """The small model. `dtype` is that of its matrix products."""

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        super().__init__()
        self.patches = _load_linear(weights, ["embeddings.patch_embeddings.projection"])
        self.class_token = nn.Parameter(weights["embeddings.cls_token"])
        self.positions = nn.Parameter(weights["embeddings.position_embeddings"])
        layers = (_Layer(weights, f"encoder.layer.{number}", dtype) for number in range(_LAYERS))
        self.layers = nn.Sequential(*layers)
        self.norm = _load_norm(weights, "layernorm")
        self.requires_grad_(False)
        self._resampled: dict[tuple[int, int], Tensor] = {}

    @property
    def device(self) -> torch.device:
        return self.positions.device

    def forward(self, images: Tensor) -> Tensor:
        """Return the class token and then those of the patches, for normalised N×3×H×W images."""
        count, channels, height, width = images.shape
        rows = height // PATCH
        columns = width // PATCH
        patches = images.reshape(count, channels, rows, PATCH, columns, PATCH)
        patches = patches.permute(0, 2, 4, 1, 3, 5).reshape(count, rows * columns, -1)
        tokens = torch.cat([self.class_token.expand(count, -1, -1), self.patches(patches)], dim=1)
        tokens = tokens + self._resample_positions(rows, columns).to(tokens.device)
        normalised: Tensor = self.norm(self.layers(tokens))
        return normalised

    def _resample_positions(self, rows: int, columns: int) -> Tensor:
        if (rows, columns) not in self._resampled:
            first, others = self.positions.cpu().tensor_split([1], dim=1)
            side = math.isqrt(others.shape[1])
            grid = others.unflatten(1, (side, side)).permute(0, 3, 1, 2)
            grid = functional.interpolate(grid, (rows, columns), mode="bicubic")
            self._resampled[rows, columns] = torch.cat([first, grid.flatten(2).mT], dim=1)
        return self._resampled[rows, columns]


class _Layer(nn.Module):
    def __init__(self, weights: Weights, name: str, dtype: torch.dtype) -> None:
        super().__init__()
        parts = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        self.norm1 = _load_norm(weights, f"{name}.norm1")
        self.qkv = _load_linear(weights, parts).to(dtype)
        self.output = _load_linear(weights, [f"{name}.attention.output.dense"]).to(dtype)
        self.scale1 = nn.Parameter(weights[f"{name}.layer_scale1.lambda1"])
        self.norm2 = _load_norm(weights, f"{name}.norm2")
        self.fc1 = _load_linear(weights, [f"{name}.mlp.fc1"]).to(dtype)
        self.fc2 = _load_linear(weights, [f"{name}.mlp.fc2"]).to(dtype)
        self.scale2 = nn.Parameter(weights[f"{name}.layer_scale2.lambda1"])

    def forward(self, tokens: Tensor) -> Tensor:
        dtype = self.qkv.weight.dtype
        qkv = self.qkv(self.norm1(tokens).to(dtype)).unflatten(2, (3, _HEADS, -1))
        attended = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        tokens = tokens.addcmul(self.scale1, self.output(attended.transpose(1, 2).flatten(2)))
        hidden = functional.gelu(self.fc1(self.norm2(tokens).to(dtype)))
        return tokens.addcmul(self.scale2, self.fc2(hidden))


def _load_linear(weights: Weights, names: list[str]) -> nn.Linear:
    """Return one layer whose outputs are those of all the named ones."""
    weight = torch.cat([weights[f"{name}.weight"].flatten(1) for name in names])
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.weight = nn.Parameter(weight)
    linear.bias = nn.Parameter(torch.cat([weights[f"{name}.bias"] for name in names]))
    return linear


def _load_norm(weights: Weights, name: str) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(weights[f"{name}.weight"]), _EPSILON)
    norm.load_state_dict({key: weights[f"{name}.{key}"] for key in ("weight", "bias")})
    return norm
