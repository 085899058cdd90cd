"""Blend a rival class's style into a few layers, as little as flips the classifier.

A donor's progress is the share of the source's margin, in log-odds, that it removes at λ = 1, times
the share of its change that is estimated to pass the SSIM and L2 limits. After n donors, a rival
and a set of layers get another only if their best progress is at least `min_progress` · n/(n + 8).
A bisection ends once an image that has not yet flipped is beyond those limits, and the flip is
stored as failed, at the λ reached.

Donors follow from a hash of the seed, so all arms use the same ones.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from gen_testing.errors import InputError
from gen_testing.probes.options import BisectionOptions
from gen_testing.probes.probe import SeedProbe
from gen_testing.probes.screening import estimate_passing_share
from gen_testing.probes.trial import Render, Steps, Trial, compute_margin
from gen_testing.sources.recipe import Mix, Recipe, Seed
from gen_testing.utils.config_types import AsList, Centre

_HALFWAY_DONORS = 8  # after so many, a direction needs half of `min_progress`
_LEAST_MARGIN = 1e-6  # acceptance may allow a source with no lead

LayerSet = Annotated[tuple[Annotated[int, Field(ge=0)], ...], AsList, Field(min_length=1)]


class StyleMixOptions(BisectionOptions):
    centre: Centre = "class"
    min_ssim: float = Field(default=0.95, ge=-1, le=1)
    max_l2: float | None = Field(default=0.2, gt=0)
    layers: tuple[LayerSet, ...] = ()  # none: derived from the generator
    rivals: int = Field(default=2, ge=1)
    budget: int = Field(default=400, ge=2, le=1_000_000)  # renders a seed, the source's included
    min_progress: float = Field(default=1, ge=0, le=10)  # 0: no rival or layer is given up
    stop_at_screen: bool = True  # end a bisection once its flip cannot pass screening


class StyleMix(SeedProbe[StyleMixOptions]):
    name = "style-mix"
    needs = frozenset({"style-mixing"})
    defaults = StyleMixOptions()
    scores_failed_flips = False

    def resolve(
        self, options: StyleMixOptions, layers: int, names: Sequence[str]
    ) -> StyleMixOptions:
        # One layer at a time over the finest five eighths: 7, 6, 5, 4, 3 of eight.
        sets = options.layers or tuple((n,) for n in reversed(range(layers * 3 // 8, layers)))
        highest = max(map(max, sets))
        if highest >= layers:
            raise InputError(
                f"probe.style_mix.layers names layer {highest}, but the generator's layers are "
                f"0-{layers - 1}. Choose among those."
            )
        return options.model_copy(update={"layers": tuple(dict.fromkeys(sets))})

    def search(self, trial: Trial, options: StyleMixOptions) -> Steps[None]:
        trial.budget = options.budget
        source = yield from trial.accept(trial.arm.psi)
        if source is None:
            return

        def is_too_far(render: Render) -> bool:
            return estimate_passing_share(source.pixels, render.pixels, options) < 1

        directions = _list_directions(trial, source, options)
        turn = 0
        while directions:
            for direction in directions:
                if not trial.can_render:
                    return
                donor = choose_donor(trial, direction.rival, turn)
                mixed = partial(_mixed, source.recipe, donor, direction.layers)
                render = yield mixed(1.0)
                if render.is_flip:
                    flip, inner = yield from trial.bisect(
                        mixed,
                        (0.0, source),
                        (1.0, render),
                        source,
                        options,
                        is_too_far if options.stop_at_screen else None,
                    )
                    if trial.keep(flip, source, inner, options):
                        return
                if options.min_progress:
                    direction.record(source, render, options)
            directions = [each for each in directions if each.is_promising(options)]
            turn += 1


@dataclass
class Direction:
    """A rival class in one set of layers, and how near its donors have come to a candidate."""

    rival: int
    layers: tuple[int, ...]
    donors: int = 0  # that were measured
    progress: float = 0  # the largest share of the source's margin that one removed

    def record(self, source: Render, render: Render, options: StyleMixOptions) -> None:
        """Measure a donor at λ = 1. Only the part of its change that passes screening counts."""
        before = compute_margin(source)
        after = compute_margin(render)
        if after == before and not np.array_equal(render.pixels, source.pixels):
            return  # a model that gives only labels, or rounds its scores, shows no progress
        self.donors += 1
        removed = (before - after) / max(before, _LEAST_MARGIN)
        if removed >= max(self.progress, self._required(options)):  # or SSIM could change nothing
            share = estimate_passing_share(source.pixels, render.pixels, options)
            self.progress = max(self.progress, removed * share)

    def is_promising(self, options: StyleMixOptions) -> bool:
        return self.progress >= self._required(options)

    def _required(self, options: StyleMixOptions) -> float:
        """Return the progress that earns another donor. It grows with each one that was tried."""
        return options.min_progress * self.donors / (self.donors + _HALFWAY_DONORS)


def _mixed(source: Recipe, donor: Seed, layers: tuple[int, ...], weight: float) -> Recipe:
    return source._replace(mix=Mix(donor, layers, weight))


def _list_directions(trial: Trial, source: Render, options: StyleMixOptions) -> list[Direction]:
    """List every set of layers for the likeliest rival, and then for the next."""
    ranked = np.argsort(-source.probabilities, kind="stable").tolist()
    if trial.donor_classes is not None:
        ranked = [label for label in ranked if label in trial.donor_classes]
    rivals = [label for label in ranked if label != source.recipe.seed.label][: options.rivals]
    return [Direction(rival, layers) for rival in rivals for layers in options.layers]


def choose_donor(trial: Trial, rival: int, turn: int) -> Seed:
    """Derive a donor from the seed alone, so that every arm draws the same donors."""
    seed = trial.seed
    digest = hashlib.sha256(f"donor {seed.label} {seed.number} {turn}".encode()).digest()
    return Seed(rival, int.from_bytes(digest[:4]))
