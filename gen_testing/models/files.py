"""Where a model's file is, and its hash."""

import hashlib
from pathlib import Path

from gen_testing.paths import PathLike, as_path

BUNDLED = "bundled:"
_WEIGHTS = Path(__file__).parent / "weights"


def anchored(name: PathLike, folder: Path = Path()) -> str:
    """A name that means the same file from any working directory."""
    if isinstance(name, str) and name.startswith(BUNDLED):
        return name
    return str((folder / as_path(name)).absolute())


def locate(name: str) -> Path:
    return _WEIGHTS / name.removeprefix(BUNDLED) if name.startswith(BUNDLED) else Path(name)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
