"""A classifier in an ONNX file, run by ONNX Runtime on the CPU."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx.external_data_helper import uses_external_data

from gen_testing.errors import InputError, one_line
from gen_testing.models.classifier import Adapter

MAX_ONNX_BYTES = 2**31  # what the format allows for one file
_OTHER_FORMATS = {
    b"PK": "a PyTorch or Keras archive",
    b"\x89HDF": "a Keras file",
    b"\x80": "a pickle",
}
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class OnnxAdapter(Adapter):
    def __init__(self, path: Path, classes: int | None = None) -> None:
        """Of several outputs it takes the first with a score for each of `classes`."""
        self.name = str(path)
        try:
            content = _content(path)
            self._session = _session(content)
        except FileNotFoundError as error:
            raise InputError(f"The classifier {path} does not exist. Name an ONNX file.") from error
        except InputError:
            raise
        except Exception as error:  # onnx, protobuf and ONNX Runtime share no base class
            raise InputError(
                f"The classifier {path} is truncated, damaged or not an ONNX model "
                f"({one_line(error)}). Export it with torch.onnx.export or tf2onnx."
            ) from error
        self._sha256 = hashlib.sha256(content).hexdigest()

        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) not in (0, 4) or inputs[0].type not in _FLOATS:
            found = ", ".join(f"{item.type} {item.shape}" for item in inputs) or "nothing"
            raise InputError(
                f"The classifier {path} takes {found}. Export it with one float input of shape "
                "[batch, channels, height, width], in 0-1."
            )
        outputs = [item for item in self._session.get_outputs() if item.type in _FLOATS]
        scores = [item.name for item in sorted(outputs, key=lambda o: classes not in o.shape[1:])]
        if not scores:
            raise InputError(
                f"The classifier {path} returns no scores. Export it with its logits or "
                "probabilities as an output."
            )
        self._input, self._dtype, self._output = inputs[0].name, _FLOATS[inputs[0].type], scores[0]
        sizes = [n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape or [None] * 4]
        self._batch, self.channels, self.height, self.width = sizes

    def run(self, images: NDArray[np.float32]) -> Any:
        if self._batch is None:
            with suppress(Exception):
                scores = self._run_in_batches(images, len(images))
                if len(scores) == len(images):
                    return scores
        # Some exports promise any batch size, but have 1 built into a reshape.
        return self._run_in_batches(images, self._batch or 1)

    def _run_in_batches(self, images: NDArray[np.float32], size: int) -> Any:
        # A model with a fixed batch gets its last one filled up with repeats.
        filled = np.resize(images, (len(images) + -len(images) % size, *images.shape[1:]))
        answers = [
            self._session.run([self._output], {self._input: batch})[0]
            for batch in filled.astype(self._dtype, copy=False).reshape(-1, size, *images.shape[1:])
        ]
        if size == 1:
            answers = [np.squeeze(answer)[None] for answer in answers]
        scores = np.concatenate(answers)
        return scores[: len(images)] if len(scores) == len(filled) else scores

    def sha256(self, shape: tuple[int, int, int]) -> str:
        return self._sha256


def _content(path: Path) -> bytes:
    """The model with any side file's weights inside, so that one hash covers both."""
    with path.open("rb") as file:
        if path.stat().st_size > MAX_ONNX_BYTES:
            raise ValueError("over the limit of 2 GiB")
        content = file.read(path.stat().st_size)
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(
                f"The classifier {path} is {kind}, not an ONNX model. Export it with "
                "torch.onnx.export or tf2onnx, or pass the live model to gen_testing.generate."
            )
    model = onnx.load_model_from_string(content)
    if not any(map(uses_external_data, model.graph.initializer)):
        return content
    onnx.load_external_data_for_model(model, str(path.parent))
    return bytes(model.SerializeToString())


def _session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # failures reach the user as one message of ours
    # Idle threads that spin would take the cores from the generator.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
