"""The steps that the probes along conditions share, for one seed.

The arms of one seed share `Trial.cache`, so no image is classified twice, and each arm counts only
the renders that it adds. Seeds know nothing of each other.
"""

import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from pydantic import Field

from gen_testing.probes.options import Screen, ScreenOptions
from gen_testing.probes.trial import Render, Trial, compute_margin
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.recipe import Recipe

_T = TypeVar("_T")
Steps = Generator[Recipe | Render, Render, _T]  # a recipe is classified, and a render completed

_HARMFUL = 0.6  # of the highest priority
_NEAR = 1.5  # times `min_margin`


class ConditionOptions(ScreenOptions):
    screen: Screen = False
    # The lead of the wrong answer, in log-odds. Unless it is stated, `scan` scales it to the model.
    min_margin: float = Field(default=0.75, ge=0, le=20)
    bisection_steps: int = Field(default=4, ge=0, le=20)
    interpolate: bool = True  # the margins choose each step, and end the search near `min_margin`
    # A source that leads by more gets only the most harmful conditions. `scan` scales it too.
    wide_lead: float | None = Field(default=None, ge=0)


class SeedSearch:
    """The steps of one seed's search."""

    def __init__(self, trial: Trial, images: LoadedSource, options: ConditionOptions) -> None:
        self.trial = trial
        self.images = images
        self.options = options
        self.start = trial.recipe(trial.arm.psi or 1.0)

    def render(self, recipe: Recipe) -> Steps[Render]:
        """Classify it. Only an error that could be a find is tried under the rivals."""
        render = yield from self._classify(recipe)
        if render.is_doubtful is None and self.is_broken(render):
            render = yield from self._complete(render)
        return render

    def _classify(self, recipe: Recipe) -> Steps[Render]:
        if recipe not in self.trial.cache:
            self.trial.cache[recipe] = yield recipe
        return self.trial.cache[recipe]

    def score(self, render: Render) -> Steps[Render]:
        while self.options.needs_referee and render.score is None:
            render = yield from self._complete(render)
        return render

    def _complete(self, render: Render) -> Steps[Render]:
        """Ask for what it lacks first: the rivals' answers, or else the referee's score."""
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

    def list_groups(self, finds: Sequence[Render]) -> set[str]:
        return {self.get_group(name) for find in finds for name, _ in find.recipe.conditions}

    def estimate_margin(self, names: Sequence[str]) -> float:
        """Add up the harms of conditions that have each been tried alone."""
        cache = self.trial.cache
        lead = compute_margin(cache[self.start])
        alone = [cache[self.recipe(self.at_cap(name))] for name in names]
        return lead - sum(lead - compute_margin(render) for render in alone)

    def is_broken(self, render: Render) -> bool:
        return render.is_flip and compute_margin(render) <= -self.options.min_margin

    def is_narrow(self, find: Render) -> bool:
        """Whether it is so near the margin that lowering it further is not worth a try."""
        return self.options.interpolate and compute_margin(find) > -_NEAR * self.options.min_margin

    def bisect(self, recipe_at: Callable[[float], Recipe], broken: Render) -> Steps[Render]:
        """Lower a share from 1, where the image is `broken`, for as long as it stays so."""
        low, high = 0.0, 1.0
        intact = self.trial.cache[self.start]
        milder: list[Render] = []  # the rivals have yet to confirm these
        for _ in range(self.options.bisection_steps):
            step = self._choose_step(intact, milder[-1] if milder else broken)
            if step is None:
                break
            middle = low + step * (high - low)
            render = yield from self._classify(recipe_at(middle))
            if self.is_broken(render):
                high = middle
                milder.append(render)
            else:
                low, intact = middle, render
        for unconfirmed in reversed(milder):
            render = yield from self.render(unconfirmed.recipe)
            if self.is_broken(render):
                return render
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
