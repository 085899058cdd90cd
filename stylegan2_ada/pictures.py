"""From the generator's output to 8-bit pixels and sample grids."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from stylegan2_ada.generator import Generator

_GRID_ROWS, _GRID_COLUMNS = 32, 24


def to_pixels(images: Tensor) -> NDArray[np.uint8]:
    """N×C×H×W in −1 to 1 -> N×H×W×C, quantised as NVIDIA's tools do."""
    levels = (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()


@torch.inference_mode()
def sample_grid(generator: Generator) -> Image.Image:
    """One row per class and one column per seed, the same seeds every time."""
    device = generator.mapping.w_avg.device
    draws = [np.random.RandomState(seed).randn(generator.z_dim) for seed in range(_GRID_COLUMNS)]
    z = torch.from_numpy(np.stack(draws)).float().to(device)
    rows = []
    for label in range(min(generator.c_dim, _GRID_ROWS)):
        c = functional.one_hot(torch.full((len(z),), label, device=device), generator.c_dim)
        rows.append(np.hstack(list(to_pixels(generator(z, c, noise_mode="const")))))
    grid = np.vstack(rows)
    return Image.fromarray(grid[..., 0] if grid.shape[-1] == 1 else grid)
