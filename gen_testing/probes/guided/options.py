"""The `[probe.guided]` section."""

from typing import Annotated

from pydantic import AfterValidator, Field, StrictInt

from gen_testing.probes.options import ProbeOptions
from gen_testing.utils.config_types import Centre, Share


def _no_probability(value: float) -> float:
    if 0.5 < value < 1:
        raise ValueError("looks like a probability, but log-odds are meant: 4.6 stands for 0.99")
    return value


_Logit = Annotated[float, Field(ge=-20, le=20)]


class GuidedOptions(ProbeOptions):
    centre: Centre = "class"
    target_class: StrictInt | str | None = None  # what the classifier is to answer; None: anything
    # A find must stay wrong under small shifts and rotations. Without this, the search stops at the
    # decision boundary and takes no gradients from ONNX files.
    lasting: bool = True
    min_margin: float = Field(default=0.3, ge=0, le=50)  # logits, for each copy of a lasting find
    budget: int | None = Field(default=None, ge=2, le=1_000_000)  # renders a seed
    patience: int | None = Field(default=None, ge=1)  # steps before a seed tries another ψ
    step: float = Field(default=0.25, gt=0, le=2)  # root mean square in z, at most
    # The search multiplies the classifier's logits by this, so that an unsure model guides as well.
    sharpness: float = Field(default=1, ge=1, le=1e6)
    # The logits that the referee's networks must reach: each for the class, together for the rest.
    sure: Annotated[_Logit, AfterValidator(_no_probability)] | None = None  # see thresholds.py
    real: _Logit | None = None
    clean: _Logit | None = None
    apart: Share = 0.75  # finds keep this share of the distance between their sources
    shrink_steps: int = Field(default=3, ge=0, le=60)
    # Of a block. More fill the batches better; any later ones use what the first have shown.
    concurrent_seeds: int = Field(default=100, ge=1)
    gradients: bool = True  # use the classifier's, if it has them
    nudges: int = Field(default=32, ge=1, le=1024)  # a step, in place of gradients

    @property
    def usual_steps(self) -> int:
        """The default of `budget` and of `patience`."""
        return 60 if self.lasting else 40

    @property
    def needs_referee(self) -> bool:
        return True
