"""Choose from a scan's first photos the margin of a find, the conditions' order and the donors."""

import time
from collections.abc import Iterator

import numpy as np

from gen_testing.errors import InputError
from gen_testing.probes.conditions.base import compute_margin
from gen_testing.probes.evaluator import Evaluator
from gen_testing.search.photos.classifier_setup import ClassifierSetup
from gen_testing.sources.conditions import CONDITIONS, measure_light
from gen_testing.sources.photos import Donor, Photo, PhotoSetup, PhotoSource
from gen_testing.sources.recipe import Seed

_MARGIN_SHARE, _MARGIN_LIMITS = 0.25, (0.1, 2.5)  # of the median lead on untouched photos
_PILOT_PHOTOS = 6
_DONORS_PER_CLASS = 4


def choose_margin(found: ClassifierSetup) -> float:
    """Scale the margin of a find to the model's logits, as the effect of a small shift is."""
    second, top = np.sort(found.logs, axis=1)[:, -2:].T
    return round(float(np.clip(_MARGIN_SHARE * np.median(top - second), *_MARGIN_LIMITS)), 1)


def run_pilot(evaluator: Evaluator, found: ClassifierSetup, setup: PhotoSetup) -> float:
    """Set each condition's priority by its harm to a few photos. Return a query's seconds."""
    source, began = evaluator.source, time.perf_counter()
    assert isinstance(source, PhotoSource)
    rows = np.argsort(~found.is_right, kind="stable")[:_PILOT_PHOTOS]
    source.hold(found.pixels[rows])
    drops = []
    for row in rows:
        start = Photo(Seed(int(found.labels[row]), 0), "", "", found.pixels[row]).recipe
        recipes = [
            start.replace(conditions={name: source.caps[name]}) for name in source.conditions
        ]
        margins = np.clip(list(map(compute_margin, evaluator.evaluate([start, *recipes]))), -20, 20)
        drops.append((margins[0] - margins[1:]).clip(0))
    own = [recipe for recipe in recipes if recipe.conditions[0][0] not in CONDITIONS]
    for recipe in (r for r in own if not np.array_equal(*source.render([r, r]))):
        raise InputError(
            f"The condition {recipe.conditions[0][0]} draws another image each time, so its finds "
            "could not be drawn again. Take its random numbers from its argument `rng`."
        )
    harm = np.mean(drops, axis=0)
    # The floor gives a condition that happened to spare these photos its turn at being first.
    priorities = harm / max(harm.max(initial=0), 1e-6) + 0.1
    setup.priorities.update(zip(source.conditions, priorities.round(1).tolist(), strict=True))
    return (time.perf_counter() - began) / (len(rows) * (len(source.conditions) + 1))


def choose_donors(found: ClassifierSetup) -> Iterator[Donor]:
    for label in np.unique(found.labels).tolist():
        for row in np.flatnonzero(found.labels == label)[:_DONORS_PER_CLASS]:
            yield Donor(
                label=label, file=found.items[row].file, light=measure_light(found.pixels[row])
            )
