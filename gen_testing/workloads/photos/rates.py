"""Choose the conditions that a photo gets whatever the search finds, and measure their rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gen_testing.config.schema import ScanOptions
from gen_testing.images import count_hard_photos
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render, compute_margin
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.condition_choice import order_in_turn, take_in_turn
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe

_SUITE_CONDITIONS = 8
_SAME_MARGIN = 1e-3


def choose_for_rates(photo: Photo, source: LoadedSource, options: ScanOptions) -> list[str]:
    """Return all conditions for the first photos. Each then gets its share of the others."""
    names = list(source.conditions)
    if photo.seed.number < options.rate_photos:
        return names
    count = _count_in_turn(names, options)
    drawn = int(photo.sha256[:8], 16) / 16**8
    if drawn * count >= options.rate_share * len(names):
        return []
    return take_in_turn(names, count, photo.seed.number)


def choose_for_suite(photo: Photo, source: LoadedSource, options: ScanOptions) -> list[str] | None:
    """Return built-in conditions, since a suite runs no code, or None if it takes no more photos.

    They begin with those of the rates, which are classified anyway.
    """
    number = photo.seed.number
    if number >= count_hard_photos(source.image_shape):
        return None
    built_in = [name for name in source.conditions if name in CONDITIONS]
    if not options.rate_in_turn:
        return take_in_turn(built_in, _SUITE_CONDITIONS, number)
    order = order_in_turn(source.conditions, _count_in_turn(source.conditions, options), number)
    chosen = [name for name in order if name in built_in][:_SUITE_CONDITIONS]
    return [name for name in built_in if name in chosen]


def list_sampled(photo: Photo, source: LoadedSource, options: ScanOptions) -> set[str]:
    for_suite = choose_for_suite(photo, source, options) or ()
    return {*choose_for_rates(photo, source, options), *for_suite}


def _count_in_turn(names: Sequence[str], options: ScanOptions) -> int:
    if not options.rate_in_turn:
        return len(names)
    return max(math.ceil(options.rate_share * len(names)), 1)


@dataclass
class Copies:
    """The classifier's answers on one photo. `cache` holds those of the search."""

    photo: Photo
    evaluator: Evaluator
    cache: dict[Recipe, Render]
    untouched: Render = field(init=False)

    def __post_init__(self) -> None:
        (self.untouched,) = self._classify_recipes([self.photo.recipe])

    def classify(self, changes: Sequence[tuple[str, float]]) -> list[Render]:
        """Return the answer under each condition, at its severity."""
        recipes = [self.photo.recipe.replace(conditions=dict([change])) for change in changes]
        renders = self._classify_recipes(recipes)
        if self.untouched.is_correct:  # otherwise `is_error` needs no rival
            renders = self.evaluator.with_rivals(renders)
            self.cache.update(zip(recipes, renders, strict=True))
        return renders

    def _classify_recipes(self, recipes: Sequence[Recipe]) -> list[Render]:
        new = [recipe for recipe in recipes if recipe not in self.cache]
        if new:
            self.cache.update(zip(new, self.evaluator.classify(new), strict=True))
        return [self.cache[recipe] for recipe in recipes]

    def is_error(self, changed: Render) -> bool:
        """Return whether a changed photo counts as wrong.

        If the untouched photo was right, it must be wrong however the model may be fed. Otherwise
        it need be wrong only in the way that is used.
        """
        return not changed.is_correct and not (self.untouched.is_correct and changed.is_doubtful)


def measure_rates(copies: Copies, options: ScanOptions) -> list[dict[str, Any]]:
    """Return a photo's rows of the table `rates`. One that is not classified has no answer."""
    answers = _classify_downward(copies, options)
    errors = {key: each for key, each in answers.items() if each and copies.is_error(each)}
    unscored = [copies.untouched.is_correct and each.score is None for each in errors.values()]
    scored = copies.evaluator.scored(list(errors.values()), unscored)
    answers.update(zip(errors, scored, strict=True))
    return [
        {
            "seed": copies.photo.seed.number,
            "condition": name,
            "severity": severity,
            "predicted": render and render.predicted,
            "is_error": (name, severity) in errors,
            "score": render and render.score,
        }
        for (name, severity), render in sorted(answers.items())
    ]


def _classify_downward(
    copies: Copies, options: ScanOptions
) -> dict[tuple[str, float], Render | None]:
    """Go from the strongest severity to the mildest, for as long as a photo may be misread."""
    source = copies.evaluator.source
    names = choose_for_rates(copies.photo, source, options)
    shares = options.rate_severities[::-1]
    if not copies.untouched.is_correct:
        shares = shares[:1]  # it only tells how many errors a condition mends
    answers: dict[tuple[str, float], Render | None] = {}
    settled = set()
    for share in shares:
        changes = [(name, round(share * source.caps[name], 4)) for name in names]
        changes = [change for change in changes if change[1] and change not in answers]
        answers |= dict.fromkeys(changes)
        changes = [change for change in changes if change[0] not in settled]
        for change, render in zip(changes, copies.classify(changes), strict=True):
            answers[change] = render
            if is_right_between(copies.untouched, render, options.rate_margin):
                settled.add(change[0])
    return answers


def is_right_between(untouched: Render, changed: Render, margin: float | None) -> bool:
    """Return whether both are so clearly right that any milder change is taken to be right too.

    Equal margins, as of a model that returns only labels, say nothing of how near an error is.
    """
    before = compute_margin(untouched)
    after = compute_margin(changed)
    if margin is None or abs(before - after) < _SAME_MARGIN:
        return False
    return changed.is_correct and min(before, after) >= margin
