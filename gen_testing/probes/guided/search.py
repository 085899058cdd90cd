"""The guided search of one seed, and what the seeds of a block learn from each other."""

import math
from collections import defaultdict
from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np

from gen_testing.images import Pixels
from gen_testing.probes.guided.bandit import Payoff
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.queries import Question, Reading
from gen_testing.probes.guided.step import Stepper
from gen_testing.probes.screening import measures
from gen_testing.probes.trial import Flip, Render, Trial
from gen_testing.sources.recipe import Renderer, Steer

_MOMENTUM = 0.35
_RUNGS = 3  # of the ladder, that the bandit chooses among
_AVOIDED = 32  # of a class's latest finds

_T = TypeVar("_T")
_Steps = Generator[Any, Any, _T]  # a recipe is sent its render, and a question its reading


class BlockSearch:
    def __init__(self, options: GuidedOptions, renderer: Renderer, min_score: float) -> None:
        self._options, self._min_score = options, min_score
        self._shape = renderer.layers, renderer.z_dim
        self._payoff = Payoff()
        self._stepper = Stepper(options.step)
        # By class and integer: the find and its source.
        self._found: dict[int, dict[int, tuple[Pixels, Pixels]]] = defaultdict(dict)

    def search(self, trial: Trial) -> _Steps[None]:
        trial.budget, label = self._options.budget, trial.seed.label
        if trial.arm.psi is not None or label == self._options.target_class:
            source = yield from trial.accept(trial.arm.psi)
            if source and label != self._options.target_class:
                yield from self._climb(trial, source, self._options.budget)
            return

        untried = list(trial.ladder[:: math.ceil(len(trial.ladder) / _RUNGS)])
        while untried and trial.can_render:
            untried.remove(psi := self._payoff.choose(label, untried))
            source = yield from trial.accept(None, highest=psi)
            steps = self._options.patience if untried else self._options.budget
            won = source is not None and (yield from self._climb(trial, source, steps))
            self._payoff.record(label, psi, won=won)
            if won:
                return

    def _climb(self, trial: Trial, source: Render, steps: int) -> _Steps[bool]:
        """True if it ends in a find."""
        moves, step = np.zeros((2, *self._shape), dtype=np.float32)
        question = Question(source.recipe)
        for _ in range(steps):
            if not trial.can_render:
                break
            recipe = source.recipe._replace(steer=Steer.by(moves))
            question = question._replace(recipe=recipe, avoid=self._avoided(source))
            reading: Reading = yield question
            trial.nudges += reading.nudges
            if slopes := reading.slopes:
                step = self._stepper.step(reading.lead, reading.slack, slopes) + _MOMENTUM * step
                moves, question = (
                    (moves + step).clip(-1000, 1000),
                    question._replace(hint=slopes.hint),
                )
            elif not self._is_scored_well(reading):  # the user's own members doubt it
                question = question._replace(bar=question.bar + max(reading.slack, 0) + 1)
            elif self._claim(source, reading.render):
                yield from self._keep(trial, source, reading.render, question)
                return True
        return False

    def _keep(self, trial: Trial, source: Render, find: Render, asked: Question) -> _Steps[None]:
        """First shrink the find toward its source, by bisection, while it stays a find."""
        near, far, inner, steer = 0.0, 1.0, source, asked.recipe.steer
        assert steer is not None
        for _ in range(self._options.shrink_steps):
            if not trial.can_render:
                break
            share = (near + far) / 2
            recipe = source.recipe._replace(steer=steer._replace(share=share))
            reading: Reading = yield Question(recipe, bar=asked.bar, wants_slopes=False)
            if self._is_scored_well(reading) and self._claim(source, reading.render):
                far, find = share, reading.render
            else:
                near, inner = share, reading.render if reading.render.is_correct else inner
        trial.flips.append(Flip(find, source, inner, measures(source.pixels, find.pixels)))

    def _is_scored_well(self, reading: Reading) -> bool:
        return reading.has_arrived and (reading.render.score or 0) >= self._min_score

    def _claim(self, source: Render, find: Render) -> bool:
        """Note the find, unless it repeats another, which may have been made in this very round."""
        if any(_distance(find.pixels, other) < least for other, least in self._avoided(source)):
            return False
        seed = source.recipe.seed
        self._found[seed.label][seed.number] = find.pixels, source.pixels
        return True

    def _avoided(self, source: Render) -> tuple[tuple[Pixels, float], ...]:
        seed = source.recipe.seed
        others = [pair for n, pair in self._found[seed.label].items() if n != seed.number]
        return tuple(
            (find, self._options.apart * _distance(source.pixels, its_source))
            for find, its_source in others[-_AVOIDED:]
        )


def _distance(a: Pixels, b: Pixels) -> float:
    return math.sqrt(np.square(a.astype(np.int32) - b).sum())
