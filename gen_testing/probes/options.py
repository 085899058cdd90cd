"""Settings that the probes share."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from gen_testing.utils.config_types import Centre, Section, Share

_SWITCH = TypeAdapter(bool)


class Acceptance(Section):
    """The confidence and the lead that the classifier must have on a source image."""

    min_confidence: Share = 0.5
    min_lead: Share = 0.1
    by_referee: bool | None = None  # it must be estimated valid too. None: with a distilled referee
    quick: bool = True  # the referee scores a source without its shifted copies

    def is_sure(self, probabilities: NDArray[np.float32]) -> NDArray[np.bool_]:
        """For each row, whether its top label has the confidence and the lead."""
        second, top = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return np.asarray((top >= self.min_confidence) & (top - second >= self.min_lead))


class ProbeOptions(Section):
    centre: Centre = "global"

    @property
    def needs_referee(self) -> bool:
        return False


def _screen(value: object) -> object:
    words = {"ssim": True, "none": False, "referee": "referee"}
    word = str(value).strip().lower()
    if word in words:
        return words[word]
    try:
        return _SWITCH.validate_python(value)
    except ValidationError:
        raise ValueError('must be "ssim", "referee" or "none"') from None


Screen = Annotated[bool | Literal["referee"], BeforeValidator(_screen)]  # True: by SSIM


class ScreenOptions(ProbeOptions):
    """The options of probes that compare a flip with its source."""

    screen: Screen = True
    min_ssim: float = Field(default=0.8, ge=-1, le=1)
    max_l2: float | None = Field(default=None, gt=0)

    @property
    def needs_referee(self) -> bool:
        return self.screen == "referee"


class BisectionOptions(ScreenOptions):
    """The options of probes that also bisect toward the source."""

    tolerance: float = Field(default=0.001, gt=0, le=1)
    bisection_steps: int = Field(default=20, ge=0, le=60)
