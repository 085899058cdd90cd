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
from gen_testing.workloads.photos.comparing import PhotoTable
from gen_testing.workloads.photos.looks import Look, list_looks, look_until_settled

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
        field = _compare_by_referee(setups, taken, load_referee, quiet)
        by_class = _select_certain_classes(field.photos)
    else:
        field, by_class = _compare_by_labels(setups, taken, stopping, quiet)

    sets = {"field": field.photos} if field.basis else {}
    if has_data:
        count = stopping.limit or _LABELLED_PHOTOS
        sets["untouched"] = _open_table(setups, quiet).untouched(count, True)
        if field.basis:
            by_class = by_class.joined(ClassSample.of(sets["untouched"]))
    classifiers = [setup.classifier for setup in setups]
    name = Path(photos.name).name
    available = photos.count_readable()
    return Answers(setups[0].readable_names, classifiers, sets, by_class, name, available, field)


def _compare_by_labels(
    setups: Sequence[ClassifierSetup], photos: ImageCollection, stopping: Stopping, quiet: bool
) -> tuple[FieldBasis, ClassSample]:
    table = _open_table(_move_to(photos, setups), quiet)
    looks = [Look(len(photos), 1)] if stopping.limit else list_looks(len(photos), 1)
    answers = look_until_settled(looks, table.untouched, stopping.is_settled, lambda _: True)
    field = FieldBasis(answers._replace(key="field"), len(answers.files))
    return field, table.cover_classes(answers)


def _compare_by_referee(
    setups: Sequence[ClassifierSetup],
    photos: ImageCollection,
    load_referee: LoadReferee,
    quiet: bool,
) -> FieldBasis:
    is_refereed = np.array([item.label is None for item in photos.items])
    classes = np.array([item.label or 0 for item in photos.items])
    unlabelled = photos.select(lambda item: item.label is None)
    referee, trust = _set_up_referee(load_referee)
    check = referee.spec.check if referee else None
    if referee and trust.is_trusted:
        opinions = referee.judge(referee.extractor.embed_whole(unlabelled))
        classes[is_refereed] = opinions.classes
        pairs = zip(opinions.classes.tolist(), opinions.probabilities.tolist(), strict=True)
        trust = judge_trust(check, [_Judged(None, *pair) for pair in pairs])

    items = [i._replace(label=n) for i, n in zip(photos.items, classes.tolist(), strict=True)]
    table = _open_table(_move_to(photos.with_items(items), setups), quiet)
    answers = table.untouched(len(photos), trust.is_trusted)._replace(key="field")
    first = answers.samples[0]
    if trust.is_trusted:
        share = float(is_refereed.mean())
        errors = share * trust.error, share * trust.possible_error
        answers = answers._replace(
            refereed=Refereed(classes, is_refereed, first.units, *errors),
            rival_answers=list(table.classify(len(photos), True)[1:]),
        )
    else:
        samples = [replace(sample, labels=first.predicted) for sample in answers.samples]
        answers = answers._replace(samples=samples)
    labelled = len(photos) - len(unlabelled)
    return FieldBasis(answers, labelled, trust.reason, referee.name if referee else None, check)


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
    return PhotoTable(setups, conditions={}, caps={}, per_photo=0, quiet=quiet)
