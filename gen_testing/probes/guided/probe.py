"""Follow gradients until the classifier errs, while the guide stays sure of the seed's class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from gen_testing.errors import InputError
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.search import BlockSearch
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.trial import Trial, advance
from gen_testing.sources.protocol import SupportsLatent
from gen_testing.utils.class_names import UNMAPPED, class_index

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator


class Guided(BaseProbe[GuidedOptions]):
    name = "guided"
    needs = frozenset({"latent", "gradients"})
    defaults = GuidedOptions()

    def list_missing(self, capabilities: frozenset[str]) -> list[str]:
        return [] if "denoising" in capabilities else super().list_missing(capabilities)

    def resolve(self, options: GuidedOptions, layers: int, names: Sequence[str]) -> GuidedOptions:
        steps = {
            key: getattr(options, key) or options.usual_steps for key in ("budget", "patience")
        }
        options = options.model_copy(update=steps)
        if options.target_class is None:
            return options
        target = class_index(options.target_class, names, "target_class")
        if target == UNMAPPED:
            raise InputError(f"target_class names no class. Choose within 0-{len(names) - 1}.")
        return options.model_copy(update={"target_class": target})

    def estimate_work(self, options: GuidedOptions) -> tuple[float, float]:
        steps = (options.budget or options.usual_steps) / 2
        # A step with gradients costs about three forward passes.
        traced, copies = (6, 5) if options.lasting else (3, 0)
        return 3 * steps, steps * (copies + (traced if options.gradients else options.nudges))

    def run(self, evaluator: "Evaluator", trials: Sequence[Trial], options: GuidedOptions) -> None:
        from threadpoolctl import threadpool_limits

        from gen_testing.probes.guided.objective import Objective  # these import torch
        from gen_testing.probes.guided.steering import Steering

        ordered = sorted(trials, key=lambda trial: trial.seed[::-1])
        if "denoising" in evaluator.source.capabilities:
            Steering(evaluator, options, ordered[0].seed.number).run(ordered)
            return
        objective = Objective(evaluator, options, ordered[0].seed.number)
        block = BlockSearch(options, cast(SupportsLatent, evaluator.source), evaluator.min_score)
        # NumPy's threads would make the steps depend on their number, and spin against torch's.
        with threadpool_limits(1, "blas"):
            searches = [(trial, block.search(trial)) for trial in ordered]
            advance(searches, objective.evaluate, options.concurrent_seeds)
