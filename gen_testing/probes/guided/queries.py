"""What the search asks about a point in the latent space, and what it is told."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.probes.trial import Render
from gen_testing.sources.recipe import Recipe

Floats = NDArray[np.float32]


class Question(NamedTuple):
    recipe: Recipe
    avoid: tuple[tuple[Pixels, float], ...] = ()  # earlier finds, and how far to stay from each
    bar: float = 0  # added to the logit that the referee's networks must give the class
    wants_slopes: bool = True
    hint: Floats | None = None  # the last reading's


class Slopes(NamedTuple):
    """Of the lead and the slack in each layer's z."""

    lead: Floats
    slack: Floats
    hint: Floats  # what the next estimate of the classifier's gradient can start from


class Reading(NamedTuple):
    render: Render
    has_arrived: bool  # it is the wanted flip, and within all limits
    lead: float  # of the right answer over the wanted one, in logits; below 0 for a flip
    slack: float  # in logits, to the nearest limit that a find must keep
    slopes: Slopes | None = None  # unless it has arrived
    nudges: int = 0  # further images that the classifier was asked about
