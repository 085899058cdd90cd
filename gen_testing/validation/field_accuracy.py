"""Tell a classifier's accuracy on the field photos, from the best evidence that there is."""

from typing import Literal, NamedTuple

import numpy as np

from gen_testing.runs import field_queries
from gen_testing.runs.run import Run
from gen_testing.stats.field_accuracy import refereed_interval
from gen_testing.validation.annotations import Annotations


class FieldAccuracy(NamedTuple):
    """The figures are None where they cannot be told, and `reason` then says why.

    Attributes:
        classes: The best known class of each of `read_field_photos`, or None.
    """

    accuracy: float | None
    interval: list[float] | None
    basis: Literal["labels", "people", "referee"] | None
    reason: str | None
    classes: list[int | None]


def tell_accuracy(run: Run, annotations: Annotations | None, origin: str | None) -> FieldAccuracy:
    photos = field_queries.read_field_photos(run.store)
    if not photos:
        return FieldAccuracy(None, None, None, "No field photo has been read yet.", [])
    labels = [photo.label for photo in photos]
    unlabelled = labels.count(None) / len(photos)
    trust = field_queries.read_trust(run.store)
    if unlabelled and not trust.is_trusted:
        return FieldAccuracy(None, None, None, trust.reason, labels)
    classes = [photo.likely_class for photo in photos]
    agrees = np.transpose([photo.answers for photo in photos]) == classes
    units = np.array([photo.unit for photo in photos])
    errors = unlabelled * trust.error, unlabelled * trust.possible_error
    interval = refereed_interval(agrees, units, *errors)
    basis: Literal["labels", "referee"] = "referee" if unlabelled else "labels"
    return FieldAccuracy(float(agrees[0].mean()), interval, basis, None, classes)
