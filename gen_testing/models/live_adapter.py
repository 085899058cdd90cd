"""A classifier that is a Python object: a `torch.nn.Module` or a function."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import torch
from numpy.typing import NDArray

from gen_testing.models.adapter import Adapter


class LiveAdapter(Adapter):
    """A module runs in eval mode, and is left as it was.

    A function gets a tensor or, if it fails on its first one, a NumPy array.
    """

    is_opaque = True

    def __init__(self, model: Callable[..., Any], name: str | None = None) -> None:
        self._model = model
        self._module = model if isinstance(model, torch.nn.Module) else torch.nn.Identity()
        self.module = self._module if self._module is model else None
        self._takes_arrays: bool | None = False if self._module is model else None
        self.name = name or str(getattr(model, "__name__", type(model).__name__))
        digest = hashlib.sha256()
        for key, value in self._module.state_dict().items():
            if isinstance(value, torch.Tensor) and not value.is_quantized:
                digest.update(key.encode() + value.cpu().double().numpy().tobytes())
        self.sha256 = digest.hexdigest()

    def run(self, batch: NDArray[Any]) -> Any:
        with self._evaluating(), torch.no_grad():
            return self._call(batch)

    def trace(self, batch: torch.Tensor) -> Any:
        if self._takes_arrays:
            raise NotImplementedError
        with self._evaluating():
            return self._model(self._placed(batch))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = [(part, part.training) for part in self._module.modules()]
        with suppress(NotImplementedError):  # an exported program has its mode built in
            self._module.eval()
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            for part, training in modes:
                if part.training != training:
                    part.training = training

    def _placed(self, batch: torch.Tensor) -> torch.Tensor:
        if (weight := next(self._module.parameters(), None)) is None:
            return batch.cpu()
        is_cast = self.shape is None and weight.is_floating_point()
        return batch.to(weight if is_cast else weight.device)

    def _call(self, batch: NDArray[Any]) -> Any:
        if self._takes_arrays:
            return self._model(batch)
        try:
            answer = self._model(self._placed(torch.from_numpy(batch)))
        except Exception as error:
            if self._takes_arrays is not None:
                raise
            try:
                answer, self._takes_arrays = self._model(batch), True
            except Exception:
                raise error from None
        self._takes_arrays = bool(self._takes_arrays)
        return answer
