"""Write files so that a crash leaves the old content or the new, never a part."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Write `path` so that after a crash it holds the old content or the new, never a part.

    Without `durable` that holds for a killed process but not for a power cut, which is
    enough for files that can be rebuilt.
    """
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    partial = partial_path(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_path(path: Path) -> Path:
    """Return the temporary path that this process writes before renaming it to `path`."""
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


def remove_stale_partials(*folders: Path) -> None:
    """Remove the temporary files that killed processes left in these folders."""
    for path in (path for folder in folders for path in folder.glob(".*.partial")):
        match = re.search(r"\.([0-9]{1,9})\.partial$", path.name)
        if match and not _is_running(int(match[1])):
            with suppress(OSError):
                path.unlink()


def _is_running(process: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this would end it, and an open file stays anyway
            os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return os.name == "posix"
