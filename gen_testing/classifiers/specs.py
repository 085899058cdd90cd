"""Parse classifier specs (files, hub names, Python objects) without loading the model."""

import re
import zipfile
from pathlib import Path

from gen_testing.utils.model_files import BUNDLED, is_local, locate, make_absolute
from gen_testing.utils.paths import PathLike, as_path, is_file
from gen_testing.utils.user_code import HUB, TIMM, resolve_spec, split_python_spec

_HUB_PREFIX = re.compile(r"(hf|hf[-_]hub|huggingface):|https://huggingface\.co/", re.IGNORECASE)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_FILE_ENDINGS = (".onnx", ".pt", ".pt2", ".pth", ".ts", ".h5", ".keras", ".safetensors", ".py")


def has_hub_prefix(name: str) -> bool:
    return bool(_HUB_PREFIX.match(name))


def resolve_classifier_spec(
    name: PathLike, folder: Path = Path(), mark: str = "config.json"
) -> str:
    """Return a name that means the same model from any working directory.

    `mark` is the file by which a model's folder is recognised.
    """
    path = folder / as_path(name)
    if not isinstance(name, str) or name.startswith(BUNDLED) or is_file(path):
        return make_absolute(name, folder)
    if name.lower().startswith(TIMM):
        rest = name[len(TIMM) :]
        is_folder = "/" in rest and _names_folder(rest, folder, mark)
        return make_absolute(rest, folder) if is_folder else TIMM + rest
    if (prefix := _HUB_PREFIX.match(name)) and "/resolve/" not in name:
        rest = name[prefix.end() :]
        if not prefix[0].endswith("/") and _names_folder(rest, folder, mark):
            return make_absolute(rest, folder)
        return HUB + rest.rstrip("/").replace("/tree/", "@", 1)
    if split_python_spec(name):
        return resolve_spec(name, folder)
    is_repository = _REPOSITORY.fullmatch(name) and not name.lower().endswith(_FILE_ENDINGS)
    return HUB + name if is_repository and not path.parent.exists() else make_absolute(name, folder)


def _names_folder(name: str, folder: Path, mark: str) -> bool:
    """Return whether what follows a hub's prefix is a path, and not a name on the hub."""
    if name.startswith((".", "~")) or Path(name).is_absolute():
        return True
    return bool(name) and is_file(folder / name / mark)


def short_name(spec: str) -> str:
    return Path(spec).name if Path(spec).is_absolute() else spec


def is_file_spec(spec: str) -> bool:
    is_named = spec.startswith((TIMM, HUB)) or split_python_spec(spec)
    return not is_named and not is_file(Path(spec, "config.json"))


def archive_kind(path: Path) -> str | None:
    """Return which zip-based model format the file has, or None."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (OSError, ValueError, zipfile.BadZipFile):
        return None
    marks = {
        "archive_format": "export",
        "serialized_exported_program.json": "export",
        "constants.pkl": "torchscript",
        "data.pkl": "pickle",
        "model.weights.h5": "keras",
    }
    return next((kind for mark, kind in marks.items() if mark in names), None)


def runs_code(spec: str) -> bool:
    """Return whether loading the model may run code, in which case only the user may name it."""
    if split_python_spec(spec) or not is_local(spec):  # a download may turn out to be anything
        return True
    return archive_kind(locate(spec)) in ("export", "torchscript")
