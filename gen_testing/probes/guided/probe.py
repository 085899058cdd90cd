"""Move z until the classifier errs, while the referee stays sure of the seed's class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gen_testing.errors import InputError
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.search import BlockSearch
from gen_testing.probes.probe import Probe
from gen_testing.probes.trial import Trial, advance
from gen_testing.utils.class_names import UNMAPPED, class_index

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator


_CONCURRENT_SEEDS = (
    70  # seeds at once: enough for a batch, and those that wait learn from the first
)


class Guided(Probe[GuidedOptions]):
    name = "guided"
    defaults = GuidedOptions()

    def resolve(self, options: GuidedOptions, layers: int, names: Sequence[str]) -> GuidedOptions:
        if options.target_class is None:
            return options
        target = class_index(options.target_class, names, "target_class")
        if target == UNMAPPED:
            raise InputError(f"target_class names no class. Choose within 0-{len(names) - 1}.")
        return options.model_copy(update={"target_class": target})

    def run(self, evaluator: "Evaluator", trials: Sequence[Trial], options: GuidedOptions) -> None:
        from threadpoolctl import threadpool_limits

        from gen_testing.probes.guided.objective import Objective  # imports torch

        ordered = sorted(trials, key=lambda trial: trial.seed[::-1])
        objective = Objective(evaluator, options, ordered[0].seed.number)
        block = BlockSearch(options, evaluator.renderer, evaluator.min_score)
        # NumPy's threads would make the steps depend on their number, and spin against torch's.
        with threadpool_limits(1, "blas"):
            advance(
                [(trial, block.search(trial)) for trial in ordered],
                objective.evaluate,
                _CONCURRENT_SEEDS,
            )
