"""What every kind of classifier has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor, nn


class Adapter(ABC):
    """One way to run a classifier, and what its file tells."""

    name: str
    sha256: str  # of the weights
    is_opaque = False  # its answers depend on code that the hash does not cover
    shape: tuple[int | None, ...] | None = None  # of the input, batch first; None for any size
    dtype: np.dtype[Any] = np.dtype(np.float32)
    preprocessing: Mapping[str, Any] = MappingProxyType({})  # keys of [classifier]
    caveat: str | None = None  # what was assumed, for the user to check
    label_names: tuple[str, ...] = ()
    module: "nn.Module | None" = None  # if it is one

    @abstractmethod
    def run(self, batch: NDArray[Any]) -> Any:
        """Whatever the model returns for one batch."""

    def trace(self, batch: "Tensor") -> Any:
        """The same with gradients, where the model has them."""
        raise NotImplementedError

    def weights(self) -> list[NDArray[Any]]:
        """Its matrices and kernels from first to last, with the outputs along the first axis."""
        tensors = self.module.state_dict().values() if self.module else ()
        return [t.detach().cpu().float().numpy() for t in tensors if getattr(t, "ndim", 0) > 1]

    def onnx(self) -> bytes | None:
        """The model, if it is in that format."""
        return None
