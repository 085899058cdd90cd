"""The one place where image sources are built."""

from collections.abc import Sequence
from pathlib import Path

import torch

from gen_testing.sources.base import LoadedSource
from gen_testing.sources.custom import CustomSource
from gen_testing.sources.photos import PhotoSetup, PhotoSource
from gen_testing.sources.stylegan import StyleGanSource, read_generator
from gen_testing.utils.model_files import locate
from gen_testing.utils.user_code import UserObjects, name_in_spec
from stylegan2_ada.generator import Generator


def load_source(
    source: str | Generator | PhotoSetup,
    device: torch.device,
    objects: UserObjects | None = None,
    class_names: Sequence[str] = (),
    conditions: Sequence[str] = (),
) -> LoadedSource:
    """Build a source from a checkpoint's name, a Python spec, a network, or a scan's setup.

    `class_names` and `conditions` are for a scan.
    """
    objects = objects or UserObjects()
    if isinstance(source, PhotoSetup):
        return PhotoSource(source, class_names, conditions, objects, device)
    if isinstance(source, Generator):
        return StyleGanSource(source, device)
    if not name_in_spec(source):
        file = locate(source)
        return StyleGanSource(read_generator(file), device, file)
    found = objects.load(source, "image source")
    if isinstance(found, Generator):
        return StyleGanSource(found, device)
    return CustomSource(found, Path(source).name)
