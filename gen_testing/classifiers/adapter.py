"""The base class of all classifier formats, with the rules for devices and precision.

- A model that is loaded from a file or a hub is put on the chosen device, if its format allows.
  A Python object stays where its owner put it. Either way, `Adapter.device` says where it is.
- `run` and `trace` are the only ways to call a model. They move its input to that device, and
  they compute under `full_precision`. A subclass implements `_forward` and does neither itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gen_testing.classifiers.statements import Statement, combine
from gen_testing.utils.device import full_precision

CPU = torch.device("cpu")


class Adapter(ABC):
    """Runs a classifier of one format, and holds the metadata from its file."""

    name: str
    sha256: str  # of the weights
    device: torch.device = CPU  # where the model is, and so where its input goes
    takes_arrays = False  # NumPy arrays instead of tensors, so `run` itself has no gradients
    traces_many_batches = False  # `trace` takes any multiple of a fixed batch size
    suits_threads = False  # it is small, and several threads may call it at once
    is_thread_safe = False
    has_unhashed_code = False  # its outputs depend on code that the hash does not cover
    shape: tuple[int | None, ...] | None = None  # of the input, batch first; None for any size
    batch_limits: tuple[int, int | None] = (1, None)  # least and most images, if that is not fixed
    dtype: np.dtype[Any] = np.dtype(np.float32)
    input_name: str | None = None  # if the format names it
    stated_in: str = ""  # where `preprocessing` and `label_names` were read, for users
    preprocessing: Mapping[str, Any] = MappingProxyType({})  # stated keys of [classifier]
    _statements: tuple[Statement, ...] = ()
    assumptions: Mapping[str, str | None] = MappingProxyType({})  # by topic; see `caveat`
    label_names: tuple[str, ...] = ()
    module: nn.Module | None = None  # if the model is a torch module

    @abstractmethod
    def _forward(self, batch: Any) -> Any:
        """Call the model on a tensor on `device` or, if it `takes_arrays`, on an array."""

    def run(self, batch: NDArray[Any]) -> Any:
        """Return the model's raw output for one batch."""
        with full_precision(), torch.no_grad():
            if self.takes_arrays:
                return self._forward(batch)
            return self._forward(torch.from_numpy(batch).to(self.device))

    @final
    def trace(self, batch: Tensor) -> Any:
        """Return the model's raw output with gradients, for a tensor on any device."""
        with full_precision():
            return self._differentiable_forward(batch.to(self.device))

    def _differentiable_forward(self, batch: Tensor) -> Any:
        if self.takes_arrays:
            raise NotImplementedError
        return self._forward(batch)

    @property
    def caveat(self) -> str | None:
        """What was assumed about the model, for the user to check."""
        return " ".join(filter(None, self.assumptions.values())) or None

    def add_statements(self, *statements: Statement) -> None:
        """Take from these what the model's files have not stated so far."""
        self._statements += statements
        self.stated_in, self.preprocessing, self.label_names = combine(self._statements)

    def assume(self, topic: str, text: str | None) -> None:
        """Add `text` to the caveat, in place of any earlier one on the same topic."""
        self.assumptions = {**self.assumptions, topic: text}

    def weights(self) -> list[NDArray[Any]]:
        """Return its matrices and kernels in order, with the outputs along the first axis."""
        tensors = self.module.state_dict().values() if self.module else ()
        return [t.detach().cpu().float().numpy() for t in tensors if getattr(t, "ndim", 0) > 1]

    def onnx(self) -> bytes | None:
        """Return the serialised model if it is in ONNX format, or else None."""
        return None
