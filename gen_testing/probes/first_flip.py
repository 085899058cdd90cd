"""Lower ψ, or raise it, until the classifier's answer changes."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from gen_testing.probes.options import BisectionOptions
from gen_testing.probes.probe import SeedProbe
from gen_testing.probes.trial import Render, Steps, Trial
from gen_testing.utils.config_types import MAX_PSI, AsList, Centre


class FirstFlip(SeedProbe[BisectionOptions]):
    name = "first-flip"
    needs = frozenset({"truncation"})
    defaults = BisectionOptions()
    scores_failed_flips = False

    def why_not_applicable(self, psi: float | None) -> str | None:
        return "its source is the image at ψ = 1, so nothing can flip there" if psi == 1 else None

    def search(self, trial: Trial, options: BisectionOptions) -> Steps[None]:
        source = yield from trial.accept(None if trial.arm.psi is None else 1.0)
        if source:
            rungs = [psi for psi in trial.ladder if psi < source.recipe.psi]
            yield from _walk(trial, source, rungs, options)


class OutwardOptions(BisectionOptions):
    centre: Centre = "class"
    ladder: Annotated[
        tuple[Annotated[float, Field(gt=1, le=MAX_PSI)], ...],
        AsList,
        Field(min_length=1, max_length=1000),
        AfterValidator(lambda values: tuple(sorted(set(values)))),
    ] = (1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5)


class OutwardFirstFlip(SeedProbe[OutwardOptions]):
    """Moves away from the centre, toward more unusual images."""

    name = "first-flip-outward"
    needs = frozenset({"truncation"})
    defaults = OutwardOptions()
    scores_failed_flips = False

    def choose_levels(self, levels: list[float | None]) -> list[float | None]:
        return [psi for psi in levels if psi is None or psi > 1] or levels

    def why_not_applicable(self, psi: float | None) -> str | None:
        return "it needs a ψ above 1" if psi is not None and psi <= 1 else None

    def search(self, trial: Trial, options: OutwardOptions) -> Steps[None]:
        source = yield from trial.accept(1.0)
        if source:
            yield from _walk(trial, source, options.ladder, options)


def _walk(
    trial: Trial, source: Render, rungs: Sequence[float], options: BisectionOptions
) -> Steps[None]:
    """Go along the rungs to the first flip and bisect, or else render only the fixed ψ."""
    previous = inner = source
    for psi in rungs if trial.arm.psi is None else [trial.arm.psi]:
        render = yield from trial.render_at(psi)
        if render.is_flip:
            if trial.arm.psi is None:
                near, far = (previous.recipe.psi, previous), (psi, render)
                render, inner = yield from trial.bisect(trial.recipe, near, far, inner, options)
            trial.keep(render, source, inner, options)
            return
        previous = render
        if render.is_correct:
            inner = render
