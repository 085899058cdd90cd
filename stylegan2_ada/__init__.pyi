from .checkpoint import load_discriminator, load_generator, save_generator
from .discriminator import Discriminator
from .errors import CheckpointError
from .generator import Generator

__all__ = [
    "CheckpointError",
    "Discriminator",
    "Generator",
    "load_discriminator",
    "load_generator",
    "save_generator",
]
