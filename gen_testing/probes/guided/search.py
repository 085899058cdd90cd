"""The guided search of one seed, and the state that the seeds of a block share."""

import math
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gen_testing.images import Pixels
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.step import Floats, Gradients, Stepper
from gen_testing.probes.screening import measure_change
from gen_testing.probes.trial import Flip, Render, Trial
from gen_testing.sources.protocol import SupportsLatent
from gen_testing.sources.recipe import LatentOffset, Recipe

_MOMENTUM = 0.35
_RUNGS = 3  # of the ladder, that a seed may try
_AVOIDED = 32  # of a class's latest finds

_T = TypeVar("_T")
_Steps = Generator[Any, Any, _T]  # a recipe gets a Render back, and a Query an Evaluation

_OTHER_CLASSES = 0.3  # how much the bandit counts their attempts
_PRIOR_RATE, _PRIOR_ATTEMPTS = 0.7, 4  # each ψ starts with 4 attempts at the rate 0.7·ψ
_EXPLORATION = 0.1


class Query(NamedTuple):
    recipe: Recipe
    avoid: tuple[tuple[Pixels, float], ...] = ()  # earlier finds, and how far to stay from each
    extra_margin: float = 0  # added to the logit that the referee's networks must give the class
    needs_grads: bool = True
    pixel_grad: Floats | None = None  # of the previous evaluation


class Evaluation(NamedTuple):
    render: Render
    is_solution: bool  # it is the wanted flip, and within all limits
    margin: float  # of the right answer over the wanted one, in logits; below 0 for a flip
    constraint_margin: float  # in logits, to the nearest limit that a find must keep
    grads: Gradients | None = None  # None for a solution
    nudges: int = 0  # further images that the classifier was asked about


class BlockSearch:
    def __init__(self, options: GuidedOptions, space: SupportsLatent, min_score: float) -> None:
        self._options = options
        self._min_score = min_score
        self._shape = space.layers, space.z_dim
        self._bandit = PsiBandit()
        self._stepper = Stepper(options.step)
        # By class and integer: the find and its source.
        self._finds: dict[int, dict[int, tuple[Pixels, Pixels]]] = defaultdict(dict)

    def search(self, trial: Trial) -> _Steps[None]:
        budget = self._options.budget
        patience = self._options.patience
        assert budget and patience
        trial.budget = budget
        label = trial.seed.label
        if trial.arm.psi is not None or label == self._options.target_class:
            source = yield from trial.accept(trial.arm.psi)
            if source and label != self._options.target_class:
                yield from self._optimize(trial, source, budget)
            return

        untried = list(thin_ladder(trial.ladder))
        while untried and trial.can_render:
            psi = self._bandit.choose(label, untried)
            untried.remove(psi)
            source = yield from trial.accept(None, highest=psi)
            steps = patience if untried else budget
            won = source is not None and (yield from self._optimize(trial, source, steps))
            self._bandit.record(label, psi, won=won)
            if won:
                return

    def _optimize(self, trial: Trial, source: Render, steps: int) -> _Steps[bool]:
        """Take up to `steps` steps from `source`, and return whether that gave a find."""
        moves, step = np.zeros((2, *self._shape), dtype=np.float32)
        query = Query(source.recipe)
        for _ in range(steps):
            if not trial.can_render:
                break
            recipe = source.recipe._replace(offset=LatentOffset.by(moves))
            query = query._replace(recipe=recipe, avoid=self._earlier_finds(source))
            evaluation: Evaluation = yield query
            trial.nudges += evaluation.nudges
            grads = evaluation.grads
            if grads:
                move = self._stepper.step(evaluation.margin, evaluation.constraint_margin, grads)
                step = move + _MOMENTUM * step
                moves = (moves + step).clip(-1000, 1000)
                query = query._replace(pixel_grad=grads.pixel_grad)
            elif not self._passes_referee(evaluation):  # the user's members score it too low
                extra_margin = query.extra_margin + max(evaluation.constraint_margin, 0) + 1
                query = query._replace(extra_margin=extra_margin)
            elif self._record_if_new(source, evaluation.render):
                yield from self._shrink_and_keep(trial, source, evaluation.render, query)
                return True
        return False

    def _shrink_and_keep(
        self, trial: Trial, source: Render, find: Render, asked: Query
    ) -> _Steps[None]:
        """Shrink the find toward its source by bisection, and record it."""
        near = 0.0
        far = 1.0
        inner = source
        offset = asked.recipe.offset
        assert offset is not None
        for _ in range(self._options.shrink_steps):
            if not trial.can_render:
                break
            share = (near + far) / 2
            recipe = source.recipe._replace(offset=offset._replace(share=share))
            evaluation: Evaluation = yield Query(
                recipe, extra_margin=asked.extra_margin, needs_grads=False
            )
            if self._passes_referee(evaluation) and self._record_if_new(source, evaluation.render):
                far = share
                find = evaluation.render
            else:
                near = share
                inner = evaluation.render if evaluation.render.is_correct else inner
        trial.flips.append(Flip(find, source, inner, measure_change(source.pixels, find.pixels)))

    def _passes_referee(self, evaluation: Evaluation) -> bool:
        return evaluation.is_solution and (evaluation.render.score or 0) >= self._min_score

    def _record_if_new(self, source: Render, find: Render) -> bool:
        """Remember the find, unless it is too close to an earlier one."""
        earlier = self._earlier_finds(source)
        if any(_distance(find.pixels, other) < least for other, least in earlier):
            return False
        seed = source.recipe.seed
        self._finds[seed.label][seed.number] = find.pixels, source.pixels
        return True

    def _earlier_finds(self, source: Render) -> tuple[tuple[Pixels, float], ...]:
        seed = source.recipe.seed
        others = [pair for n, pair in self._finds[seed.label].items() if n != seed.number]
        return tuple(
            (find, self._options.apart * _distance(source.pixels, its_source))
            for find, its_source in others[-_AVOIDED:]
        )


def thin_ladder(ladder: tuple[float, ...]) -> tuple[float, ...]:
    return ladder[:: math.ceil(len(ladder) / _RUNGS)]


def _distance(a: Pixels, b: Pixels) -> float:
    return math.sqrt(np.square(a.astype(np.int32) - b).sum())


class PsiBandit:
    """Deterministic bandit that picks ψ by its success rate, plus a bonus if it is seldom tried."""

    def __init__(self) -> None:
        self._begun: Counter[float] = Counter()
        self._ended: Counter[tuple[float, int | None]] = Counter()  # None: over all classes
        self._won: Counter[tuple[float, int | None]] = Counter()

    def choose(self, label: int, among: Sequence[float]) -> float:
        def value(psi: float) -> float:
            won, ended = (
                counts[psi, label] + _OTHER_CLASSES * (counts[psi, None] - counts[psi, label])
                for counts in (self._won, self._ended)
            )
            rate = (won + _PRIOR_ATTEMPTS * _PRIOR_RATE * psi) / (ended + _PRIOR_ATTEMPTS)
            return rate + _EXPLORATION / math.sqrt(1 + self._begun[psi])

        chosen = max(among, key=value)
        self._begun[chosen] += 1
        return chosen

    def record(self, label: int, psi: float, *, won: bool) -> None:
        for key in ((psi, label), (psi, None)):
            self._ended[key] += 1
            self._won[key] += won
