"""Validate and inspect paths that users give."""

import os
import tempfile
from pathlib import Path

from gen_testing.errors import InputError, writing_to

PathLike = str | os.PathLike[str]


def as_path(name: PathLike) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"A path is needed here, not a value of type {type(name).__name__}.")
    if name == "":
        raise InputError("A path is empty. Is a shell variable not set?")
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises for an overlong name)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (as above)


def prepare_file(path: Path) -> None:
    """Create the file's folder and try writing there, before the work that would fill it."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
