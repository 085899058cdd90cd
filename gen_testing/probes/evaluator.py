"""Render, classify and score the recipes of every probe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.probes.options import Acceptance
from gen_testing.probes.trial import Render
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.recipe import Recipe, Seed

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier


@dataclass
class Evaluator:
    source: LoadedSource
    classifier: "Classifier"
    acceptance: Acceptance
    margin: float
    referee: LoadedReferee | None = None
    min_score: float = 0
    draws: Mapping[Seed, tuple[Pixels, float]] = field(default_factory=dict)  # with their scores

    def name_classes(
        self, starts: Sequence[Recipe], among: Sequence[int]
    ) -> tuple["Evaluator", list[Recipe]]:
        """Give each free draw the class that the referee sees. The result remembers its scores."""
        assert self.referee is not None
        pixels = self.source.render(starts)
        labels, scores = self.referee.name_classes(pixels, among)
        named = [start.with_label(n) for start, n in zip(starts, labels.tolist(), strict=True)]
        scored = zip(pixels, scores.tolist(), strict=True)
        draws = dict(zip((start.seed for start in named), scored, strict=True))
        return replace(self, draws=draws), named

    def has_class(self, seed: Seed) -> bool:
        """A free draw has none if the referee is not sure what it shows."""
        return seed not in self.draws or self.draws[seed][1] >= self.min_score

    def suits_threads(self) -> bool:
        """Whether the models are so small that threads gain most by each taking its own images."""
        is_shared = self.referee is None or self.referee.suits_threads
        return is_shared and self.classifier.adapter.suits_threads and self.source.suits_threads()

    def evaluate(self, recipes: Sequence[Recipe], *, scored: bool = False) -> list[Render]:
        """Render and classify the recipes. With `scored`, the referee also scores the flips."""
        renders = self.with_rivals(self.classify(recipes))
        return self.scored(renders, [r.is_flip for r in renders]) if scored else renders

    def classify(self, recipes: Sequence[Recipe]) -> list[Render]:
        """Render and classify the recipes. An error counts only after `with_rivals`."""
        pixels = self.source.render(recipes)
        return self._to_renders(recipes, pixels, self.classifier.probabilities(pixels))

    def judge(
        self, recipes: Sequence[Recipe], pixels: Pixels, probabilities: NDArray[np.float32]
    ) -> list[Render]:
        return self.with_rivals(self._to_renders(recipes, pixels, probabilities))

    def with_rivals(self, renders: Sequence[Render]) -> list[Render]:
        """Try the errors under each rival preprocessing. One that is mended there is no flip."""
        rows = [row for row, render in enumerate(renders) if render.is_doubtful is None]
        checked = list(renders)
        if not rows:
            return checked
        pixels = np.stack([renders[row].pixels for row in rows])
        labels = np.array([renders[row].recipe.seed.label for row in rows])
        are_wrong = self.classifier.are_wrong_for_rivals(pixels, labels).tolist()
        for row, is_wrong in zip(rows, are_wrong, strict=True):
            is_flip = renders[row].is_flip and is_wrong
            checked[row] = renders[row]._replace(is_flip=is_flip, is_doubtful=not is_wrong)
        return checked

    def _to_renders(
        self, recipes: Sequence[Recipe], pixels: Pixels, probabilities: NDArray[np.float32]
    ) -> list[Render]:
        labels = np.array([recipe.seed.label for recipe in recipes])
        predicted = self.classifier.predictions(probabilities)
        top = probabilities.max(axis=1)
        correct = predicted == labels
        sure = self.acceptance.is_sure(probabilities)
        flipped = top - probabilities[np.arange(len(labels)), labels] >= self.margin
        has_rivals = bool(self.classifier.options.rivals)
        doubtful = [None if has_rivals and not right else False for right in correct.tolist()]
        of_classes = probabilities[:, : len(self.classifier.names)]
        # Copies, or each image that a probe keeps would hold on to its whole batch.
        return list(
            map(
                Render,
                recipes,
                map(np.copy, pixels),
                map(np.copy, of_classes),
                predicted.tolist(),
                top.tolist(),
                (correct & sure).tolist(),
                flipped.tolist(),
                repeat(None),
                doubtful,
            )
        )

    def are_valid_sources(self, renders: list[Render]) -> list[bool]:
        """Ask the referee about all these sources at once, if acceptance depends on it."""
        if not self.acceptance.by_referee:
            return [True] * len(renders)
        if self.referee and self.acceptance.quick and self.referee.has_shifts:
            pixels = np.stack([render.pixels for render in renders])
            labels = [render.recipe.seed.label for render in renders]
            scores = self.referee.unshifted_scores(pixels, labels)
            return [score >= self.min_score for score in scores.tolist()]
        scored = self.scored(renders, [True] * len(renders))
        return [(render.score or 0) >= self.min_score for render in scored]

    def measure_stability(self, images: Sequence[Pixels], labels: Sequence[int]) -> list[float]:
        from gen_testing.probes.stability import measure_stability  # imports torch

        if not images:
            return []
        return list(map(float, measure_stability(self.classifier, np.stack(images), labels)))

    def scored(self, renders: Sequence[Render], wanted: Sequence[bool]) -> list[Render]:
        if self.draws:
            renders = list(map(self._with_known_score, renders))
            wanted = [w and render.score is None for render, w in zip(renders, wanted, strict=True)]
        chosen = list(compress(renders, wanted))
        if not chosen or self.referee is None:
            return list(renders)
        labels = [render.recipe.seed.label for render in chosen]
        pixels = np.stack([render.pixels for render in chosen])
        originals = self.source.originals([render.recipe for render in chosen])
        if originals is None:
            scores = iter(self.referee.scores(pixels, labels).tolist())
        else:
            scores = iter(self.referee.score_changes(pixels, labels, originals).tolist())
        return [
            render._replace(score=next(scores)) if is_wanted else render
            for render, is_wanted in zip(renders, wanted, strict=True)
        ]

    def _with_known_score(self, render: Render) -> Render:
        pixels, score = self.draws[render.recipe.seed]
        return render._replace(score=score) if np.array_equal(pixels, render.pixels) else render
