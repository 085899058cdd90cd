"""Measure a classifier on real images at the size that it takes, not at the generator's."""

import math
import statistics
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.data.dataset import Dataset
from gen_testing.data.decoding import sample_sizes
from gen_testing.data.reader import DataReader

NOTABLE_GAIN = 0.07  # in accuracy
FITS = {"crop": "cropped to a square", "stretch": "stretched to a square", "pad": "padded"}

_MAX_SIDE = 512
_LEAST_GAIN = 0.03  # of one way to fit or resize the images over another


class Measurement(NamedTuple):
    """A classifier's answers on real images."""

    classifier: Classifier  # set up for images of this size
    images: Dataset  # only of the classes that it can predict
    fit: str
    is_right: NDArray[np.bool_]

    @property
    def accuracy(self) -> float:
        return float(self.is_right.mean()) if len(self.is_right) else 0

    def is_better_than(self, other: "Measurement") -> bool:
        """McNemar's test at two standard deviations, so that chance seldom changes a setting."""
        if len(self.is_right) != len(other.is_right):
            return False
        wins = (self.is_right & ~other.is_right).sum()
        losses = (other.is_right & ~self.is_right).sum()
        is_notable = self.accuracy - other.accuracy >= _LEAST_GAIN
        return bool(is_notable and wins - losses > 2 * math.sqrt(wins + losses))


def _find_right(classifier: Classifier, data: Dataset, rows: Any) -> NDArray[np.bool_]:
    if not len(labels := data.labels[rows]):
        return np.zeros(0, bool)
    return np.asarray(classifier.predictions(classifier.probabilities(data.images[rows])) == labels)


class RealImages:
    """A few held-out images of each class. Use it while `source` is open."""

    def __init__(
        self,
        source: DataReader,
        size: int,
        channels: int,
        per_class: int,
        classes: list[int] | None = None,
    ) -> None:
        self.size = size  # of the generator's images
        self._source, self._channels, self._per_class = source, channels, per_class
        self._classes = classes  # None: all
        self._read: dict[tuple[int, str], Dataset] = {}

    @cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        return sample_sizes(self._source.listings[self._source.held_out_split]) or [(1, 1)]

    @property
    def side(self) -> int:
        """The usual length of the images' longer side, up to a limit."""
        return min(int(statistics.median(long for _, long in self._sizes)), _MAX_SIDE)

    @property
    def are_square(self) -> bool:
        return all(short == long for short, long in self._sizes)

    def read(self, fit: str, side: int | None = None) -> Dataset:
        """Return the images as squares of `side`, by default the generator's."""
        key, source = (side or self.size, fit), self._source
        if key not in self._read:
            self._read[key] = source.read(
                source.held_out_split,
                key[0],
                self._channels,
                fit,
                self._per_class,
                classes=self._classes,
                quiet=bool(self._read),
            )
        return self._read[key]

    def measure(self, classifier: Classifier, fit: str, side: int | None = None) -> Measurement:
        """Classify the images, by default with as much of their detail as the model takes."""
        classifier, kept = self.prepare(classifier, fit, side)
        return Measurement(classifier, kept, fit, _find_right(classifier, kept, slice(None)))

    def prepare(
        self, classifier: Classifier, fit: str, side: int | None = None
    ) -> tuple[Classifier, Dataset]:
        """Return the images that `measure` classifies, and the classifier for their size."""
        taken = max(classifier.options.resize or [self.size])
        data = self.read(fit, side or max(min(taken, self.side), self.size))
        rows = np.isin(data.labels, classifier.classes)
        kept = Dataset(data.images[rows], data.labels[rows], data.names)
        if rows.any() and kept.images.shape[1] != self.size:
            classifier = Classifier(
                classifier.adapter, classifier.options, classifier.names, kept.images[:2]
            )
        return classifier, kept

    def _may_be_better(self, classifier: Classifier, fit: str, now: Measurement) -> bool:
        """Try the errors first: a fit that mends few of them cannot be clearly better."""
        classifier, kept = self.prepare(classifier, fit)
        if len(kept.labels) != len(now.is_right):
            return False
        wins = _find_right(classifier, kept, ~now.is_right).sum()
        return bool(wins > 4 and wins >= _LEAST_GAIN * len(kept.labels))

    def best_fit(self, classifier: Classifier, now: Measurement) -> Measurement:
        """Return `now`, unless another value of data.fit is clearly better."""
        if now.accuracy > 1 - _LEAST_GAIN or self.are_square:
            return now
        fits = [fit for fit in FITS if fit != now.fit and self._may_be_better(classifier, fit, now)]
        others = [self.measure(classifier, fit) for fit in fits]
        best = max(others, key=lambda other: other.accuracy, default=now)
        return best if best.is_better_than(now) else now

    def shrinking_warning(self, classifier: Classifier, full: Measurement) -> str | None:
        """Say so if the generator's size alone costs the classifier accuracy."""
        if full.images.images.shape[1] == self.size:
            return None
        small = self.measure(classifier, full.fit, self.size)
        if full.accuracy - small.accuracy < NOTABLE_GAIN or not full.is_better_than(small):
            return None
        return (
            f"The classifier reads {full.accuracy:.0%} of real images as their class, but "
            f"{small.accuracy:.0%} once they are shrunk to the generator's {self.size}×"
            f"{self.size}. Some candidates will come from that loss of detail alone. A generator "
            "with a larger data.image_size avoids this, and takes longer to train."
        )
