"""Keep features on disk, so that the next scan of the same photos need not compute them."""

import io
import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gen_testing.utils.cache import cache_folder
from stylegan2_ada.atomic import write_atomically

MAX_FILES = 50_000  # of about 4 KB each
_WRITES_A_PRUNING = 2000
_writes = itertools.count()


def read_or_compute(
    model: str, width: int, keys: Sequence[str], compute: Callable[[list[int]], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """Return the unit vector under each key. `compute` gets the rows that the cache lacks.

    `model` must name all that the features depend on, besides what a key hashes.
    """
    folder = cache_folder() / "features" / model
    files = [folder / f"{key}.npy" for key in keys]
    cached = {file: _read(file, width) for file in files}
    known = {file: features for file, features in cached.items() if features is not None}
    missing = {file: row for row, file in enumerate(files) if file not in known}
    if missing:
        for file, features in zip(missing, compute(list(missing.values())), strict=True):
            known[file] = features
            _write(file, features)
    return np.stack([known[file] for file in files])


def prune() -> None:
    """Delete the features that were used longest ago, until `MAX_FILES` are left."""
    with suppress(OSError):  # another process may be pruning too
        files = list((cache_folder() / "features").glob("*/*.npy"))
        if len(files) > MAX_FILES:
            files.sort(key=lambda file: file.stat().st_mtime)
            for file in files[:-MAX_FILES]:
                file.unlink(missing_ok=True)


def _read(file: Path, width: int) -> NDArray[np.float32] | None:
    with suppress(OSError, ValueError, EOFError):
        features: NDArray[np.float32] = np.load(file)
        if features.shape == (width,) and abs(np.linalg.norm(features) - 1) < 1e-3:
            with suppress(OSError):  # the cache may be read-only
                os.utime(file)
            return features
    return None


def _write(file: Path, features: NDArray[np.float32]) -> None:
    if next(_writes) % _WRITES_A_PRUNING == 0:
        prune()
    content = io.BytesIO()
    np.save(content, features)
    with suppress(OSError):  # a cache that cannot be written only costs time
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.getvalue(), durable=False)
