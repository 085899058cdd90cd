"""Give several models the same field photos, and find what can tell those photos' classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.feeding.trial import Trial
from gen_testing.data.collection import ImageCollection
from gen_testing.referees.features import MissingFeaturesError
from gen_testing.referees.text_referee import TextReferee
from gen_testing.referees.trust import Trust, judge_trust
from gen_testing.stats.field_difference import Refereed
from gen_testing.workloads.answers import Answers, AnswerSet, ClassSample, FieldBasis, Stopping
from gen_testing.workloads.field.files import take_readable
from gen_testing.workloads.looks import (
    FEWEST_PHOTOS,
    Look,
    list_looks,
    list_open_classes,
    look_until_settled,
)
from gen_testing.workloads.photos.comparing import PhotoTable

# Beyond this many, an interval is mostly the referee's errors, which more photos do not shrink.
_REFEREED_PHOTOS = 3000
_LABELLED_PHOTOS = 3000  # of the data, which are only shown beside the field photos

LoadReferee = Callable[[], TextReferee | Trust]  # the referee, or why there is none


class _Judged(NamedTuple):
    label: None
    referee_class: int
    referee_probability: float


def classify_field(
    setups: Sequence[ClassifierSetup],
    photos: ImageCollection,
    load_referee: LoadReferee,
    stopping: Stopping,
    *,
    has_data: bool,
    quiet: bool,
) -> Answers:
    """Compare by the labels if every photo has one, and otherwise by a referee that is trusted.

    Args:
        photos: The field photos, in a random order.
        load_referee: Is called only if some photos have no label.
        has_data: Whether the models were set up on other photos, which are then classified too.
    """
    taken = take_readable(photos, stopping.limit) if stopping.limit else photos
    if taken.labels is None:
        taken = take_readable(taken, stopping.limit or _REFEREED_PHOTOS)
    if taken.labels is None:
        field = _compare_by_referee(setups, taken, load_referee, stopping, quiet)
        by_class = _select_certain_classes(field.photos)
    else:
        field, by_class = _compare_by_labels(setups, taken, stopping, quiet)

    sets = {"field": field.photos} if field.basis else {}
    if has_data:
        table = _open_table(setups, quiet)
        is_early = field.photos.planned is not None
        count = field.photos.taken if is_early else stopping.limit or _LABELLED_PHOTOS
        labelled = table.untouched(count, True)
        planned = min(setups[0].images.count_readable(), _LABELLED_PHOTOS)
        if is_early and labelled.taken < planned:
            labelled = labelled._replace(planned=planned)
        sets["untouched"] = labelled
        if field.basis:
            by_class = by_class.joined(
                table.cover_classes(labelled) if is_early else ClassSample.of(labelled)
            )
    classifiers = [setup.classifier for setup in setups]
    name = Path(photos.name).name
    available = photos.count_readable()
    return Answers(setups[0].readable_names, classifiers, sets, by_class, name, available, field)


def _compare_by_labels(
    setups: Sequence[ClassifierSetup], photos: ImageCollection, stopping: Stopping, quiet: bool
) -> tuple[FieldBasis, ClassSample]:
    table = _open_table(_move_to(photos, setups), quiet)
    answers = look_until_settled(
        _list_looks(photos, stopping), table.untouched, stopping.is_settled
    )
    field = FieldBasis(answers._replace(key="field"), len(answers.files))
    return field, table.cover_classes(answers)


def _compare_by_referee(
    setups: Sequence[ClassifierSetup],
    photos: ImageCollection,
    load_referee: LoadReferee,
    stopping: Stopping,
    quiet: bool,
) -> FieldBasis:
    table = _RefereedTable(_move_to(photos, setups), *_set_up_referee(load_referee), quiet)

    def is_settled(answers: AnswerSet) -> bool:
        if not table.is_clearly_trusted or not stopping.is_settled(answers):
            return False
        certain = _select_certain_classes(answers)
        return not list_open_classes(certain, np.unique(certain.labels).tolist())

    answers = look_until_settled(_list_looks(photos, stopping), table.classify, is_settled)
    labelled = sum(item.label is not None for item in photos.items[: answers.taken])
    name = table.referee.name if table.referee else None
    return FieldBasis(answers, labelled, table.trust.reason, name, table.check)


class _RefereedTable:
    """Has the referee and the models read the first field photos, each photo only once.

    Attributes:
        trust: By the photos so far.
    """

    def __init__(
        self,
        setups: Sequence[ClassifierSetup],
        referee: TextReferee | None,
        trust: Trust,
        quiet: bool,
    ) -> None:
        self.referee = referee
        self.check = referee.spec.check if referee else None
        self.trust = trust
        self._is_asked = trust.is_trusted
        self._photos = setups[0].images
        self._judged: dict[int, _Judged] = {}  # by the photo's number
        self._table = _open_table(setups, quiet)

    @property
    def is_clearly_trusted(self) -> bool:
        """Whether the trust holds with a margin for the photos that it has not read yet."""
        judged = list(self._judged.values())
        if not self.trust.is_trusted or len(judged) < 2:
            return False
        error = np.std([each.referee_probability for each in judged]) / np.sqrt(len(judged))
        lowered = [
            each._replace(referee_probability=each.referee_probability - 2 * error)
            for each in judged
        ]
        return judge_trust(self.check, lowered).is_trusted

    def classify(self, count: int, with_rivals: bool) -> AnswerSet:
        items = self._photos.items[:count]
        is_refereed = np.array([item.label is None for item in items])
        self._ask_referee(np.flatnonzero(is_refereed).tolist())
        if not self.trust.is_trusted:
            first_answers = self._table.classify(len(self._table.take(count)), False)[0, 0]
            return self._table.untouched(count, False, first_answers)._replace(key="field")
        classes = np.array([item.label or 0 for item in items])
        classes[is_refereed] = [each.referee_class for each in self._judged.values()]
        answers = self._table.untouched(count, with_rivals, classes)
        share = float(is_refereed.mean())
        errors = share * self.trust.error, share * self.trust.possible_error
        return answers._replace(
            key="field",
            refereed=Refereed(classes, is_refereed, answers.samples[0].units, *errors),
            rival_answers=list(self._table.classify(count, with_rivals)[1:]),
        )

    def _ask_referee(self, numbers: list[int]) -> None:
        new = [number for number in numbers if number not in self._judged]
        if not self.referee or not self._is_asked or not new:
            return
        photos = self._photos.with_items(self._photos.items[number] for number in new)
        opinions = self.referee.judge(self.referee.extractor.embed_whole(photos))
        columns = new, opinions.classes.tolist(), opinions.probabilities.tolist()
        for number, label, probability in zip(*columns, strict=True):
            self._judged[number] = _Judged(None, label, probability)
        self.trust = judge_trust(self.check, list(self._judged.values()))


def _list_looks(photos: ImageCollection, stopping: Stopping) -> list[Look]:
    return list_looks(len(photos), len(photos) if stopping.limit else FEWEST_PHOTOS)


def _set_up_referee(load_referee: LoadReferee) -> tuple[TextReferee | None, Trust]:
    """Return the referee, and how far the labelled photos alone let it be trusted."""
    try:
        referee = load_referee()
    except MissingFeaturesError as error:
        return None, Trust(str(error))
    if isinstance(referee, Trust):
        return None, referee
    return referee, judge_trust(referee.spec.check, [])


def _select_certain_classes(answers: AnswerSet) -> ClassSample:
    """Leave out the classes that have so few photos that the referee may have made them up."""
    sample = ClassSample.of(answers)
    doubt = answers.refereed.possible_error if answers.refereed else 1
    labels, counts = np.unique(sample.labels, return_counts=True)
    rows = np.isin(sample.labels, labels[counts > doubt * len(sample.labels)])
    return ClassSample(sample.labels[rows], sample.units[rows], sample.errors[:, :, rows])


def _move_to(photos: ImageCollection, setups: Sequence[ClassifierSetup]) -> list[ClassifierSetup]:
    """Return the set-ups for other photos. A trial remembers photos by name, so each is new."""
    return [
        replace(
            setup, trial=Trial(setup.trial.adapter, photos, setup.trial.channels, as_they_are=False)
        )
        for setup in setups
    ]


def _open_table(setups: Sequence[ClassifierSetup], quiet: bool) -> PhotoTable:
    return PhotoTable(setups, conditions={}, caps={}, quiet=quiet)
