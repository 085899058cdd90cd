"""Atomic writes, and tensor files with versioned metadata."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylegan2_ada.errors import CheckpointError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
_METADATA_KEY = "stylegan2_ada"


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """After a crash `path` holds the old content or the new, never a part.

    Without `durable` that holds for a killed process but not for a power cut, which is
    enough for files that can be rebuilt.
    """
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` unless there is an error."""
    partial = partial_of(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_of(path: Path) -> Path:
    """Where this process writes `path`, until it is whole."""
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


def sweep_partials(*folders: Path) -> None:
    """Remove what writers left there when they were killed."""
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


def is_safetensors(start: bytes) -> bool:
    return start[4:9] == b"\0\0\0\0{"  # the header's length as 8 bytes, then its JSON


def write_tensors(path: Path, kind: str, tensors: Mapping[str, "Tensor"], **facts: Any) -> None:
    from safetensors.torch import save

    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, **facts}, sort_keys=True)
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, save(plain, {_METADATA_KEY: header}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Return the tensors and the facts that `write_tensors` stored."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="pt") as file:
            facts = _facts(path, kind, file.metadata() or {})
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, facts
    except SafetensorError as error:
        raise CheckpointError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error


def _facts(path: Path, kind: str, metadata: Mapping[str, str]) -> dict[str, Any]:
    try:
        facts = dict(json.loads(metadata[_METADATA_KEY]))
        found, version = facts["kind"], int(facts["version"])
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise CheckpointError(
            f"{path} holds some other model's weights, not a {kind}. "
            "Use a file that `gen-testing train` wrote."
        ) from error
    if version > FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has format version {str(version)[:20]}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade gen-testing."
        )
    if found != kind:
        raise CheckpointError(
            f"{path} is a {str(found)[:40]}, not a {kind}. Training writes the two side by side; "
            "check the file name."
        )
    return facts
