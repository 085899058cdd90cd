"""Where no single condition gave a candidate, combine the two or three that hurt the most."""

from functools import partial

from gen_testing.probes.conditions.base import ConditionProbe, SeedSearch, Steps, compute_margin
from gen_testing.probes.trial import Render

_MAX_CONDITIONS, _ATTEMPTS = 3, 2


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
        ranked = sorted(margins, key=margins.__getitem__)
        for attempt in range(_ATTEMPTS):  # each further one does without the worst condition so far
            chosen: dict[str, str] = {}  # by group
            for name in ranked[attempt:]:
                chosen.setdefault(seed.images.groups.get(name) or name, name)
            if len(worst := list(chosen.values())[:_MAX_CONDITIONS]) < 2:
                return
            # The two worst go first, since a third condition can also undo their harm.
            for names in dict.fromkeys([tuple(worst[:2]), tuple(worst)]):
                render = yield from seed.render(seed.recipe(seed.at_cap(*names)))
                if seed.is_broken(render):
                    if (yield from seed.keep((yield from _shrink(seed, render)), source)):
                        return
                    break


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
