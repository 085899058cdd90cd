"""What a referee is, and what only some referees can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels

if TYPE_CHECKING:
    from torch import Tensor

Labels = Sequence[int] | NDArray[Any]


class Referee(Protocol):
    """Estimates whether a person would see an image's class. Any object with `scores` is one.

    To lead the guided probe it also needs `margins(images, labels)`. That takes a float tensor,
    N×C×H×W in 0-1, and a tensor of labels, and returns the N log-odds of those labels in a way
    that torch can differentiate.

    Example:
        >>> class NotTooDark:
        ...     def scores(self, images, labels):
        ...         return images.mean(axis=(1, 2, 3)) > 20
    """

    def scores(self, images: Pixels, labels: Labels, /) -> NDArray[np.float64]:
        """Score a batch of images.

        Args:
            images: uint8, N×H×W×C.
            labels: The index of the class that each image is meant to show.

        Returns:
            For each image the probability, from 0 to 1, that a person names that class.
        """


class LoadedReferee(ABC):
    """Implements `Referee`, with what a run needs to know about it. `load_referee` builds one."""

    name: str
    sha256: str
    names: Sequence[str]  # of the classes
    has_margins = False
    has_shifts = False  # its scores are averaged over shifted copies
    is_distilled = False
    is_slow = False  # too slow to guide a search or to screen a large sample, unless asked to
    suits_threads = False  # it is small, and several threads may call it at once
    is_thread_safe = False
    guide: "LoadedReferee | None" = None  # whose margins lead the guided probe in its place

    @abstractmethod
    def scores(self, pixels: Pixels, labels: Labels) -> NDArray[np.float64]: ...

    def unshifted_scores(self, pixels: Pixels, labels: Labels) -> NDArray[np.float64]:
        return self.scores(pixels, labels)

    def score_classes(self, pixels: Pixels) -> NDArray[np.float64]:
        """Return each image's score for every class, [N, classes]."""
        columns = [self.scores(pixels, [label] * len(pixels)) for label in range(len(self.names))]
        return np.stack(columns, axis=1)

    def name_classes(
        self, pixels: Pixels, among: Sequence[int]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the likeliest of these classes for each image, and its score."""
        scores = self.score_classes(pixels)[:, list(among)]
        return np.array(among, np.int64)[scores.argmax(axis=1)], scores.max(axis=1)

    def accepts(self, pixels: Pixels, labels: NDArray[Any], min_score: float) -> NDArray[np.bool_]:
        return self.scores(pixels, labels) >= min_score

    def score_changes(
        self, pixels: Pixels, labels: Labels, originals: Pixels
    ) -> NDArray[np.float64]:
        """Score changed photos, whose untouched `originals` are known."""
        return self.scores(pixels, labels)

    def margins(self, images: "Tensor", labels: "Tensor") -> dict[str, "Tensor"]:
        """Return differentiable logits, [K, N] each, on the device of the 0-1 `images`.

        The keys name thresholds of [probe.guided]: "sure", and optionally "real" and "clean".
        """
        raise NotImplementedError
