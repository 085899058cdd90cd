"""Give the models of a comparison the same photos: untouched, and under the conditions."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.data.collection import Item
from gen_testing.data.framing import Frame, frame_image
from gen_testing.errors import InputError
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.sources.condition_choice import (
    keep_applicable,
    load_conditions,
    order_in_turn,
    read_caps,
)
from gen_testing.sources.conditions import Condition
from gen_testing.sources.photos import apply_condition
from gen_testing.utils.formatting import format_count
from gen_testing.utils.progress import progress
from gen_testing.utils.user_code import UserObjects
from gen_testing.weaknesses.attributes import Values, measure_attributes
from gen_testing.weaknesses.sample import Sample
from gen_testing.workloads.answers import Answers, AnswerSet, ClassSample, Stopping
from gen_testing.workloads.looks import FEWEST_PHOTOS, cover_classes, list_looks, look_until_settled
from gen_testing.workloads.photos.sample import UNTOUCHED_CHUNK, Predictions, Untouched

# Photos vary far more than conditions do, so of many photos each gets only a few.
_FIRST_CONDITIONS = 2
_MIN_CONDITIONS = 4  # in the last look
_CHANGED_IMAGES = 6400
_CHUNK = 16


def classify_sample(
    setups: Sequence[ClassifierSetup],
    entries: Sequence[str],
    objects: UserObjects,
    stopping: Stopping,
    quiet: bool,
) -> Answers:
    """Classify more and more photos, untouched and under these conditions, until it can stop."""
    entries = keep_applicable(entries, max(setup.frame.channels for setup in setups))
    conditions = load_conditions(entries, objects)
    if not conditions:
        raise InputError("None of those conditions can be used here. Choose others.")

    photos = setups[0].images
    table = PhotoTable(setups, conditions, read_caps(entries), quiet)
    untouched, changed = look_at_photos(
        table.untouched, table.changed, len(photos), len(conditions), stopping
    )
    by_class = ClassSample.of(untouched) if stopping.limit else table.cover_classes(untouched)
    return Answers(
        setups[0].readable_names,
        [setup.classifier for setup in setups],
        {"untouched": untouched, "conditions": changed},
        by_class,
        Path(photos.name).name,
        photos.count_readable(),
    )


def look_at_photos(
    classify_untouched: Callable[[int, bool], AnswerSet],
    classify_changed: Callable[[int, int, bool], AnswerSet],
    photos: int,
    conditions: int,
    stopping: Stopping,
) -> tuple[AnswerSet, AnswerSet]:
    """Return the untouched and the changed photos, each as far as the comparison needs them."""
    count = min(stopping.limit or photos, photos)
    per_photo = min(max(math.ceil(_CHANGED_IMAGES / count), _MIN_CONDITIONS), conditions)

    def classify(images: int, with_rivals: bool) -> AnswerSet:
        """Take further photos while there are any, and then further conditions for each."""
        copies = max(images // count, min(_FIRST_CONDITIONS, per_photo))
        return classify_changed(min(images // copies, count), copies, with_rivals)

    fewest = count * per_photo if stopping.limit else FEWEST_PHOTOS * _FIRST_CONDITIONS
    looks = list_looks(count * per_photo, fewest)
    changed = look_until_settled(looks, classify, stopping.is_settled, stopping.can_decide_a_gate)
    # The untouched photos cost least, so they are at least as many as the changed ones.
    looks = list_looks(count, count if stopping.limit else FEWEST_PHOTOS)
    looks = [look for look in looks if look.images >= len(changed.files)]
    return look_until_settled(looks, classify_untouched, stopping.is_settled), changed


class PhotoTable(Untouched):
    """Also classifies the photos under conditions, and gives the answers as a comparison's sets."""

    def __init__(
        self,
        setups: Sequence[ClassifierSetup],
        conditions: Mapping[str, Condition],
        caps: Mapping[str, float],
        quiet: bool,
    ) -> None:
        super().__init__(setups, setups[0].images, quiet)
        self._conditions = conditions
        self._caps = caps
        self._attributes: list[Values] = []
        self._units: dict[int, NDArray[np.int64]] = {}  # by the number of photos
        # By way, for each photo: the answers of each model under each of its conditions so far.
        self._changed: dict[str, dict[int, Predictions]] = {way: {} for way in self._ways}

    def untouched(
        self, count: int, with_rivals: bool, labels: NDArray[np.int64] | None = None
    ) -> AnswerSet:
        """Return the answers for the first photos. `labels` stand in for the photos' own."""
        photos = self.take(count)
        count = len(photos)
        frame = self._setups[0].frame
        for item in photos.items[len(self._attributes) :]:
            self._attributes.append(measure_attributes(self._read(item, frame)[None])[0])
        if labels is None:
            labels = np.array(photos.labels)
        else:  # bursts are found within classes
            pairs = zip(photos.items, labels.tolist(), strict=True)
            photos = photos.with_items(item._replace(label=label) for item, label in pairs)
        if count not in self._units:
            self._units[count] = photos.units
        predicted, *rivals = self.classify(count, with_rivals)
        values = np.array(self._attributes[:count])
        return AnswerSet(
            "untouched",
            [
                Sample(np.arange(count), self._units[count], labels, row, values)
                for row in predicted
            ],
            None,
            lambda number: self._read(self._items[number], frame),
            [rival != labels for rival in rivals],
            [item.name for item in photos.items],
            draw_for=lambda row, model: self._read(self._items[row], self._setups[model].frame),
        )

    def changed(self, count: int, copies: int, with_rivals: bool) -> AnswerSet:
        """Return the answers for `count` photos, each under so many conditions."""
        untouched = self.untouched(count, False)
        count = len(untouched.files)
        ways = self._ways if with_rivals else self._ways[:1]
        predicted, *rivals = (self._classify_changed(way, count, copies) for way in ways)
        numbers = np.arange(count).repeat(copies)
        names = np.array([self._list_names(number)[:copies] for number in range(count)]).ravel()
        samples = [
            Sample(
                numbers,
                s.units[numbers],
                s.labels[numbers],
                row,
                s.attributes[numbers],
                names,
                s.is_error[numbers],
            )
            for s, row in zip(untouched.samples, predicted, strict=True)
        ]

        def draw(row: int, model: int = 0) -> Pixels:
            frames = [setup.frame for setup in self._setups]
            return np.asarray(
                self._draw(int(numbers[row]), [str(names[row])], frames)[frames[model]][0]
            )

        errors = [rival != samples[0].labels for rival in rivals]
        return AnswerSet("conditions", samples, names, draw, errors, untouched.files, draw_for=draw)

    def cover_classes(self, untouched: AnswerSet) -> ClassSample:
        taken = self._items[: len(untouched.files)]
        return cover_classes(ClassSample.of(untouched), taken, self._photos, self._find_errors)

    def _find_errors(self, items: Sequence[Item]) -> NDArray[np.bool_]:
        """Return the errors on untouched photos, by way, model and photo."""
        starts = range(0, len(items), UNTOUCHED_CHUNK)
        chunks = [items[start : start + UNTOUCHED_CHUNK] for start in starts]
        predicted = np.dstack([self._classify_items(chunk, self._ways) for chunk in chunks])
        return np.asarray(predicted != [item.label for item in items])

    def _classify_changed(self, way: str, count: int, copies: int) -> Predictions:
        """Return the answers by model and image. Only those that are new are computed."""
        answers = self._changed[way]
        options = [setup.ways.get(way, setup.way) for setup in self._setups]
        fed = list(zip(self._setups, options, strict=True))
        frames = [setup.trial.frame(own) for setup, own in fed]
        for number in range(count):
            answers.setdefault(number, np.zeros((len(fed), 0), np.int64))
        due = [number for number in range(count) if answers[number].shape[1] < copies]
        step = max(_CHUNK // copies, 1)
        done = count - len(due)
        with progress("photos", count, done, show=not self._quiet and bool(due)) as show:
            for start in range(0, len(due), step):
                numbers = due[start : start + step]
                new = {n: self._list_names(n)[answers[n].shape[1] : copies] for n in numbers}
                drawn = [self._draw(number, names, frames) for number, names in new.items()]
                by_model = [
                    setup.classify_pixels(np.concatenate([each[frame] for each in drawn]), own)
                    for (setup, own), frame in zip(fed, frames, strict=True)
                ]
                ends = np.cumsum([len(names) for names in new.values()])[:-1]
                for number, own in zip(numbers, np.hsplit(np.array(by_model), ends), strict=True):
                    answers[number] = np.hstack([answers[number], own])
                done += len(numbers)
                show(done, f"under {format_count(copies, 'condition')} each {way}".strip())
        return np.hstack([answers[number][:, :copies] for number in range(count)])

    def _list_names(self, number: int) -> list[str]:
        """Return a photo's conditions in their order. In each place, all are used equally often."""
        return order_in_turn(list(self._conditions), 1, number)

    def _draw(
        self, number: int, names: Sequence[str], frames: Sequence[Frame]
    ) -> dict[Frame, Pixels]:
        """Change a photo once for each condition, and return the copies in each frame."""
        distinct = set(frames)
        item = self._items[number]
        shared = frames[0] if len(distinct) == 1 else self._choose_shared_frame(item, distinct)
        pixels = self._read(item, shared)
        copies = [apply_condition(pixels, n, self._conditions[n], self._caps[n]) for n in names]
        if len(distinct) == 1:
            return {shared: np.stack(copies)}
        images = [Image.fromarray(without_grey_axis(copy)) for copy in copies]
        return {frame: np.stack([frame_image(i, frame) for i in images]) for frame in distinct}

    def _choose_shared_frame(self, item: Item, frames: set[Frame]) -> Frame:
        """Return the whole photo, with as much of its detail as the largest model takes."""
        ((height, width),) = self._photos.with_items([item]).read_sizes()
        side = max(max(frame.crop_from or frame.shape[:2]) for frame in frames)
        scale = min(side / min(height, width), 1)
        channels = max(frame.channels for frame in frames)
        return Frame(round(scale * height), round(scale * width), channels, "stretch")

    def _read(self, item: Item, frame: Frame) -> Pixels:
        return self._setups[0].trial.read_frames(item, [frame])[0]
