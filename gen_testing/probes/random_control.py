"""The control: plain sampling, where every misclassified source is a candidate."""

from gen_testing.probes.options import ProbeOptions
from gen_testing.probes.probe import SeedProbe
from gen_testing.probes.trial import Flip, Steps, Trial


class RandomControl(SeedProbe[ProbeOptions]):
    name = "random"
    defaults = ProbeOptions()
    has_ladder = False

    def estimate_work(self, options: ProbeOptions) -> tuple[float, float]:
        return 1, 1

    def search(self, trial: Trial, options: ProbeOptions) -> Steps[None]:
        render = yield trial.recipe(trial.arm.psi or 1.0)
        trial.note_source(render)
        if render.is_flip:
            trial.flips.append(Flip(render))
