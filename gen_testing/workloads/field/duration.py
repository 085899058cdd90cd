"""Estimate how long the field photos take."""

import time

from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.schema import Settings
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs import field_queries
from gen_testing.runs.store import Store
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note
from gen_testing.workloads.photos.duration import format_duration

BLOCK_PHOTOS = 16
_QUERIES = 3  # for one photo, since the stability of a candidate takes six
_TIMED = 2


def estimate_seconds(
    classifier: Classifier, referee: LoadedReferee | None, sample: Pixels
) -> float:
    """Return the time for one photo."""
    pixels = sample[:_TIMED]
    began = time.perf_counter()
    classifier.probabilities(pixels.repeat(_QUERIES, axis=0))
    if referee:
        referee.scores(pixels, [0] * len(pixels))
    return (time.perf_counter() - began) / len(pixels)


def announce(
    store: Store, settings: Settings, evaluator: Evaluator, sample: Pixels, available: int
) -> None:
    had = len(field_queries.read_field_photos(store))
    new = len(settings.field_seeds) - had
    if new <= 0:
        note(f"The run already holds {format_count(had, 'field photo')}.")
        return
    seconds = new * estimate_seconds(evaluator.classifier, evaluator.referee, sample)
    note(
        f"Reading {new:,}{' more' if had else ''} of {available:,} field photos. That will take "
        f"about {format_duration(seconds)}."
    )
