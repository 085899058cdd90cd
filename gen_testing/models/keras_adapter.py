"""A classifier in a .keras or .h5 file, loaded in Keras's safe mode."""

import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gen_testing.errors import InputError, needs_extra, one_line
from gen_testing.models.adapter import Adapter
from gen_testing.models.files import sha256_of
from gen_testing.models.keras_weights import read_chain


def load_keras(path: Path, ending: str) -> Adapter:
    with needs_extra("keras", f"The Keras file {path}"):
        chain = read_chain(path) if ending == ".h5" else None
    return chain or KerasAdapter(path, ending)


class KerasAdapter(Adapter):
    def __init__(self, path: Path, ending: str) -> None:
        os.environ.setdefault("KERAS_BACKEND", "torch")  # so that TensorFlow is not needed
        with needs_extra("keras", f"The Keras file {path}"):
            import keras

        self.name, self.sha256 = str(path), sha256_of(path)
        try:
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                # Keras goes by the ending, not the content.
                file = path if path.suffix == ending else shutil.copy(path, f"{folder}/m{ending}")
                self._model = keras.saving.load_model(file, compile=False, safe_mode=True)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"The Keras file {path} {_cause(error)}. Build or load the model in a function of "
                "your own, and pass --classifier file.py:function."
            ) from error
        inputs = getattr(self._model, "inputs", None) or []
        if len(inputs) > 1:
            raise InputError(
                f"The classifier {path} takes {len(inputs)} inputs. Save it with a batch of images "
                "as its only one."
            )
        self.module = self._model if isinstance(self._model, torch.nn.Module) else None
        if inputs:
            self.shape, self.dtype = tuple(inputs[0].shape), np.dtype(inputs[0].dtype)

    def run(self, batch: NDArray[Any]) -> Any:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            return self._model(batch, training=False)

    def trace(self, batch: torch.Tensor) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return self._model(batch, training=False)

    def weights(self) -> list[NDArray[Any]]:
        return [np.moveaxis(w, -1, 0) for w in self._model.get_weights() if w.ndim > 1]


def _cause(error: Exception) -> str:
    if "Lambda" in str(error) or "safe_mode" in str(error):
        return "holds Python code, such as a Lambda layer, which is not run"
    if "No model config" in str(error):
        return "holds weights but no model"
    return f"cannot be loaded ({one_line(error)})"
