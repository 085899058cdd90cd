"""The probe for field photos. It changes nothing: every misread photo is a candidate."""

from gen_testing.probes.options import ProbeOptions
from gen_testing.probes.probe import SeedProbe
from gen_testing.probes.trial import Flip, Steps, Trial

FIELD_PROBE = "field"
FIELD_START = 10**8  # the first field photo's integer. The other photos of a scan lie below it.


class FieldProbe(SeedProbe[ProbeOptions]):
    name = FIELD_PROBE
    needs = frozenset({"field photos"})
    defaults = ProbeOptions()
    is_scored = False

    def estimate_work(self, options: ProbeOptions) -> tuple[float, float]:
        return 1, 1

    def search(self, trial: Trial, options: ProbeOptions) -> Steps[None]:
        recipe = trial.recipe(1.0)
        render = yield recipe
        trial.cache[recipe] = render
        trial.note_source(render)
        if not render.is_correct and not render.is_doubtful:
            trial.flips.append(Flip(render))
