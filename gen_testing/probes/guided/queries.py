"""The guided search's query about a point in the latent space, and its evaluation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.probes.trial import Render
from gen_testing.sources.recipe import Recipe

Floats = NDArray[np.float32]


class Query(NamedTuple):
    recipe: Recipe
    avoid: tuple[tuple[Pixels, float], ...] = ()  # earlier finds, and how far to stay from each
    extra_margin: float = 0  # added to the logit that the referee's networks must give the class
    needs_grads: bool = True
    pixel_grad: Floats | None = None  # of the previous evaluation


class Gradients(NamedTuple):
    """The gradients of the two margins with respect to each layer's z."""

    margin: Floats
    constraint_margin: Floats
    pixel_grad: Floats  # what the next estimate of the classifier's gradient can start from


class Evaluation(NamedTuple):
    render: Render
    is_solution: bool  # it is the wanted flip, and within all limits
    margin: float  # of the right answer over the wanted one, in logits; below 0 for a flip
    constraint_margin: float  # in logits, to the nearest limit that a find must keep
    grads: Gradients | None = None  # None for a solution
    nudges: int = 0  # further images that the classifier was asked about
