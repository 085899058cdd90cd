"""What a probe is to the rest of the program."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from gen_testing.probes.options import ProbeOptions
from gen_testing.probes.trial import Steps, Trial

_Options = TypeVar("_Options", bound=ProbeOptions)


class Probe(ABC, Generic[_Options]):
    name: ClassVar[str]
    defaults: _Options
    has_ladder: ClassVar[bool] = True  # without one, "adaptive" means ψ = 1

    @abstractmethod
    def search(self, trial: Trial, options: _Options) -> Steps[None]:
        """Propose recipes for one seed, and record its source and flips in `trial`."""

    def resolve(self, options: _Options, layers: int) -> _Options:
        """Fill in and check the options that depend on the generator's number of layers."""
        return options

    def objection(self, psi: float | None) -> str | None:
        """Why the probe is not applicable at this fixed ψ, if it is not."""
        return None
