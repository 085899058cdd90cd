"""Serialise a model so that it can be sent to a worker."""

import io
import pickle
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.python_adapter import LiveAdapter
from gen_testing.classifiers.specs import is_file_spec
from gen_testing.classifiers.statements import Statement
from gen_testing.errors import InputError, one_line
from gen_testing.utils.model_files import locate
from gen_testing.utils.user_code import pickle_with_code, split_python_spec


class SerializedModel(NamedTuple):
    kind: Literal["file", "folder", "object", "name"]  # by name, the worker loads it for itself
    name: str
    content: bytes = b""
    statement: Statement | None = None  # of a file, since those beside it stay behind

    def write(self, folder: Path) -> Path:
        path = Path(tempfile.mkdtemp(dir=folder), Path(self.name).name)
        if self.kind == "folder":
            zipfile.ZipFile(io.BytesIO(self.content)).extractall(path)
        else:
            path.write_bytes(self.content)
        return path


def serialize_file(path: Path) -> SerializedModel:
    try:
        return SerializedModel("file", str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read again: {error.strerror}. Put it back.") from error


def serialize_folder(name: str, files: Mapping[str, Path]) -> SerializedModel:
    """`files` are by their place in the folder."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for place, path in files.items():
            archive.writestr(place, serialize_file(path).content)
    return SerializedModel("folder", name, content.getvalue())


def _read_onnx(adapter: Adapter) -> bytes | None:
    """Return an ONNX model with its external data, or None for another format."""
    try:
        return adapter.onnx()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{adapter.name} cannot be read again: {one_line(error)}. Put it back."
        ) from error


def serialize_adapter(
    adapter: Adapter, spec: str | None, *, leaves_machine: bool
) -> SerializedModel:
    """Serialise a model as a file, a name or a pickle. `spec` is None for a live model."""
    if spec and is_file_spec(spec):
        path = locate(spec)
        content = _read_onnx(adapter) or serialize_file(path).content
        statement = Statement(adapter.stated_in, dict(adapter.preprocessing), adapter.label_names)
        return SerializedModel("file", str(path), content, statement)
    if spec and not leaves_machine:
        return SerializedModel("name", spec)
    try:
        return SerializedModel("object", adapter.name, pickle_with_code(adapter))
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
        if model.statement:
            adapter.stated_in, adapter.preprocessing, adapter.label_names = model.statement
        return adapter
    try:
        rebuilt: Adapter = pickle.loads(model.content)
    except Exception as error:
        raise InputError(
            f"A worker cannot rebuild the classifier {model.name} ({one_line(error)}). Install "
            "what it imports there, or export it as ONNX."
        ) from error
    if isinstance(rebuilt, LiveAdapter) and rebuilt.module and not rebuilt.has_unhashed_code:
        # A model from a hub goes to the worker's device. The user's own stays where it is.
        rebuilt.module.to(device)
        rebuilt.set_device(device)
    return rebuilt
