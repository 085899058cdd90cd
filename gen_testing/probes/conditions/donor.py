"""Style mixing for photos: give a photo the light and colour of one of a rival class."""

from functools import partial

from gen_testing.probes.conditions.base import ConditionProbe, SeedSearch, Steps
from gen_testing.probes.trial import Render
from gen_testing.sources.conditions import DONOR
from gen_testing.sources.recipe import Mix, Recipe, Seed

_ATTEMPTS = 2


class Donor(ConditionProbe):
    name = "donor"
    needs = frozenset({"donors"})

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        label, number = seed.trial.seed
        donors = [donor for donor in seed.images.donors if donor.label != label]
        # The likeliest rival first. Which of its donors comes first changes from photo to photo.
        donors.sort(key=lambda d: (-source.probabilities[d.label], (d.number + number) % 4))
        for donor in donors[:_ATTEMPTS]:
            recipe_at = partial(_with_donor, seed, donor)
            if seed.is_broken(render := (yield from seed.render(recipe_at(1)))):
                find = yield from seed.bisect(recipe_at, render)
                if (yield from seed.keep(find, source)):
                    return


def _with_donor(seed: SeedSearch, donor: Seed, share: float) -> Recipe:
    weight = round(share * seed.images.caps[DONOR], 4)
    return seed.start._replace(mix=Mix(donor, (), weight), conditions=((DONOR, weight),))
