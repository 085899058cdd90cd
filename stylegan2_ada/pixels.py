"""Convert the generator's output to 8-bit pixels."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def to_pixels(images: Tensor) -> NDArray[np.uint8]:
    """Convert N×C×H×W in −1 to 1 to N×H×W×C bytes, quantised as NVIDIA's tools do."""
    levels = (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
