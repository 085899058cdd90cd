"""Read and write safetensors files with versioned metadata."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylegan2_ada.atomic import write_atomically
from stylegan2_ada.errors import CheckpointError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
_METADATA_KEY = "stylegan2_ada"


def is_safetensors(start: bytes) -> bool:
    return start[4:9] == b"\0\0\0\0{"  # the header's length as 8 bytes, then its JSON


def write_tensors(path: Path, kind: str, tensors: Mapping[str, "Tensor"], **metadata: Any) -> None:
    from safetensors.torch import save

    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, **metadata}, sort_keys=True)
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, save(plain, {_METADATA_KEY: header}))


def read_tensors(path: Path, *kinds: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Return the tensors and the metadata that `write_tensors` stored as one of the kinds."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="pt") as file:
            metadata = _read_metadata(path, kinds, file.metadata() or {})
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, metadata
    except SafetensorError as error:
        raise CheckpointError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error


def _read_metadata(path: Path, kinds: Sequence[str], metadata: Mapping[str, str]) -> dict[str, Any]:
    kind = kinds[0]
    try:
        metadata = dict(json.loads(metadata[_METADATA_KEY]))
        found, version = metadata["kind"], int(metadata["version"])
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
    if found not in kinds:
        raise CheckpointError(
            f"{path} is a {str(found)[:40]}, not a {kind}. Training writes the two side by side; "
            "check the file name."
        )
    return metadata
