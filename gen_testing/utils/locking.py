"""Lock a folder against a second writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gen_testing.errors import InputError, writing_to

LOCK_FILE = ".lock"


@contextmanager
def lock_folder(folder: Path, command: str) -> Iterator[None]:
    """Create `folder` and hold its lock. The system frees the lock if the process is killed."""
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another `{command}` is writing to {folder}. Wait for it, or name another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()
