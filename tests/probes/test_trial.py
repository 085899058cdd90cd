"""The steps that probes share, on renders that are made up."""

import numpy as np

from gen_testing.probes.trial import Arm, Render, Trial, advance
from gen_testing.sources.recipe import Seed

ARM = Arm("first-flip", "adaptive", None, "global", None)


def test_the_referee_gets_a_rounds_accepted_sources_in_one_call_and_nothing_else():
    calls = []

    def are_valid_sources(renders):
        calls.append([(render.recipe.seed.number, render.recipe.psi) for render in renders])
        return [render.recipe.seed.number != 1 or render.recipe.psi < 1 for render in renders]

    def classify(recipes):
        pixels = np.zeros((8, 8, 1), np.uint8)
        return [Render(r, pixels, np.ones(1), 0, 1, r.seed.number != 2, False) for r in recipes]

    def search(trial):
        if (yield from trial.accept(None)):
            yield trial.recipe(0.1)

    trials = [
        Trial(Seed(0, number), ARM, (1.0, 0.5), are_valid_sources=are_valid_sources)
        for number in range(4)
    ]
    advance([(trial, search(trial)) for trial in trials], classify)
    assert calls == [[(0, 1.0), (1, 1.0), (3, 1.0)], [(1, 0.5)]]
    assert [trial.outcome for trial in trials] == ["accepted", "salvaged", "rejected", "accepted"]
    assert [trial.renders for trial in trials] == [2, 3, 2, 2]
