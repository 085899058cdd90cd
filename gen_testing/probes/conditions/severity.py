"""First-flip along severity: try one condition after another, and bisect the first that breaks."""

from functools import partial

from gen_testing.probes.conditions.base import ConditionProbe, SeedSearch, Steps
from gen_testing.probes.trial import Render

_MAX_REJECTED = 3  # finds that fail screening, after which the seed is given up


class Severity(ConditionProbe):
    name = "severity"

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        for name in seed.order_conditions():
            recipe_at = partial(seed.recipe, seed.at_cap(name))
            if seed.is_broken(render := (yield from seed.render(recipe_at(1)))):
                find = yield from seed.bisect(recipe_at, render)
                is_candidate = yield from seed.keep(find, source)
                if is_candidate or len(seed.trial.flips) == _MAX_REJECTED:
                    return
