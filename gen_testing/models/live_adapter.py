"""A classifier that is a Python object: a `torch.nn.Module` or a function."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gen_testing.models.classifier import Adapter


class LiveAdapter(Adapter):
    """Calls the model with a tensor. A module runs in eval mode, and is left as it was."""

    def __init__(self, model: Callable[[torch.Tensor], Any]) -> None:
        self._model = model
        self._module = model if isinstance(model, torch.nn.Module) else torch.nn.Identity()
        self.name = getattr(model, "__name__", type(model).__name__)

    def run(self, images: NDArray[np.float32]) -> Any:
        batch = torch.from_numpy(images)
        if (weight := next(self._module.parameters(), None)) is not None:
            batch = batch.to(weight)
        modes = [(part, part.training) for part in self._module.modules()]
        self._module.eval()
        try:
            with torch.no_grad():
                scores = self._model(batch)
        finally:
            for part, training in modes:
                part.training = training
        return scores.detach().cpu().double() if isinstance(scores, torch.Tensor) else scores

    def sha256(self, shape: tuple[int, int, int]) -> str:
        """Covers the weights, if there are any, and the answers to fixed images of noise."""
        digest = hashlib.sha256()
        for name, value in self._module.state_dict().items():
            if isinstance(value, torch.Tensor) and not value.is_quantized:
                digest.update(name.encode() + value.cpu().double().numpy().tobytes())
        noise = np.random.RandomState(0).rand(8, *shape) ** np.geomspace(0.25, 8, 8).reshape(
            8, 1, 1, 1
        )
        digest.update(np.asarray(self.run(noise.astype(np.float32)), dtype=np.float16).tobytes())
        return digest.hexdigest()
