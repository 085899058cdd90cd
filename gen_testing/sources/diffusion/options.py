"""The `[diffusion]` section.

What a stored recipe draws must never change, so a change to the sampler needs a new key here.
"""

from pydantic import Field

from gen_testing.utils.config_types import Integers, Section


class DiffusionOptions(Section):
    steps: int = Field(default=8, ge=4, le=100)  # of a free draw
    variation: float = Field(default=0.2, ge=0.05, le=0.85)  # a photo's noise; 1 would be all noise
    examples: Integers | None = None  # free draws that show every class clearly
