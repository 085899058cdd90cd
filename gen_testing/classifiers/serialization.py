"""A model as bytes, on its way to a worker."""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple

import cloudpickle
import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.python_adapter import LiveAdapter
from gen_testing.classifiers.specs import is_file_spec, split_python_spec
from gen_testing.errors import InputError, is_library_file, one_line
from gen_testing.utils.model_files import locate

_OURS = ("cuda_ops", "gen_testing", "stylegan2_ada", "__main__", "__mp_main__")


class SerializedModel(NamedTuple):
    kind: Literal["file", "object", "name"]  # by name, the worker loads it for itself
    name: str
    content: bytes = b""

    def write(self, folder: Path) -> Path:
        path = Path(tempfile.mkdtemp(dir=folder), Path(self.name).name)
        path.write_bytes(self.content)
        return path


def serialize_file(path: Path) -> SerializedModel:
    try:
        return SerializedModel("file", str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read again: {error.strerror}. Put it back.") from error


def _onnx_content(adapter: Adapter) -> bytes | None:
    """An ONNX model together with any side file."""
    try:
        return adapter.onnx()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{adapter.name} cannot be read again: {one_line(error)}. Put it back."
        ) from error


def serialize_adapter(
    adapter: Adapter, spec: str | None, *, leaves_machine: bool
) -> SerializedModel:
    """`spec` is None for a live model."""
    if spec and is_file_spec(spec):
        path, content = locate(spec), _onnx_content(adapter)
        return SerializedModel("file", str(path), content) if content else serialize_file(path)
    if spec and not leaves_machine:
        return SerializedModel("name", spec)
    try:
        with _own_code_by_value():
            return SerializedModel("object", adapter.name, cloudpickle.dumps(adapter))
    except Exception as error:  # whatever the model holds may raise anything
        if spec and split_python_spec(spec):
            return SerializedModel("name", spec)
        raise InputError(
            f"The classifier {adapter.name} cannot be sent to a worker ({one_line(error)}). Name "
            "it as file.py:attribute, save it as a file, or search without workers."
        ) from error


def deserialize_adapter(model: SerializedModel, folder: Path, device: torch.device) -> Adapter:
    if model.kind == "name":
        try:
            return load_adapter(model.name, device)
        except InputError as error:
            raise InputError(f"A worker must load this classifier for itself. {error}") from error
    if model.kind == "file":
        adapter = load_adapter(str(model.write(folder)), device)
        adapter.name = model.name
        return adapter
    try:
        rebuilt: Adapter = pickle.loads(model.content)
    except Exception as error:
        raise InputError(
            f"A worker cannot rebuild the classifier {model.name} ({one_line(error)}). Install "
            "what it imports there, or export it as ONNX."
        ) from error
    if (
        isinstance(rebuilt, LiveAdapter) and rebuilt.module and not rebuilt.has_unhashed_code
    ):  # a hub's
        rebuilt.module.to(device)
        rebuilt.set_device(device)
    return rebuilt


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    """A user's own modules travel with the model. Installed ones are imported where it arrives."""

    def is_own(name: str, module: ModuleType) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        is_loose = file.endswith(".py") and not is_library_file(file)
        return is_loose and module.__name__ == name and name.partition(".")[0] not in _OURS

    before = cloudpickle.list_registry_pickle_by_value()
    own = [m for name, m in list(sys.modules.items()) if name not in before and is_own(name, m)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
