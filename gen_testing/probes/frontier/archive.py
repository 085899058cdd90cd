"""The pairs on the frontier so far, and the two objectives that depend on them."""

from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

Floats = NDArray[np.float64]
_Pair = TypeVar("_Pair")


class Archive(Generic[_Pair]):
    """A pair's points are a 2×D array: the inner member, and then the outer."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.pairs: list[_Pair] = []
        self._points: list[Floats] = []

    def offer(self, pair: _Pair, points: Floats) -> None:
        """Add a pair that is far from all others. A near one may replace its neighbour."""
        if self.pairs:
            apart = np.linalg.norm(np.array(self._points) - points, axis=2).mean(axis=1)
            if apart[nearest := int(apart.argmin())] <= self._threshold:
                if width(points) <= width(self._points[nearest]):
                    self.pairs[nearest], self._points[nearest] = pair, points
                return
        self.pairs.append(pair)
        self._points.append(points)

    def sparseness(self, points: Floats) -> Floats:
        """For N×2×D: the least distance above 0 to an archived pair, or 1 if there is none."""
        if not self.pairs:
            return np.ones(len(points))
        apart = cdist(np.concatenate(list(points)), np.concatenate(self._points))
        apart = apart.reshape(len(points), 2, -1, 2)
        # Each of the four members' distance to the nearer member of the other pair.
        between = (apart.min(axis=3).sum(axis=1) + apart.min(axis=1).sum(axis=2)) / 4
        least = np.where(between > 0, between, np.inf).min(axis=1)
        return np.where(np.isfinite(least), least, 1)

    def objectives(self, points: Floats, margins: Floats, closeness: float) -> Floats:
        """N×2: f₁, to be maximised, and f₂, to be minimised. `margins` holds each member's e."""
        product = margins.prod(axis=1)
        first = self.sparseness(points) - closeness * width(points)
        return np.column_stack([first, np.where(product < 0, -0.1, product)])


def width(points: Floats) -> Floats:
    """The distance between a pair's members."""
    return np.asarray(np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1))
