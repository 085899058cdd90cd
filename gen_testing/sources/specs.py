"""Parse a generator's name without loading the model."""

from pathlib import Path

from gen_testing.classifiers.specs import has_hub_prefix, resolve_classifier_spec
from gen_testing.utils.model_files import is_local, locate
from gen_testing.utils.paths import PathLike, is_folder
from gen_testing.utils.user_code import HUB, resolve_spec

PIPELINE_INDEX = "model_index.json"


def resolve_generator_spec(name: PathLike, folder: Path = Path()) -> str:
    """Return a name that means the same generator from any working directory."""
    if isinstance(name, str) and has_hub_prefix(name):
        return resolve_classifier_spec(name, folder, PIPELINE_INDEX)
    return resolve_spec(name, folder)


def is_pipeline_spec(spec: str | None) -> bool:
    """Whether it names a `diffusers` pipeline: one on Hugging Face, or a folder."""
    if spec is None or not is_local(spec):
        return False
    return spec.startswith(HUB) or is_folder(locate(spec))


def without_revision(spec: str) -> str:
    return spec.partition("@")[0] if spec.startswith(HUB) else spec
