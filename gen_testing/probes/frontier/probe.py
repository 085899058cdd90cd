"""DeepJanus (Riccio and Tonella, arXiv 2007.02787): pairs on either side of the boundary."""

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, cast

from gen_testing.probes.frontier.options import FrontierOptions
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.trial import Render, Steps, Trial, advance
from gen_testing.sources.protocol import SupportsLatent
from gen_testing.sources.recipe import Recipe

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator


class Frontier(BaseProbe[FrontierOptions]):
    name = "frontier"
    needs = frozenset({"latent"})
    defaults = FrontierOptions()

    def run(
        self, evaluator: "Evaluator", trials: Sequence[Trial], options: FrontierOptions
    ) -> None:
        from gen_testing.probes.frontier.evolution import Evolution, Start  # imports pymoo

        starts: dict[int, list[Start]] = {}

        def begin(trial: Trial) -> Steps[None]:
            trial.budget = options.budget
            if source := (yield from trial.accept(trial.arm.psi)):
                starts.setdefault(trial.seed.label, []).append(Start(trial, source))

        advance([(trial, begin(trial)) for trial in trials], evaluator.evaluate)
        latent = cast(SupportsLatent, evaluator.source)
        evolutions = [Evolution(own, options, latent) for own in starts.values()]

        # The classes evolve side by side, so that their renders make one batch.
        going = [(evolution.search(), list[Render]()) for evolution in evolutions]
        while asked := [(s, recipes) for s, got in going if (recipes := _next(s, got))]:
            renders = iter(evaluator.evaluate([recipe for _, own in asked for recipe in own]))
            going = [(search, [next(renders) for _ in own]) for search, own in asked]

        pairs = [pair for evolution in evolutions for pair in evolution.archive.pairs]
        outers = evaluator.scored([p.outer for p in pairs], [options.needs_referee] * len(pairs))
        for pair, outer in zip(pairs, outers, strict=True):
            pair.start.trial.keep(outer, pair.start.source, pair.inner, options)


def _next(search: Generator[list[Recipe], list[Render], None], got: list[Render]) -> list[Recipe]:
    try:
        return search.send(got) if got else next(search)
    except StopIteration:
        return []
