"""The base classes of all probes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from gen_testing.probes.options import ProbeOptions
from gen_testing.probes.trial import Steps, Trial, advance

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_USUAL_RENDERS = 12  # of a probe without a budget
_Options = TypeVar("_Options", bound=ProbeOptions)


class BaseProbe(ABC, Generic[_Options]):
    name: str
    needs: frozenset[str] = frozenset()  # capabilities of the image source
    defaults: _Options
    is_scored: ClassVar[bool] = True  # the referee scores its flips as they are found
    scores_failed_flips: ClassVar[bool] = True  # also those that fail screening
    has_ladder: ClassVar[bool] = True  # without one, "adaptive" means ψ = 1

    @abstractmethod
    def run(self, evaluator: "Evaluator", trials: Sequence[Trial], options: _Options) -> None:
        """Search the seeds of one block, and record their sources and flips in `trials`."""

    def list_missing(self, capabilities: frozenset[str]) -> list[str]:
        """List what it needs of an image source beyond these capabilities."""
        return sorted(self.needs - capabilities)

    def resolve(self, options: _Options, layers: int, names: Sequence[str]) -> _Options:
        """Fill in and check the options that depend on the generator's layers and classes."""
        return options

    def estimate_work(self, options: _Options) -> tuple[float, float]:
        """Estimate the renders and the classifier's queries for one seed."""
        renders = getattr(options, "budget", _USUAL_RENDERS)
        return renders, renders

    def choose_levels(self, levels: list[float | None]) -> list[float | None]:
        """Return the ψ of each of its arms, from those of the run. None is the adaptive one."""
        return levels

    def why_not_applicable(self, psi: float | None) -> str | None:
        """Why the probe is not applicable at this fixed ψ, if it is not."""
        return None


class SeedProbe(BaseProbe[_Options]):
    """A probe that searches each seed independently of the others."""

    @abstractmethod
    def search(self, trial: Trial, options: _Options) -> Steps[None]:
        """Propose recipes for one seed."""

    def run(self, evaluator: "Evaluator", trials: Sequence[Trial], options: _Options) -> None:
        evaluate = partial(evaluator.evaluate, scored=options.needs_referee)
        advance([(trial, self.search(trial, options)) for trial in trials], evaluate)
