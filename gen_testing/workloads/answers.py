"""The answers of all the models on one set of images."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.images import Pixels
from gen_testing.referees.trust import Check
from gen_testing.stats.field_difference import Refereed
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.weaknesses.sample import Sample

Errors = NDArray[np.bool_]  # a row for each model, and a column for each image


class AnswerSet(NamedTuple):
    """One set of images.

    Attributes:
        key: "stress", "real", "conditions", "untouched" or "field".
        samples: One for each model, row for row.
        groups: Each row's ψ or condition.
        draw: Returns the image of a row.
        rivals: The errors under each other way that the models may be fed.
        files: For photos, by their numbers.
        share: The share of the significance level that this look at the images may use.
        planned: If the comparison stopped early, the number of images that it could have taken.
        drawn: For a stress sample, the number of images before the referee dropped some.
        refereed: For field photos of which a referee gave some or all of the classes.
        rival_answers: For those, the answers under each other way, by model and photo.
        draw_for: Returns the image of a row as one of the models got it, if that can differ.
    """

    key: str
    samples: list[Sample]
    groups: NDArray[np.str_] | None
    draw: Callable[[int], Pixels]
    rivals: Sequence[Errors] = ()
    files: Sequence[str] = ()
    share: float = 1
    planned: int | None = None
    drawn: int | None = None
    refereed: Refereed | None = None
    rival_answers: Sequence[NDArray[np.int64]] = ()
    draw_for: Callable[[int, int], Pixels] | None = None

    @property
    def taken(self) -> int:
        return self.drawn or len(self.samples[0])

    @property
    def errors_by_way(self) -> list[Errors]:
        return [np.stack([sample.is_error for sample in self.samples]), *self.rivals]

    @property
    def differ(self) -> NDArray[np.bool_]:
        """For each image, whether the models' answers are not all the same."""
        return np.asarray(np.ptp(self.answers_by_way[0], axis=0) > 0)

    @property
    def answers_by_way(self) -> list[NDArray[np.int64]]:
        return [np.stack([sample.predicted for sample in self.samples]), *self.rival_answers]


class ClassSample(NamedTuple):
    """Images that show whether a model has lost a class. Their mix of classes means nothing."""

    labels: NDArray[np.int64]
    units: NDArray[np.int64]
    errors: NDArray[np.bool_]  # by the way that the models are fed, the model and the image

    @classmethod
    def of(cls, images: AnswerSet) -> "ClassSample":
        sample = images.samples[0]
        return cls(sample.labels, sample.units, np.array(images.errors_by_way))

    def joined(self, other: "ClassSample") -> "ClassSample":
        units = other.units + self.units.max(initial=0) + 1
        return ClassSample(
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.units, units]),
            np.concatenate([self.errors, other.errors], axis=2),
        )


class Stopping(NamedTuple):
    """When a comparison has seen enough images."""

    limit: int | None  # the number that the user has fixed
    is_settled: Callable[[AnswerSet], bool]
    can_decide_a_gate: Callable[[AnswerSet], bool]


class FieldBasis(NamedTuple):
    """What tells the classes of the field photos.

    Attributes:
        photos: If nothing can tell their classes, the first model's answers stand in as labels.
        labelled: The number of them that have a label.
        reason: Why nothing can tell the others' classes, and what may help.
        referee: Its name, if it was asked.
        check: How it did on labelled photos.
    """

    photos: AnswerSet
    labelled: int
    reason: str | None = None
    referee: str | None = None
    check: Check | None = None

    @property
    def basis(self) -> str | None:
        if self.reason:
            return None
        return "referee" if self.photos.refereed else "labels"


class Answers(NamedTuple):
    class_names: tuple[str, ...]  # the readable ones
    classifiers: list[Classifier]
    sets: dict[str, AnswerSet]  # by key, in the order in which they are shown
    by_class: ClassSample
    origin: str  # the name of the generator, or of the photos' folder
    available: int | None = None  # photos
    field: FieldBasis | None = None  # the set "field" is there only if its `basis` is not None
    has_free_draws: bool = False  # the referee named the classes of the stress sample

    def name_answer(self, images: AnswerSet, row: int, model: int) -> str:
        """Name a model's answer. For one outside the classes, it is asked for its own label."""
        predicted = int(images.samples[model].predicted[row])
        if predicted != UNMAPPED:
            return self.class_names[predicted]
        pixels = images.draw_for(row, model) if images.draw_for else images.draw(row)
        return self.classifiers[model].name_predictions(pixels[None], [predicted])[0]

    @property
    def is_on_photos(self) -> bool:
        return "conditions" in self.sets or self.field is not None

    @property
    def has_verdict(self) -> bool:
        return self.field is None or self.field.basis is not None

    @property
    def scored_set(self) -> AnswerSet:
        """The set whose error rate is a model's score, if there is a verdict."""
        if self.field:
            return self.field.photos
        return self.sets["conditions" if self.is_on_photos else "stress"]
