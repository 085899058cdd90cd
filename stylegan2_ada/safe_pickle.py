"""Read NVIDIA's pickles as plain data.

Such a file carries the source of each layer, and NVIDIA's loader executes it. Here every
global that the file may name is replaced by a stand-in that only builds data; no module is
imported on the file's behalf, and any other global is refused.
"""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stylegan2_ada.bounded_unpickler import Budget, RefusedError, load_plain
from stylegan2_ada.errors import CheckpointError


@dataclass(slots=True)
class Layer:
    """The `__dict__` of a pickled module."""

    state: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        for group in ("_modules", "_parameters", "_buffers"):
            if name in self.state.get(group, ()):
                return self.state[group][name]
        return self.state[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


class _Dict(dict[Any, Any]):
    """Replaces EasyDict and OrderedDict. The pickle sets the items after construction."""

    def __init__(self) -> None:
        super().__init__()


class _Placeholder:
    """A NumPy dtype or array: keeps its arguments, does nothing."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments


def _layer(meta: dict[str, Any]) -> Layer:
    if not isinstance(meta["state"], dict):
        raise ValueError("a layer has no state")
    return Layer(meta["state"])


def _scalar(dtype: _Placeholder, content: bytes) -> object:
    code = dtype.arguments[0]
    if isinstance(code, str) and re.fullmatch(r"[biuf][1248]", code):
        return np.frombuffer(content, dtype=f"<{code}").item()
    return None


def _tensor(storage: Tensor, offset: int, size: Any, stride: Any, *_: object) -> Tensor:
    if len(size) > 8:
        raise ValueError("a tensor has too many dimensions")
    view = Tensor.as_strided(storage, size, stride, offset)
    if view.numel() > storage.numel():
        raise ValueError("a tensor is larger than its data")
    return view


def _parameter(tensor: Tensor, *_: object) -> Tensor:
    return tensor


_REPLACEMENTS: dict[str, Any] = {
    "builtins.set": _Placeholder,
    "collections.OrderedDict": _Dict,
    "dnnlib.util.EasyDict": _Dict,
    "numpy.dtype": _Placeholder,
    "numpy.ndarray": _Placeholder,
    "numpy.core.multiarray._reconstruct": _Placeholder,
    "numpy._core.multiarray._reconstruct": _Placeholder,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch_utils.persistence._reconstruct_persistent_obj": _layer,
}
_STORAGES = {
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.DoubleStorage": torch.float64,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


def _storage(content: bytes, budget: Budget) -> Tensor:
    """Read a storage. torch's own version of this function unpickles without restriction.

    `content` holds five pickles, the fourth with the dtype, and then a count and the numbers.
    """
    budget.spend(content_bytes=len(content))
    file = io.BytesIO(content)
    try:
        dtype = [load_plain(file, _STORAGES, budget) for _ in range(5)][3][1]
    except RefusedError as error:
        raise RefusedError("something other than numbers inside a tensor") from error
    count, numbers = int.from_bytes(file.read(8), "little"), bytearray(file.read())
    if count * dtype.itemsize != len(numbers):
        raise ValueError("a tensor is truncated")
    return torch.frombuffer(numbers, dtype=dtype) if count else torch.empty(0, dtype=dtype)


def read_pickle(path: Path) -> object:
    try:
        budget = Budget(path.stat().st_size)
        storage = {"torch.storage._load_from_bytes": lambda content: _storage(content, budget)}
        with path.open("rb") as file:
            return load_plain(file, _REPLACEMENTS | storage, budget)
    except RefusedError as refused:
        if str(refused) == "dnnlib.tflib.network.Network":
            raise CheckpointError(
                f"{path} is a TensorFlow-era StyleGAN pickle. Convert it with legacy.py from "
                "NVIDIA's stylegan2-ada-pytorch, and use the result."
            ) from None
        raise CheckpointError(
            f"{path} asks for {str(refused)!r}, which is not on the list of what a StyleGAN2 "
            "checkpoint may hold. None of its code was run. Use a .pkl as NVIDIA's training "
            "code writes it."
        ) from None
    except Exception as error:  # damaged pickles fail with almost any type
        raise CheckpointError(
            f"{path} is truncated, damaged or not a StyleGAN2 pickle "
            f"({str(error)[:200] or type(error).__name__}). Copy or download it again."
        ) from error
