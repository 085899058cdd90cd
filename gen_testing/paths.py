"""Paths as users write them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def as_path(name: PathLike) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises for an overlong name)
