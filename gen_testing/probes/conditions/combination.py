"""Where no single condition gave a candidate, combine the two or three that hurt the most."""

from functools import partial

from gen_testing.probes.conditions.base import ConditionProbe, SeedSearch, Steps, compute_margin
from gen_testing.probes.trial import Render

_MAX_CONDITIONS = 3


class Combination(ConditionProbe):
    name = "combination"

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        if any(flip.is_candidate for other in seed.trial.earlier for flip in other.flips):
            return
        margins = {}
        for name in seed.images.conditions:
            render = yield from seed.render(seed.recipe(seed.at_cap(name)))
            if not seed.is_broken(render):
                margins[name] = compute_margin(render)
        chosen: dict[str, str] = {}  # by group
        for name in sorted(margins, key=margins.__getitem__):
            chosen.setdefault(seed.images.groups.get(name) or name, name)
        worst = list(chosen.values())[:_MAX_CONDITIONS]
        for count in range(2, len(worst) + 1):
            render = yield from seed.render(seed.recipe(seed.at_cap(*worst[:count])))
            if seed.is_broken(render):
                yield from seed.keep((yield from _shrink(seed, render)), source)
                return


def _shrink(seed: SeedSearch, find: Render) -> Steps[Render]:
    """Drop the conditions that are not needed, lower all together, and then try to halve each."""
    find = yield from _lower_each(seed, find, 0)
    find = yield from seed.bisect(partial(seed.recipe, dict(find.recipe.conditions)), find)
    return (yield from _lower_each(seed, find, 0.5))


def _lower_each(seed: SeedSearch, find: Render, factor: float) -> Steps[Render]:
    for name, severity in find.recipe.conditions:
        recipe = seed.recipe(dict(find.recipe.conditions) | {name: factor * severity})
        if seed.is_broken(render := (yield from seed.render(recipe))):
            find = render
    return find
