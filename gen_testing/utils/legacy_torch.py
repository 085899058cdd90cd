"""Read the file format that `torch.save` wrote before PyTorch 1.6, as plain data.

Many published weights have this format, and from torch 2.16 `torch.load(weights_only=True)`
refuses it. A file holds five pickles: a magic number, a version, system information, the
saved object, and the keys of its storages. Each storage follows, as a count and the numbers.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stylegan2_ada.bounded_unpickler import Budget, load_plain
from stylegan2_ada.safe_pickle import _STORAGES, _parameter, _tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_DTYPES = _STORAGES | {name.replace(".", ".cuda."): dtype for name, dtype in _STORAGES.items()}


class _Ignored:
    """Stands in for every class and function that is not needed for tensors and dicts."""

    def __init__(self, *_: object) -> None:
        pass

    def __setitem__(self, *_: object) -> None:
        pass

    def append(self, _: object) -> None:
        pass


class _Replacements(defaultdict[str, Any]):
    def __contains__(self, _: object) -> bool:
        return True


def is_legacy_file(path: Path) -> bool:
    with path.open("rb") as file, suppress(Exception):  # other files fail with almost any type
        return bool(load_plain(file, {}, Budget(0)) == _MAGIC_NUMBER)
    return False


def read_legacy_file(path: Path) -> Any:
    """Return the saved object, with its tensors on the CPU. No code from the file is run.

    Objects other than tensors, numbers, text and containers come back as empty placeholders.
    """
    budget = Budget(path.stat().st_size)
    storages: dict[str, Tensor] = {}

    def rebuild_tensor(storage_id: tuple[Any, ...], offset: int, *layout: Any) -> Tensor:
        _, dtype, key, _, count, view = storage_id
        if not isinstance(dtype, torch.dtype) or not isinstance(count, int) or count < 0:
            raise ValueError("a tensor has an unknown type")
        if key not in storages:  # filled below, once the pickles have been read
            budget.spend(content_bytes=count * dtype.itemsize)
            storages[key] = torch.zeros(count, dtype=dtype)
        return _tensor(storages[key], offset + (view[1] if view else 0), *layout)

    def ordered_dict(items: Any = ()) -> dict[Any, Any]:  # Python 2 passes the items
        budget.spend(len(items))
        if not all(isinstance(key, (str, int)) for key, _ in items):
            raise ValueError("a dict has unusual keys")
        return dict(items)

    builders = {
        "collections.OrderedDict": ordered_dict,
        "torch._utils._rebuild_tensor": rebuild_tensor,
        "torch._utils._rebuild_tensor_v2": rebuild_tensor,
        "torch._utils._rebuild_parameter": _parameter,
        "torch.nn.parameter.Parameter": _parameter,
    }
    with path.open("rb") as file:
        _, _, machine = (load_plain(file, {}, budget) for _ in range(3))
        if not machine["little_endian"]:
            raise ValueError("it was written on a big-endian machine")
        saved = load_plain(file, _Replacements(lambda: _Ignored, _DTYPES | builders), budget)
        for key in load_plain(file, {}, budget):
            if key not in storages:
                raise ValueError("it holds tensors of an unusual kind")
            content = storages.pop(key)
            count = int.from_bytes(file.read(8), "little")
            size = file.readinto(content.view(torch.uint8).numpy().data)
            if (count, size) != (content.numel(), content.nbytes):
                raise ValueError("it ends too soon")
    if storages:
        raise ValueError("a tensor has no data")
    return saved
