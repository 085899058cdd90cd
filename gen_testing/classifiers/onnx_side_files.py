"""Bring the weights that an ONNX model keeps in side files into the model itself."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data


def inline_side_files(content: bytes, folder: Path, room: int) -> bytes:
    """`room` is the number of bytes by which the model may grow."""
    model = onnx.load_model_from_string(content)
    external = list(filter(uses_external_data, _iter_tensors(model)))
    for tensor in external:
        tensor.raw_data = data = _read_side_file(ExternalDataInfo(tensor), folder, room)
        tensor.data_location, room = onnx.TensorProto.DEFAULT, room - len(data)
        del tensor.external_data[:]
    return bytes(model.SerializeToString()) if external else content


def _iter_tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Yield initializers and constants, including those of subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _iter_tensors(item)


def _read_side_file(info: ExternalDataInfo, folder: Path, room: int) -> bytes:
    """Read external data. onnx's reader refuses the symlinks that Hugging Face and DVC use."""
    location = PureWindowsPath(info.location)  # which knows both kinds of separator
    if location.anchor or ".." in location.parts:
        raise ValueError(f"its side file {info.location} is outside its folder")
    if not (path := folder.joinpath(*location.parts)).is_file():
        raise ValueError(f"its side file {info.location} is missing")
    start, size = info.offset or 0, path.stat().st_size
    length = info.length or size - start
    if not 0 <= start <= start + length <= size:
        raise ValueError(f"its side file {info.location} is too short")
    if length > room:
        raise ValueError("over the limit of 2 GiB")
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)
