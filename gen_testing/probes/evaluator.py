"""The one judge: it renders, quantises, classifies and counts for every probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gen_testing.models.recipe import Recipe, Renderer
from gen_testing.probes.options import Acceptance, ProbeOptions
from gen_testing.probes.probe import Probe
from gen_testing.probes.trial import Render, Trial

if TYPE_CHECKING:
    from gen_testing.models.classifier import Classifier


@dataclass
class Evaluator:
    renderer: Renderer
    classifier: "Classifier"
    acceptance: Acceptance
    margin: float

    def evaluate(self, recipes: Sequence[Recipe]) -> list[Render]:
        pixels = self.renderer.render(recipes)
        probabilities = self.classifier.probabilities(pixels)
        labels = np.array([recipe.seed.label for recipe in recipes])
        predicted = self.classifier.predictions(probabilities)
        top = probabilities.max(axis=1)
        correct = predicted == labels
        sure = self.acceptance.is_sure(probabilities)
        flipped = top - probabilities[np.arange(len(labels)), labels] >= self.margin
        # Copies, or each image that a probe keeps would hold on to its whole batch.
        of_classes = probabilities[:, : len(self.classifier.names)]
        columns = map(np.copy, pixels), map(np.copy, of_classes), predicted.tolist(), top.tolist()
        return list(map(Render, recipes, *columns, (correct & sure).tolist(), flipped.tolist()))

    def search(self, probe: Probe[Any], options: ProbeOptions, trials: Sequence[Trial]) -> None:
        """Advance all trials together, one render each a round, until the last one ends."""
        active = [(trial, probe.search(trial, options)) for trial in trials]
        answers: list[Any] = [None] * len(active)
        while active:
            waiting, recipes = [], []
            for (trial, steps), answer in zip(active, answers, strict=True):
                try:
                    recipes.append(steps.send(answer))
                except StopIteration:
                    continue
                trial.renders += 1
                waiting.append((trial, steps))
            active, answers = waiting, self.evaluate(recipes) if recipes else []
