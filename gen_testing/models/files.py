"""Where a model's file is, and its hash."""

import hashlib
import os
from pathlib import Path

BUNDLED = "bundled:"
_WEIGHTS = Path(__file__).parent / "weights"


def anchored(name: str | os.PathLike[str], folder: Path = Path()) -> str:
    """A name that means the same file from any working directory."""
    name = os.fspath(name)
    if name.startswith(BUNDLED):
        return name
    return str((folder / os.path.expanduser(name)).absolute())  # noqa: PTH111 (never raises)


def locate(name: str) -> Path:
    return _WEIGHTS / name.removeprefix(BUNDLED) if name.startswith(BUNDLED) else Path(name)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
