"""Lower ψ until the classifier's answer changes."""

from gen_testing.probes.options import BisectionOptions
from gen_testing.probes.probe import SeedProbe
from gen_testing.probes.trial import Steps, Trial


class FirstFlip(SeedProbe[BisectionOptions]):
    name = "first-flip"
    needs = frozenset({"truncation"})
    defaults = BisectionOptions()

    def why_not_applicable(self, psi: float | None) -> str | None:
        return "its source is the image at ψ = 1, so nothing can flip there" if psi == 1 else None

    def search(self, trial: Trial, options: BisectionOptions) -> Steps[None]:
        fixed_psi = trial.arm.psi
        source = yield from trial.accept(None if fixed_psi is None else 1.0)
        if source is None:
            return

        above = inner = source
        lower_rungs = [psi for psi in trial.ladder if psi < source.recipe.psi]
        for psi in lower_rungs if fixed_psi is None else [fixed_psi]:
            render = yield trial.recipe(psi)
            if render.is_flip:
                if fixed_psi is None:
                    near, far = (above.recipe.psi, above), (psi, render)
                    render, inner = yield from trial.bisect(trial.recipe, near, far, inner, options)
                trial.keep(render, source, inner, options)
                return
            above, inner = render, render if render.is_correct else inner
