"""Read state dicts as training scripts save them, without running code from the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gen_testing.classifiers.specs import archive_kind
from gen_testing.errors import InputError, one_line

PICKLES = (".pt", ".pth", ".ckpt", ".tar")
_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "net")
_MAX_NESTING = 8  # a dict can contain itself


class _Placeholder:
    """Replaces any other object in a checkpoint, such as arguments or NumPy scalars."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def is_state_dict(file: Path) -> bool:
    if file.suffix.lower() in PICKLES:
        return archive_kind(file) in ("pickle", None)
    return file.suffix.lower() == ".safetensors"


def read_state_dict(file: Path) -> dict[str, Any]:
    return read_wrapped_state_dict(file)[0]


def read_wrapped_state_dict(file: Path) -> tuple[dict[str, Any], list[str]]:
    """Return the tensors, and the keys of the dicts that they are nested in."""
    import torch
    from safetensors.torch import load_file
    from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

    from gen_testing.utils.legacy_torch import is_legacy_file, read_legacy_file

    try:
        if file.suffix.lower() == ".safetensors":
            found: Any = load_file(file)
        elif is_legacy_file(file):
            found = read_legacy_file(file)
        else:
            others = get_unsafe_globals_in_checkpoint(file) if archive_kind(file) else []
            with safe_globals([(_Placeholder, name) for name in others]):
                found = torch.load(file, "cpu", weights_only=True)
        if not isinstance(found, Mapping):
            raise ValueError("it holds no dict")
        wrappers: list[str] = []
        for _ in range(_MAX_NESTING):
            if key := next((k for k in _WRAPPER_KEYS if isinstance(found.get(k), Mapping)), None):
                found, wrappers = found[key], [*wrappers, key]
        return {str(k): v for k, v in found.items() if isinstance(v, torch.Tensor)}, wrappers
    except Exception as error:  # the loaders share no base class
        cause = one_line(ValueError(str(error).rpartition("WeightsUnpickler error:")[2]))[:150]
        raise InputError(
            f"{file} is damaged, or not a state dict that loads as data ({cause}). Save each "
            "checkpoint with torch.save(model.state_dict(), file)."
        ) from error
