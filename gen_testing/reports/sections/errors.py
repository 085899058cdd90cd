"""Accuracy by class, and confusions, of photos that nobody has changed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.reports.counts import Pair
from gen_testing.reports.figures import ClassIndex, Figures
from gen_testing.reports.sections.base import THUMBNAILS
from gen_testing.reports.wording import format_table
from gen_testing.stats.proportions import clustered_interval, span_intervals
from gen_testing.utils.formatting import format_percent, format_percent_range

_SHOWN_CLASSES = 6
_TERMINAL_CONFUSIONS = 3
_WIDE = 0.05
_PRIOR_PHOTOS = 4  # with the overall accuracy, so that one unlucky photo makes no class the worst


class ClassAccuracy(Figures):
    label: ClassIndex
    name: str
    photos: int
    units: int
    right: int
    accuracy: float
    accuracy_interval: list[float]

    @property
    def percents(self) -> "Percents":
        return format_accuracy(self.accuracy, self.accuracy_interval)


class Confusion(Figures):
    """The photos of one class that get one wrong answer. `images` are the keys of a few."""

    label: ClassIndex
    predicted: int
    predicted_name: str
    name: str
    photos: int
    images: list[str]


class Misread(NamedTuple):
    pair: Pair
    unit: int
    image: str | None


class Percents(NamedTuple):
    accuracy: str
    interval: str


def format_accuracy(accuracy: float, interval: Sequence[float]) -> Percents:
    """Give whole percents, unless the interval is narrow or the rounding would hide every error."""
    low, high = interval
    if high - low < _WIDE or 0.99 < accuracy < 1:
        return Percents(format_percent(accuracy), format_percent_range(interval))
    return Percents(f"{accuracy:.0%}", f"{100 * low:.0f}–{high:.0%}")


def format_if_known(accuracy: float | None, interval: Sequence[float] | None) -> Percents | None:
    if accuracy is None or interval is None:
        return None
    return format_accuracy(accuracy, interval)


def describe_sample(photos: int, readable: int, units: int) -> list[str]:
    """Return sentences on which photos an accuracy is of, unless that is simply all of them."""
    sentences = []
    if photos < readable:
        sentences.append(f"They are a random sample of {readable:,}.")
    if units < photos:
        sentences.append(f"With duplicates and bursts as one, they count as {units:,}.")
    return sentences


def estimate_accuracy(is_right: NDArray[np.bool_], units: NDArray[np.int64]) -> list[float]:
    """Return an interval that holds for each column: a way in which the classifier may be fed."""
    return span_intervals(clustered_interval(way, units) for way in is_right.T)


def measure_classes(
    labels: Sequence[int],
    is_right: NDArray[np.bool_],
    units: Sequence[int],
    names: Sequence[str],
    estimate: Callable[[list[int]], list[float]] | None = None,
) -> list[ClassAccuracy]:
    """Return the classes that have photos, the worst first.

    Args:
        is_right: By photo, and by the way in which the classifier is fed.
        estimate: Returns the interval for some of the rows, where the labels may be wrong.
    """
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    all_units = np.array(units)
    classes = []
    for label, own in sorted(rows.items()):
        right = int(is_right[own, 0].sum())
        interval = estimate(own) if estimate else estimate_accuracy(is_right[own], all_units[own])
        measured = ClassAccuracy(
            label=label,
            name=names[label],
            photos=len(own),
            units=len(set(all_units[own])),
            right=right,
            accuracy=right / len(own),
            accuracy_interval=interval,
        )
        classes.append(measured)
    overall = float(is_right[:, 0].mean())

    def shrink(each: ClassAccuracy) -> float:
        return (each.accuracy * each.units + overall * _PRIOR_PHOTOS) / (each.units + _PRIOR_PHOTOS)

    return sorted(classes, key=lambda each: (each.right == each.photos, shrink(each)))


def choose_worst(classes: Sequence[ClassAccuracy]) -> list[ClassAccuracy]:
    """Return those that the first screen and the terminal have room for."""
    return sorted(classes[:_SHOWN_CLASSES], key=lambda each: each.accuracy)


def count_confusions(errors: Iterable[Misread], names: Sequence[str]) -> list[Confusion]:
    """Return the commonest first. Each shows one photo of a unit."""
    counts: Counter[Pair] = Counter()
    images: dict[Pair, dict[int, str]] = defaultdict(dict)
    for error in errors:
        counts[error.pair] += 1
        if error.image:
            images[error.pair].setdefault(error.unit, error.image)
    return [
        Confusion(
            label=pair.label,
            predicted=pair.predicted,
            predicted_name=pair.answer,
            name=f"{names[pair.label]} read as {pair.answer}",
            photos=counts[pair],
            images=list(images[pair].values())[:THUMBNAILS],
        )
        for pair in sorted(counts, key=lambda pair: (-counts[pair], not images[pair], pair))
    ]


def format_classes(
    classes: Sequence[ClassAccuracy], labelled: Mapping[int, ClassAccuracy] | None = None
) -> Iterator[str]:
    """Yield a table of the worst classes, with their accuracy on `labelled` photos beside them."""
    worst = choose_worst(classes)
    heading = "class" if len(worst) == len(classes) else f"worst of {len(classes):,} classes"
    rows = [[heading, "photos", "right (95% interval)", "labelled photos" if labelled else ""]]
    for each in worst:
        other = labelled.get(each.label) if labelled else None
        beside = other.percents.accuracy if other else ""
        rows.append([each.name, f"{each.photos:,}", "{} ({})".format(*each.percents), beside])
    yield from format_table(rows, gap=3)


def list_commonest(confusions: Sequence[Confusion]) -> str:
    """Name the commonest. Where no two photos have the same error, those are only examples."""
    first = confusions[:_TERMINAL_CONFUSIONS]
    repeated = [f"{each.name} ({each.photos:,})" for each in first if each.photos > 1]
    if repeated:
        return f"most often: {'; '.join(repeated)}"
    return f"for example: {'; '.join(each.name for each in first)}"
