"""The model under test: 8-bit pixels in, probabilities out."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.errors import InputError, one_line
from gen_testing.models.recipe import Pixels

_BATCH_FLOATS = 2**20


class Adapter(ABC):
    """One way to run a classifier."""

    name: str
    channels: int | None = None  # None where the model does not say
    height: int | None = None
    width: int | None = None

    @abstractmethod
    def run(self, images: NDArray[np.float32]) -> Any:
        """One row of scores for each 0-1 NCHW image."""

    @abstractmethod
    def sha256(self, shape: tuple[int, int, int]) -> str:
        """Identifies the model. `shape` is an image's channels, height and width."""


class Classifier:
    """Checks what an adapter returns, and turns it into probabilities.

    With `outputs` "auto", the first batch decides between logits and probabilities for good.
    Log-probabilities count as logits, since softmax gives the same for both.
    """

    def __init__(self, adapter: Adapter, classes: int, outputs: str = "auto") -> None:
        self._adapter, self._classes, self.outputs = adapter, classes, outputs

    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        step = max(_BATCH_FLOATS // pixels[0].size, 1)
        scores = np.concatenate(
            [self._scores(pixels[start : start + step]) for start in range(0, len(pixels), step)]
        )
        sums_to_one = scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=0.01)
        if self.outputs == "auto":
            self.outputs = "probabilities" if sums_to_one else "logits"
        if self.outputs == "logits":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        elif not sums_to_one:
            raise InputError(
                f"The classifier {self._adapter.name} returns scores that do not sum to 1. "
                'Export its logits, and set classifier.outputs = "logits" in a config.'
            )
        return scores.astype(np.float32)

    def _scores(self, pixels: Pixels) -> NDArray[np.float64]:
        name = self._adapter.name
        images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32)
        images /= 255
        try:
            scores = np.asarray(self._adapter.run(images), dtype=np.float64)
        except Exception as error:  # the user's model may raise anything
            raise InputError(
                f"The classifier {name} failed on images of shape {list(images.shape)} "
                f"({one_line(error)}). It must take float NCHW images in 0-1, of the generator's "
                "size or data.image_size."
            ) from error

        if scores.shape[:1] != images.shape[:1] or sum(n > 1 for n in scores.shape[1:]) != 1:
            raise InputError(
                f"The classifier {name} returned shape {list(scores.shape)} for {len(images)} "
                "images. It must return one score per image and class."
            )
        scores = scores.reshape(len(images), -1)
        if scores.shape[1] != self._classes:
            raise InputError(
                f"The classifier {name} scores {scores.shape[1]} classes, but the generator has "
                f"{self._classes}. Use a pair of models with the same classes."
            )
        # −∞ is the logarithm of a probability of 0, so only a row's maximum must be finite.
        if not np.isfinite(scores.max(axis=1)).all():
            raise InputError(
                f"The classifier {name} returned NaN or infinity. Check its weights, and that it "
                "accepts every image in 0-1."
            )
        return scores
