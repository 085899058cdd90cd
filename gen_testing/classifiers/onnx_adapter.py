"""A classifier in an ONNX file, run by ONNX Runtime on the CPU.

The package `onnx` is slow to import, and is needed only to look into a model.
"""

import hashlib
import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from cuda_ops.threads import even_slices, openmp_entry, parallel_map
from gen_testing.classifiers import leading_layers
from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.metadata import read_metadata
from gen_testing.classifiers.statements import Statement, make_statement
from gen_testing.errors import InputError, one_line

MAX_ONNX_BYTES = 2**31  # what the format allows for one file
# A small model on small images is faster with each thread on its own slice of a batch.
_SMALL_BYTES = 2**24
_SMALL_IMAGE = 3 * 64 * 64
_SLICE = 16
_MAX_TWICE_LOADED = 2**29  # bytes
# The channels of the bundled classifiers, which take 0-1 and have no metadata, by SHA-256.
_BUNDLED = {
    "9b22915edb6f341a6d296d1191b0d2738b9a52ef81ef6f7d9732f2c0cb8d2fa7": "rgb",  # CIFAR-10
    "699a73d2b345e739312927e40d6e77429b14381e37bc37671b1ab255598f5e88": "grey",  # Fashion-MNIST
    "ad8f40213f5f75665a227327751b995dd9f418757a968d7199e9c60661c73b3b": "grey",  # MNIST
}
_DTYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
    "tensor(int8)": np.int8,
}


class OnnxAdapter(Adapter):
    takes_arrays = traces_many_batches = True

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        try:
            content = read_with_external_data(path)
            self._is_sliced = bool(openmp_entry()) and len(content) <= _SMALL_BYTES
            threads = 1 if self._is_sliced else torch.get_num_threads()
            self._session = _create_session(content, threads)
        except Exception as error:  # onnx, protobuf and ONNX Runtime share no base class
            raise InputError(
                f"The classifier {path} is truncated, damaged or not an ONNX model "
                f"({one_line(error)}). Export it again, and keep any .data file beside it."
            ) from error
        self.sha256 = hashlib.sha256(content).hexdigest()
        self._graphs: dict[tuple[int, ...], dict[str, Any]] = {}  # by shape and output

        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in _DTYPES:
            takes = ", ".join(f"{item.name} {item.type} {item.shape}" for item in inputs[:5])
            raise InputError(
                f"The classifier {path} takes {takes or 'nothing'}, so it is not an image "
                "classifier. Export one with a batch of float or byte images as its only input."
            )
        self.input_name: str = inputs[0].name
        self.dtype = np.dtype(_DTYPES[inputs[0].type])
        self._outputs = [item.name for item in self._session.get_outputs()]
        sizes = (n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)
        self.shape = tuple(sizes) or None
        batch, *image = self.shape or (None, None)
        if self._is_sliced and (batch or math.prod(n or math.inf for n in image) > _SMALL_IMAGE):
            self._is_sliced = False
            self._session = _create_session(content, torch.get_num_threads())
        self.suits_threads = self._is_sliced
        self.is_thread_safe = len(content) <= _MAX_TWICE_LOADED
        self._session_lock = threading.Lock()
        has_one_core = self._is_sliced or torch.get_num_threads() == 1
        self._one_core_session = self._session if has_one_core else None
        # Not read again, since the file may be overwritten during a run.
        self._content = content if self.is_thread_safe and not has_one_core else b""
        self._read_statements(content)

    def _read_statements(self, content: bytes) -> None:
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.add_statements(self._read_output_map(), read_metadata(metadata, "its ONNX metadata"))
        if self.sha256 in _BUNDLED:
            keys: dict[str, Any] = {"range": (0, 1), "channels": _BUNDLED[self.sha256]}
            self.add_statements(make_statement("its bundled description", keys))
        if "range" not in self.preprocessing and self.dtype.kind == "f":
            steps = leading_layers.iter_onnx_steps(content, self.input_name)
            keys = {"range": leading_layers.find_input_range(steps)}
            self.add_statements(make_statement(leading_layers.SOURCE, keys))

    def _read_output_map(self) -> Statement:
        """Return the keys of an output that maps names to scores, as Custom Vision's may.

        ONNX Runtime sorts them, so a labels file would give them in the wrong order.
        """
        outputs = self._session.get_outputs()
        maps = [item.name for item in outputs if item.type.startswith("seq(map(string")]
        has_tensor = any(item.type in _DTYPES for item in outputs)
        if not maps or has_tensor or not self.shape or not all(self.shape[1:]):
            return make_statement("its output")
        batch = np.zeros([size or 1 for size in self.shape], self.dtype)
        (rows,) = self._session.run(maps[:1], {self.input_name: batch})
        return make_statement("its output", label_names=list(rows[0]))

    def _forward(self, batch: NDArray[Any]) -> Any:
        if self._is_sliced and len(cuts := even_slices(len(batch), _SLICE)) > 1:
            slices = [batch[cut] for cut in cuts]
            outputs = list(zip(*parallel_map(self._run_session, slices), strict=True))
            counts = [(len(part),) for part in slices]
            self._is_sliced = all(  # unless some output has no batch axis
                [getattr(part, "shape", ())[:1] for part in parts] == counts for parts in outputs
            )
            if self._is_sliced:
                return dict(zip(self._outputs, map(np.concatenate, outputs), strict=True))
        return dict(zip(self._outputs, self._run_session(batch), strict=True))

    def _differentiable_forward(self, batch: torch.Tensor) -> dict[str, torch.Tensor]:
        """Run the graph in torch. `Classifier.has_gradients` checks it against ONNX Runtime."""
        from gen_testing.classifiers.onnx_graph import Graph
        from gen_testing.classifiers.torch_graph import TorchGraph, UnsupportedError, for_any_batch

        size = (self.shape and self.shape[0]) or 1
        shape = size, *batch.shape[1:]
        if shape not in self._graphs:
            graphs = {}
            for name in self._outputs:
                with suppress(UnsupportedError):  # it may be one that is not needed, such as labels
                    content = Graph.read(self.onnx(), name, shape).content
                    graphs[name] = for_any_batch(TorchGraph(content).optimize(), shape)
            self._graphs[shape] = graphs
        return {name: graph(batch) for name, graph in self._graphs[shape].items()}

    def onnx(self) -> bytes:
        return read_with_external_data(Path(self.name))

    def weights(self) -> list[NDArray[Any]]:
        import onnx

        graph = onnx.load_model_from_string(self.onnx()).graph
        weights = []
        stored = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in stored:
                weight = onnx.numpy_helper.to_array(stored[node.input[1]])
                is_transposed = any(item.name == "transB" and item.i for item in node.attribute)
                weights.append(weight if is_transposed or node.op_type == "Conv" else weight.T)
        return weights

    def _run_session(self, batch: NDArray[Any]) -> Any:
        return self._choose_session().run(None, {self.input_name: batch})

    def _choose_session(self) -> onnxruntime.InferenceSession:
        """A thread that is limited to one core gets a session that keeps to that."""
        if torch.get_num_threads() > 1 or not self.is_thread_safe:
            return self._session
        with self._session_lock:
            if self._one_core_session is None:
                self._one_core_session = _create_session(self._content, 1)
                self._content = b""
            return self._one_core_session


def read_with_external_data(path: Path) -> bytes:
    """Return the model with any external weights inlined, so that one hash covers both."""
    with path.open("rb") as file:
        if path.stat().st_size > MAX_ONNX_BYTES:
            raise ValueError("over the limit of 2 GiB")
        content = file.read(path.stat().st_size)
    if b"location" not in content:  # the key that names a side file
        return content
    import onnx
    from onnx.external_data_helper import ExternalDataInfo, uses_external_data

    model = onnx.load_model_from_string(content)
    external = list(filter(uses_external_data, _iter_tensors(model)))
    room = MAX_ONNX_BYTES - len(content)
    for tensor in external:
        data = _read_side_file(ExternalDataInfo(tensor), path.parent, room)
        room -= len(data)
        tensor.raw_data = data
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return bytes(model.SerializeToString()) if external else content


def _create_session(content: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures reach the user as one message of ours
    # Idle threads that spin would take the cores from the generator.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _iter_tensors(message: Any) -> Iterator[Any]:
    """Yield initializers and constants, including those of subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _iter_tensors(item)


def _read_side_file(info: Any, folder: Path, room: int) -> bytes:
    """Read external data. onnx's reader refuses the symlinks that Hugging Face and DVC use."""
    location = PureWindowsPath(info.location)  # which knows both kinds of separator
    if location.anchor or ".." in location.parts:
        raise ValueError(f"its side file {info.location} is outside its folder")
    path = folder.joinpath(*location.parts)
    if not path.is_file():
        raise ValueError(f"its side file {info.location} is missing")
    start = info.offset or 0
    size = path.stat().st_size
    length = info.length or size - start
    if not 0 <= start <= start + length <= size:
        raise ValueError(f"its side file {info.location} is too short")
    if length > room:
        raise ValueError("over the limit of 2 GiB")
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)
