"""Turn the gradients of the guided search into one step in the latent space."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_OVERSHOOT, _CLEARANCE = 1.5, 0.5  # in logits, since both surfaces curve
_MOST_ALIGNED = 0.97
_FIRST_FIT, _HISTORY = 64, 384  # gradients
_AXES = 128
_FLOOR = 0.5  # of the mean variance, under which an axis is not enlarged further


class Gradients(NamedTuple):
    """The gradients of the two margins with respect to each layer's z."""

    margin: Floats
    constraint_margin: Floats
    pixel_grad: Floats  # what the next estimate of the classifier's gradient can start from


class Stepper:
    """Computes steps in a space that is whitened by the block's earlier gradients.

    A few directions of z change an image far more than the rest. Plain steps swing to and fro
    along those and hardly use the others, and take about twice as many renders.
    """

    def __init__(self, size: float) -> None:
        self._size = size
        self._seen = 0
        self._due = _FIRST_FIT
        self._grads: deque[Floats] = deque(maxlen=_HISTORY)
        self._axes: Floats | None = None
        self._gains = np.zeros(0, np.float32)

    def step(self, margin: float, constraint_margin: float, grads: Gradients) -> Floats:
        both = np.stack([grads.margin.ravel(), grads.constraint_margin.ravel()])
        self._grads.extend(_unit(grad)[0] for grad in both)
        self._seen += len(both)
        if self._seen >= self._due:
            self._fit()
        max_length = self._size * math.sqrt(both.shape[1])
        move = shortest_step(
            margin, constraint_margin, *self._whitened(both), max_length=max_length
        )
        return self._whitened(move).reshape(grads.margin.shape)

    def _fit(self) -> None:
        self._due *= 2
        grads = np.stack(self._grads)
        energies, mixes = np.linalg.eigh(grads @ grads.T)
        energies = energies[-_AXES:].clip(1e-6)
        mixes = mixes[:, -_AXES:]
        self._axes = (mixes / np.sqrt(energies)).T @ grads
        variances = energies * (grads.shape[1] / len(grads))  # 1 on average
        self._gains = (variances + _FLOOR) ** -0.5 - _FLOOR**-0.5

    def _whitened(self, vectors: Floats) -> Floats:
        if self._axes is None:
            return vectors
        along: Floats = (vectors @ self._axes.T * self._gains) @ self._axes
        return along + vectors * np.float32(_FLOOR**-0.5)


def shortest_step(
    margin: float,
    constraint_margin: float,
    margin_grad: Floats,
    constraint_grad: Floats,
    *,
    max_length: float,
) -> Floats:
    """The shortest move that, to first order, flips the classifier and keeps within the limits.

    It minimises ‖d‖ under a·d ≥ p and b·d ≥ q, where a and b are the unit directions in which
    the margin falls and the constraint margin grows. So it slides along a constraint, where
    a weighted sum of the two gradients would bounce off it, and it needs no weight that
    depends on the classifier.
    """
    a, fall = _unit(-margin_grad)
    b, rise = _unit(constraint_grad)
    p = min((margin + _OVERSHOOT) / fall, max_length)
    q = min((_CLEARANCE - constraint_margin) / rise, max_length)
    cosine = min(max(float(a @ b), -_MOST_ALIGNED), _MOST_ALIGNED)
    along_a = (p - cosine * q) / (1 - cosine**2)
    along_b = (q - cosine * p) / (1 - cosine**2)
    if along_a < 0 or along_b < 0:  # one of the two conditions is enough
        along_a, along_b = (max(p, 0), 0) if p >= q else (0, max(q, 0))
    direction, length = _unit(along_a * a + along_b * b)
    return direction * np.float32(min(length, max_length))


def _unit(vector: Floats) -> tuple[Floats, float]:
    precise = vector.astype(np.float64)
    length = max(math.sqrt(precise @ precise), 1e-12)
    return vector / np.float32(length), length
