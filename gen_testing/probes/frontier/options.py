"""The `[probe.frontier]` section."""

from pydantic import Field

from gen_testing.probes.options import ScreenOptions
from gen_testing.utils.config_types import Centre


class FrontierOptions(ScreenOptions):
    centre: Centre = "class"
    population: int = Field(default=20, ge=2, le=1000)  # pairs, in each class of a block
    budget: int = Field(default=200, ge=3, le=1_000_000)  # renders a seed, pooled within a class
    step: float = Field(default=0.6, gt=0, le=1)  # the largest share of a layer's z that is redrawn
    bisection_steps: int = Field(default=4, ge=0, le=60)  # between each archived pair, at the end
    closeness: float = Field(default=0.1, ge=0)  # the paper's k
    threshold: float | None = Field(default=None, ge=0)  # its t; None: 4 at 28×28, and in scale
