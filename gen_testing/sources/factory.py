"""Load a generator as an image source."""

from pathlib import Path

import torch

from gen_testing.errors import InputError
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.custom import CustomSource
from gen_testing.sources.specs import is_pipeline_spec
from gen_testing.sources.stylegan import StyleGanSource, read_generator
from gen_testing.utils.model_files import locate
from gen_testing.utils.paths import is_file
from gen_testing.utils.user_code import UserObjects, name_in_spec
from stylegan2_ada.generator import Generator


def load_source(
    source: str | Generator, device: torch.device, objects: UserObjects | None = None
) -> LoadedSource:
    """Build a source from a checkpoint's name, a Python spec or a network."""
    objects = objects or UserObjects()
    if isinstance(source, Generator):
        return StyleGanSource(source, device)
    if is_pipeline_spec(source):
        raise InputError(
            f"{source} names a diffusion pipeline, but a class-conditional generator is needed "
            "here. Name its file with --generator or, to start a new run, use another --out."
        )
    if not name_in_spec(source):
        file = locate(source)
        if not file.suffix and not is_file(file):
            raise InputError(
                f"{file} does not exist. Name a checkpoint's file, a diffusion pipeline's folder, "
                "or one on Hugging Face as hf:OWNER/NAME."
            )
        return StyleGanSource(read_generator(file), device, file)
    loaded = objects.load(source, "image source")
    if isinstance(loaded, Generator):
        return StyleGanSource(loaded, device)
    return CustomSource(loaded, Path(source).name)
