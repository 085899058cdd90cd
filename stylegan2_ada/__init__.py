"""StyleGAN2-ADA (Karras et al., arXiv 1912.04958 and 2006.06676) in plain PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stylegan2_ada.errors import CheckpointError

if TYPE_CHECKING:
    from stylegan2_ada.checkpoint import load_discriminator, load_generator, save_generator
    from stylegan2_ada.discriminator import Discriminator
    from stylegan2_ada.generator import Generator

__all__ = [
    "CheckpointError",
    "Discriminator",
    "Generator",
    "load_discriminator",
    "load_generator",
    "save_generator",
]

# Imported on first use, so that reading a recipe does not import torch.
_LAZY = {
    "Discriminator": "discriminator",
    "Generator": "generator",
    "load_discriminator": "checkpoint",
    "load_generator": "checkpoint",
    "save_generator": "checkpoint",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
