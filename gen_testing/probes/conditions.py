"""The probes for sources with conditions: one condition, a combination, and a donor's light.

The arms of one seed share `Trial.cache`, so no image is classified twice, and each arm counts only
the renders that it adds. Seeds know nothing of each other.
"""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import Field

from gen_testing.probes.options import Screen, ScreenOptions
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.trial import Render, Trial, advance, compute_margin
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.conditions import DONOR
from gen_testing.sources.recipe import Mix, Recipe, Seed

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_T = TypeVar("_T")
Steps = Generator[Recipe | Render, Render, _T]  # a recipe is classified, and a render is scored

_MAX_REJECTED = 3  # finds that fail screening, after which the seed is given up

_SURE_SCORE = 0.8  # after a find with less, further ones of its seed would be as doubtful
_HARMFUL = 0.6  # of the highest priority
_NEAR = 1.5  # times `min_margin`

_MAX_CONDITIONS = 3  # in a combination
_ATTEMPTS = 2

_DONORS = 2  # that are tried for a seed


class ConditionOptions(ScreenOptions):
    screen: Screen = False
    # The lead of the wrong answer, in log-odds. Unless it is stated, `scan` scales it to the model.
    min_margin: float = Field(default=0.75, ge=0, le=20)
    bisection_steps: int = Field(default=4, ge=0, le=20)
    interpolate: bool = True  # the margins choose each step, and end the search near `min_margin`
    # A source that leads by more gets only the most harmful conditions. `scan` scales it too.
    wide_lead: float | None = Field(default=None, ge=0)


class SeverityOptions(ConditionOptions):
    max_finds: int = Field(default=1, ge=1, le=100)  # for a seed, each in a group of its own


class SeedSearch:
    """The steps of one seed's search."""

    def __init__(self, trial: Trial, images: LoadedSource, options: ConditionOptions) -> None:
        self.trial = trial
        self.images = images
        self.options = options
        self.start = trial.recipe(trial.arm.psi or 1.0)

    def render(self, recipe: Recipe) -> Steps[Render]:
        if recipe not in self.trial.cache:
            self.trial.cache[recipe] = yield recipe
        render: Render = self.trial.cache[recipe]
        return render

    def score(self, render: Render) -> Steps[Render]:
        while self.options.needs_referee and render.score is None:
            self.trial.renders -= 1  # `advance` counts every request, and this is no render
            render = yield render
            self.trial.cache[render.recipe] = render
        return render

    def accept(self) -> Steps[Render | None]:
        """Return the source, if the classifier and any screening referee see its class."""
        source = yield from self.render(self.start)
        self.trial.note_source(source)
        if not source.is_accepted:
            return None
        source = yield from self.score(source)
        return source if source.score is None or source.score >= self.trial.min_score else None

    def recipe(self, severities: Mapping[str, float], share: float = 1) -> Recipe:
        names = [name for name in self.images.conditions if name in severities]
        return self.start.replace(conditions={n: round(share * severities[n], 4) for n in names})

    def at_cap(self, *names: str) -> dict[str, float]:
        return {name: self.images.caps.get(name, 1.0) for name in names}

    @property
    def has_wide_lead(self) -> bool:
        limit = self.options.wide_lead
        return limit is not None and compute_margin(self.trial.cache[self.start]) > limit

    def is_promising(self, name: str) -> bool:
        """Whether a condition is among the most harmful, or will be classified anyway."""
        if name in self.images.sampled.get(self.trial.seed.number, ()):
            return True
        highest = max(map(self._get_priority, self.images.conditions))
        return self._get_priority(name) >= _HARMFUL * highest

    def list_conditions(self) -> list[str]:
        """Return those that are worth a try alone."""
        names = self.images.conditions
        return list(filter(self.is_promising, names) if self.has_wide_lead else names)

    def order_conditions(self) -> list[str]:
        """Draw an order in which the conditions that hurt this classifier tend to come first."""
        rng = np.random.default_rng(zlib.crc32(repr(self.start.photo or self.trial.seed).encode()))
        names = self.images.conditions
        waits = rng.exponential([1 / self._get_priority(name) for name in names])
        wanted = self.list_conditions()
        return [names[index] for index in np.argsort(waits) if names[index] in wanted]

    def _get_priority(self, name: str) -> float:
        return self.images.priorities.get(name, 1)

    def get_group(self, name: str) -> str:
        return self.images.groups.get(name) or name

    def is_broken(self, render: Render) -> bool:
        return render.is_flip and compute_margin(render) <= -self.options.min_margin

    def is_narrow(self, find: Render) -> bool:
        """Whether it is so near the margin that lowering it further is not worth a try."""
        return self.options.interpolate and compute_margin(find) > -_NEAR * self.options.min_margin

    def bisect(self, recipe_at: Callable[[float], Recipe], broken: Render) -> Steps[Render]:
        """Lower a share from 1, where the image is `broken`, for as long as it stays so."""
        low, high = 0.0, 1.0
        intact = self.trial.cache[self.start]
        for _ in range(self.options.bisection_steps):
            step = self._choose_step(intact, broken)
            if step is None:
                break
            middle = low + step * (high - low)
            render = yield from self.render(recipe_at(middle))
            if self.is_broken(render):
                high, broken = middle, render
            else:
                low, intact = middle, render
        return broken

    def _choose_step(self, intact: Render, broken: Render) -> float | None:
        """Return where to try next, from 0 at `intact` to 1 at `broken`, or None to stop."""
        if not self.options.interpolate:
            return 0.5
        if self.is_narrow(broken):
            return None
        margin = self.options.min_margin
        aim = -(1 + _NEAR) / 2 * margin
        before = max(compute_margin(intact), -margin)  # it may be wrong, but not for a rival
        share = (before - aim) / (before - compute_margin(broken) + 1e-9)
        # In eighths, so that rounding changes no recipe. Steps near an end could gain too little.
        return min(max(round(8 * share), 2), 6) / 8

    def keep(self, find: Render, source: Render) -> Steps[bool]:
        """Screen and record a find, and return whether it is a candidate."""
        find = yield from self.score(find)
        limits = dict(find.recipe.conditions)
        donor = find.recipe.mix and find.recipe.mix.donor
        milder = [
            render
            for render in self.trial.cache.values()
            if render.is_correct
            and (render.recipe.mix and render.recipe.mix.donor) == donor
            and all(value <= limits.get(name, 0) for name, value in render.recipe.conditions)
        ]
        inner = max(milder, key=lambda r: sum(dict(r.recipe.conditions).values()), default=source)
        return self.trial.keep(find, source, inner, self.options)


class ConditionProbe(BaseProbe[ConditionOptions]):
    needs = frozenset({"conditions"})
    defaults = ConditionOptions()

    @abstractmethod
    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        """Search one seed whose source is accepted."""

    def run(
        self, evaluator: "Evaluator", trials: Sequence[Trial], options: ConditionOptions
    ) -> None:
        def steps(trial: Trial) -> Steps[None]:
            seed = SeedSearch(trial, evaluator.source, options)
            source = yield from seed.accept()
            if source:
                yield from self.search(seed, source)

        advance([(trial, steps(trial)) for trial in trials], partial(_answer, evaluator))


def _answer(evaluator: "Evaluator", requests: list[Any]) -> list[Render]:
    """Classify the recipes. Renders wait for their scores until none is left, to share a batch."""
    recipes = [request for request in requests if isinstance(request, Recipe)]
    if not recipes:
        return evaluator.scored(requests, [True] * len(requests))
    rendered = iter(evaluator.evaluate(recipes))
    return [next(rendered) if isinstance(request, Recipe) else request for request in requests]


class Severity(ConditionProbe):
    """Tries one condition after another, and bisects the severity of those that break.

    It keeps up to `max_finds`, each under another kind of condition, for as long as the referee
    scores them 0.8 or more. A source with a find or a wide lead gets only the most harmful
    conditions, and those that will be classified anyway.
    """

    name = "severity"
    defaults = SeverityOptions()

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        assert isinstance(seed.options, SeverityOptions)
        groups: set[str] = set()  # that have a find
        for name in seed.order_conditions():
            if seed.get_group(name) in groups or (groups and not seed.is_promising(name)):
                continue
            recipe_at = partial(seed.recipe, seed.at_cap(name))
            render = yield from seed.render(recipe_at(1))
            if seed.is_broken(render):
                find = yield from seed.bisect(recipe_at, render)
                if (yield from seed.keep(find, source)):
                    groups.add(seed.get_group(name))
                    score = seed.trial.flips[-1].render.score
                    if score is not None and score < _SURE_SCORE:
                        return
                rejected = len(seed.trial.flips) - len(groups)
                if len(groups) == seed.options.max_finds or rejected == _MAX_REJECTED:
                    return


class Combination(ConditionProbe):
    """Where no single condition gave a candidate, combines the two or three that hurt most."""

    name = "combination"

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        if any(flip.is_candidate for other in seed.trial.earlier for flip in other.flips):
            return
        margins = {}
        for name in seed.list_conditions():
            render = yield from seed.render(seed.recipe(seed.at_cap(name)))
            if not seed.is_broken(render):
                margins[name] = compute_margin(render)
        ranked = sorted(margins, key=margins.__getitem__)
        for attempt in range(_ATTEMPTS):  # each further one does without the worst condition so far
            chosen: dict[str, str] = {}  # by group
            for name in ranked[attempt:]:
                chosen.setdefault(seed.get_group(name), name)
            worst = list(chosen.values())[:_MAX_CONDITIONS]
            if len(worst) < 2:
                return
            # The two worst go first, since a third condition can also undo their harm.
            for names in dict.fromkeys([tuple(worst[:2]), tuple(worst)]):
                render = yield from seed.render(seed.recipe(seed.at_cap(*names)))
                if seed.is_broken(render):
                    find = yield from _shrink(seed, render)
                    if (yield from seed.keep(find, source)):
                        return
                    break


def _shrink(seed: SeedSearch, find: Render) -> Steps[Render]:
    """Drop the conditions that are not needed, lower all together, and then try to halve each."""
    find = yield from _lower_each(seed, find, 0)
    find = yield from seed.bisect(partial(seed.recipe, dict(find.recipe.conditions)), find)
    if seed.is_narrow(find):
        return find
    return (yield from _lower_each(seed, find, 0.5))


def _lower_each(seed: SeedSearch, find: Render, factor: float) -> Steps[Render]:
    for name, severity in find.recipe.conditions:
        recipe = seed.recipe(dict(find.recipe.conditions) | {name: factor * severity})
        render = yield from seed.render(recipe)
        if seed.is_broken(render):
            find = render
    return find


class Donor(ConditionProbe):
    """Style mixing for photos: gives a photo the light and colour of one of a rival class."""

    name = "donor"
    needs = frozenset({"donors"})

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        label, number = seed.trial.seed
        donors = [donor for donor in seed.images.donors if donor.label != label]
        # The likeliest rival first. Which of its donors comes first changes from photo to photo.
        donors.sort(key=lambda d: (-source.probabilities[d.label], (d.number + number) % 4))
        for donor in donors[: 1 if seed.has_wide_lead else _DONORS]:
            recipe_at = partial(_with_donor, seed, donor)
            render = yield from seed.render(recipe_at(1))
            if seed.is_broken(render):
                find = yield from seed.bisect(recipe_at, render)
                if (yield from seed.keep(find, source)):
                    return


def _with_donor(seed: SeedSearch, donor: Seed, share: float) -> Recipe:
    weight = round(share * seed.images.caps[DONOR], 4)
    return seed.start._replace(mix=Mix(donor, (), weight), conditions=((DONOR, weight),))
