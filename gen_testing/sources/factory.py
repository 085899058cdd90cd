"""The one place where image sources are built."""

from pathlib import Path

import torch

from gen_testing.sources.base import LoadedSource
from gen_testing.sources.custom import CustomSource
from gen_testing.sources.stylegan import StyleGanSource, read_generator
from gen_testing.utils.model_files import locate
from gen_testing.utils.user_code import UserObjects, name_in_spec
from stylegan2_ada.generator import Generator


def load_source(
    source: str | Generator, device: torch.device, objects: UserObjects | None = None
) -> LoadedSource:
    """Build the source that a network is, or that a checkpoint's name or a Python spec names."""
    if isinstance(source, Generator):
        return StyleGanSource(source, device)
    if not name_in_spec(source):
        file = locate(source)
        return StyleGanSource(read_generator(file), device, file)
    found = (objects or UserObjects()).load(source, "image source")
    if isinstance(found, Generator):
        return StyleGanSource(found, device)
    return CustomSource(found, Path(source).name)
