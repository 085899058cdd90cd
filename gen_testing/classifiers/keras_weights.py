"""Load an old Keras file with weights but no model, as is common in testing research.

Such a file lists its layers in order, by name. If they form a plain chain of convolutions, pooling
and dense layers, the usual hyperparameters are assumed and the user is warned.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from gen_testing.classifiers.adapter import Adapter
from gen_testing.utils.model_files import sha256_of

_MAX_VALUES = 2**28
_SKIPPED_LAYERS = re.compile("input|flatten|dropout|activation|relu|softmax|predictions")


class _Layer(NamedTuple):
    name: str
    weights: list[Tensor]  # kernel and bias, or none


class ChainAdapter(Adapter):
    def __init__(self, path: Path, layers: list[_Layer], device: torch.device) -> None:
        self.name, self.sha256, self.device = str(path), sha256_of(path), device
        self._layers = [_Layer(name, [w.to(device) for w in weights]) for name, weights in layers]
        self.shape = (None, None, None, layers[0].weights[0].shape[2])
        self.preprocessing = {"layout": "nhwc"}
        self.assume(
            "architecture",
            f"{path.name} holds weights but no model, so the network was rebuilt from its layers' "
            "names, assuming ReLU, strides of 1 and 2×2 pooling. If yours differs, these results "
            "are not about it: save the whole model, or name it as file.py:function.",
        )

    def weights(self) -> list[NDArray[Any]]:
        kernels = (layer.weights[0] for layer in self._layers if layer.weights)
        return [kernel.movedim(-1, 0).cpu().numpy() for kernel in kernels]

    def _forward(self, batch: Tensor) -> Any:
        images = batch.permute(0, 3, 1, 2)
        try:
            return self._apply_layers(images, "same")
        except RuntimeError:  # only the right padding fits the first dense layer
            return self._apply_layers(images, "valid")

    def _apply_layers(self, x: Tensor, padding: str) -> Tensor:
        for layer in self._layers:
            if not layer.weights:
                pool = (
                    functional.avg_pool2d
                    if re.search("avg|average", layer.name)
                    else functional.max_pool2d
                )
                x = pool(x, 2)
                continue
            kernel, bias = layer.weights
            if kernel.ndim == 4:
                x = functional.conv2d(x, kernel.permute(3, 2, 0, 1), bias, padding=padding)
            else:
                x = (x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x) @ kernel + bias
            x = x if layer is self._layers[-1] else x.relu()
        return x


def read_chain(path: Path, device: torch.device) -> Adapter | None:
    """Return an adapter if the file holds only the weights of a plain chain, or else None."""
    import h5py

    layers = []
    with h5py.File(path) as file:
        if "model_config" in file.attrs:
            return None
        for name in _read_names(file, "layer_names"):
            arrays = [file[name][key] for key in _read_names(file[name], "weight_names")]
            if any(
                a.file != file or a.external or a.is_virtual or a.size > _MAX_VALUES for a in arrays
            ):
                return None
            layer = _Layer(name.lower(), [torch.tensor(np.asarray(a, np.float32)) for a in arrays])
            if [array.ndim for array in arrays] in ([4, 1], [2, 1]) or (
                not arrays and "pool" in layer.name and "global" not in layer.name
            ):
                layers.append(layer)
            elif arrays or not _SKIPPED_LAYERS.search(layer.name):
                return None
    ends = [layer.weights[0].ndim for layer in layers[:1] + layers[-1:] if layer.weights]
    return ChainAdapter(path, layers, device) if ends == [4, 2] else None


def _read_names(group: Any, key: str) -> list[str]:
    return [n.decode() if isinstance(n, bytes) else str(n) for n in group.attrs.get(key, ())]
