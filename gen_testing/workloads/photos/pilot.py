"""Choose from a scan's first photos the margin of a find, the conditions' order and the donors."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.racing import measure_lead
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import compute_margin
from gen_testing.sources.conditions import CONDITIONS, measure_light
from gen_testing.sources.photos import Donor, Photo, PhotoSource
from gen_testing.sources.recipe import Seed

_MARGIN_SHARE = 0.25  # of the median lead on untouched photos
_WIDE_SHARE = 1.1
_MAX_MARGIN = 2.5  # in logits
_PILOT_PHOTOS = 6
_WANDERS = 1.5  # deviations of the lead from a straight line, halfway to a condition's cap
_DONORS_PER_CLASS = 4


class FirstPhotos(NamedTuple):
    """The first photos of a scan, with the classifier's answers."""

    files: list[str]
    pixels: Pixels
    labels: NDArray[np.int64]  # their own, or else the classifier's answers
    probabilities: NDArray[np.float64]

    @classmethod
    def classify(cls, setup: ClassifierSetup) -> "FirstPhotos":
        items = setup.items[: len(setup.sample)]
        probabilities = setup.classifier.precise_probabilities(setup.sample)
        given = np.array([item.label for item in items])
        labels = probabilities.argmax(axis=1) if setup.is_unlabelled else given
        return cls([item.name for item in items], setup.sample, labels, probabilities)

    @property
    def is_right(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) == self.labels)

    @property
    def usual_lead(self) -> float:
        """The median lead of the top class over the second, in logits."""
        return measure_lead(np.log(self.probabilities + 1e-100))

    @property
    def find_margin(self) -> float:
        """The lead that a find needs."""
        margin = min(_MARGIN_SHARE * self.usual_lead, _MAX_MARGIN)
        return round(margin, 1) or float(f"{margin:.1g}")

    @property
    def wide_lead(self) -> float:
        """The lead beyond which a photo is seldom broken by a condition that does little harm."""
        return float(f"{_WIDE_SHARE * self.usual_lead:.3g}")


class Pilot(NamedTuple):
    """What a few photos show under every condition.

    Attributes:
        priorities: By condition, from its harm to them.
        rate_margin: The lead from which the way to a stronger severity seldom hides an error.
    """

    priorities: dict[str, float]
    rate_margin: float
    query_seconds: float


def run_pilot(
    source: PhotoSource, classifier: Classifier, settings: Settings, first: FirstPhotos
) -> Pilot:
    began = time.perf_counter()
    rows = np.argsort(~first.is_right, kind="stable")[:_PILOT_PHOTOS]
    source = source.with_photos(first.pixels[rows])
    evaluator = Evaluator(source, classifier, settings.acceptance, settings.search.margin)
    drops = []
    wanders = []
    for row in rows:
        start = Photo(Seed(int(first.labels[row]), 0), "", "", first.pixels[row]).recipe
        recipes = [
            start.replace(conditions={name: share * source.caps[name]})
            for share in (1, 0.5)
            for name in source.conditions
        ]
        margins = np.clip(list(map(compute_margin, evaluator.classify([start, *recipes]))), -20, 20)
        strongest, halfway = margins[1:].reshape(2, -1)
        drops.append((margins[0] - strongest).clip(0))
        wanders += list(halfway - (margins[0] + strongest) / 2)
    for name, recipe in zip(source.conditions, recipes, strict=False):
        if name not in CONDITIONS and not np.array_equal(*source.render([recipe, recipe])):
            raise InputError(
                f"The condition {name} draws another image each time, so its finds could not be "
                "drawn again. Take its random numbers from its argument `rng`."
            )
    harm = np.mean(drops, axis=0)
    # The floor gives a condition that happened to spare these photos its turn at being first.
    priorities = harm / max(harm.max(initial=0), 1e-6) + 0.1
    wander = float(np.sqrt(np.mean(np.square(wanders or [0]))))
    return Pilot(
        dict(zip(source.conditions, priorities.round(1).tolist(), strict=True)),
        max(round(_WANDERS * wander, 1), first.find_margin),
        (time.perf_counter() - began) / (len(rows) * (len(recipes) + 1)),
    )


def choose_donors(first: FirstPhotos) -> Iterator[Donor]:
    for label in np.unique(first.labels).tolist():
        for row in np.flatnonzero(first.labels == label)[:_DONORS_PER_CLASS]:
            yield Donor(label=label, file=first.files[row], light=measure_light(first.pixels[row]))
