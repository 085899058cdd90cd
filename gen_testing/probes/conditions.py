"""The probes for sources with conditions: one condition, a combination, and a donor's light."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.seed_search import ConditionOptions, SeedSearch, Steps
from gen_testing.probes.trial import Render, Trial, advance, compute_margin
from gen_testing.sources.conditions import DONOR
from gen_testing.sources.recipe import Mix, Recipe, Seed

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_MAX_REJECTED = 3  # finds that fail screening, after which the seed is given up
_SURE_SCORE = 0.7  # from the referee, for each find of a seed that has several

_MAX_CONDITIONS = 3  # in a combination
_WITHIN_REACH = 2  # times `min_margin`: the lead that may remain if the conditions' harms add up

_DONORS = 2  # that are tried for a seed


class SeverityOptions(ConditionOptions):
    max_finds: int = Field(default=1, ge=1, le=100)  # for a seed, each in groups of its own


class CombinationOptions(SeverityOptions):
    attempts: int = Field(default=2, ge=1, le=100)  # that may fail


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
    """Classify each recipe. A render gets the rivals' answers if it lacks them, or else a score.

    Scores wait until nothing else is asked for, so that they share a batch.
    """
    recipes = [request for request in requests if isinstance(request, Recipe)]
    renders = [request for request in requests if isinstance(request, Render)]
    if not recipes and all(render.is_doubtful is not None for render in renders):
        return evaluator.scored(renders, [True] * len(renders))
    classified = iter(evaluator.classify(recipes) if recipes else ())
    checked = iter(evaluator.with_rivals(renders))
    return [next(classified if isinstance(request, Recipe) else checked) for request in requests]


def _is_sure(find: Render) -> bool:
    return find.score is None or find.score >= _SURE_SCORE


def _wants_more(finds: Sequence[Render], options: SeverityOptions) -> bool:
    """After a doubtful find, further ones of its seed would be as doubtful."""
    return len(finds) < options.max_finds and all(map(_is_sure, finds))


class Severity(ConditionProbe):
    """Tries one condition after another, and bisects the severity of those that break.

    It keeps up to `max_finds`, each under another kind of condition, for as long as the referee
    is sure of them. A source with a find or a wide lead gets only the most harmful
    conditions, and those that will be classified anyway.
    """

    name = "severity"
    defaults = SeverityOptions()

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        assert isinstance(seed.options, SeverityOptions)
        finds: list[Render] = []
        for name in seed.order_conditions():
            if seed.get_group(name) in seed.list_groups(finds):
                continue
            if finds and not seed.is_promising(name):
                continue
            recipe_at = partial(seed.recipe, seed.at_cap(name))
            render = yield from seed.render(recipe_at(1))
            if not seed.is_broken(render):
                continue
            find = yield from seed.bisect(recipe_at, render)
            find = yield from seed.score(find)
            if finds and not _is_sure(find):
                return
            if (yield from seed.keep(find, source)):
                finds.append(find)
            rejected = len(seed.trial.flips) - len(finds)
            if not _wants_more(finds, seed.options) or rejected == _MAX_REJECTED:
                return


class Combination(ConditionProbe):
    """Combines the two or three conditions that hurt most, of groups that have no find yet."""

    name = "combination"
    defaults = CombinationOptions()

    def search(self, seed: SeedSearch, source: Render) -> Steps[None]:
        assert isinstance(seed.options, CombinationOptions)
        flips = [flip for other in seed.trial.earlier for flip in other.flips]
        finds = [flip.render for flip in flips if flip.is_candidate]
        if not _wants_more(finds, seed.options):
            return
        ranked = yield from _rank_conditions(seed, may_try=not finds)
        failures = 0
        while failures < seed.options.attempts and _wants_more(finds, seed.options):
            taken = seed.list_groups(finds)
            ranked = [name for name in ranked if seed.get_group(name) not in taken]
            is_first = not finds and not failures
            render = yield from _combine(seed, ranked, is_first=is_first)
            if render:
                find = yield from _shrink(seed, render)
                find = yield from seed.score(find)
                if finds and not _is_sure(find):
                    return
                if (yield from seed.keep(find, source)):
                    finds.append(find)
                    continue
            failures += 1
            ranked = ranked[1:]


def _rank_conditions(seed: SeedSearch, *, may_try: bool) -> Steps[list[str]]:
    """Return those that do not break the seed alone, the most harmful first."""
    margins = {}
    for name in seed.list_conditions():
        recipe = seed.recipe(seed.at_cap(name))
        if may_try or recipe in seed.trial.cache:
            render = yield from seed.render(recipe)
            if not seed.is_broken(render):
                margins[name] = compute_margin(render)
    return sorted(margins, key=margins.__getitem__)


def _combine(seed: SeedSearch, ranked: Sequence[str], *, is_first: bool) -> Steps[Render | None]:
    """Return the seed under the first conditions of different groups, if they break it."""
    by_group: dict[str, str] = {}
    for name in ranked:
        by_group.setdefault(seed.get_group(name), name)
    worst = list(by_group.values())[:_MAX_CONDITIONS]
    may_skip = seed.options.interpolate and not is_first
    reach = _WITHIN_REACH * seed.options.min_margin
    # The two worst go first, since a third condition can also undo their harm.
    for count in range(2, len(worst) + 1):
        names = worst[:count]
        if may_skip and seed.estimate_margin(names) > reach:
            continue
        render = yield from seed.render(seed.recipe(seed.at_cap(*names)))
        if seed.is_broken(render):
            return render
    return None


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
