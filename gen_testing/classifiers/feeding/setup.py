"""Set a classifier up. Every command that takes one calls `set_up_classifier`.

The size, the framing, the filter, the channel order, the scaling and the labels are each settled by
the first of:

1. What the user states.
2. What the model's own files state, and then a Python data set's transform.
3. Labelled images, where one way is clearly best.
4. Where several ways remain, a result must hold under all of them.
5. With no labels, and preprocessings that give different answers, the user is asked.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding import label_matching
from gen_testing.classifiers.feeding.choosing import (
    choose_label_order,
    choose_ways,
    choose_without_labels,
)
from gen_testing.classifiers.feeding.corrections import WEAK_ACCURACY
from gen_testing.classifiers.feeding.label_matching import Matching, TooFewLabelsError
from gen_testing.classifiers.feeding.problems import Problem, find_problem, find_unsteadiness
from gen_testing.classifiers.feeding.racing import Evidence
from gen_testing.classifiers.feeding.stated import merge_statements
from gen_testing.classifiers.feeding.trial import MAX_IMAGES, Trial
from gen_testing.classifiers.feeding.ways import (
    FILTER,
    FRAMING,
    PREPROCESSING,
    apply_choices,
    apply_way,
    describe_way,
    is_function,
)
from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import short_name
from gen_testing.data.collection import ImageCollection, Item
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.utils.class_names import UNMAPPED, shorten_labels
from gen_testing.utils.formatting import format_count, list_some
from gen_testing.utils.progress import set_activity

_SAMPLE = 48
_FIRST_LOOK = 100  # images
_PLAINEST = ("0-1", "crop", "bilinear")
_FLAGS = {
    PREPROCESSING: "--preprocess",
    FRAMING: "--fit",
    FILTER: "classifier.interpolation in a --config file",
}


@dataclass(frozen=True)
class ClassifierSetup:
    """A classifier that is ready to use, with the evidence for how it is fed.

    Attributes:
        stated: What the user and the model's files state.
        shaped: The same with a size and channels, and without the labels.
        choices: For each topic that nobody stated, the ways that remain. The first is used.
        label_order: How the labels were matched, in words.
        items: The images that served as evidence.
    """

    trial: Trial
    stated: ClassifierOptions
    shaped: ClassifierOptions
    choices: Mapping[str, Sequence[str]]
    class_names: tuple[str, ...]
    matching: Matching
    label_order: str
    items: Sequence[Item]
    unsteadiness: Problem | None = None
    ignored_labels: str | None = None  # why the images' labels are not used
    stated_by_user: Sequence[str] = ()  # keys of [classifier]
    follows_transform: bool = False  # of a Python data set

    @property
    def images(self) -> ImageCollection:
        """All the images in a random order, without their labels if those are not used."""
        return self.trial.images

    @property
    def readable_names(self) -> tuple[str, ...]:
        return self.classifier.readable_names

    @property
    def is_unlabelled(self) -> bool:
        return self.items[0].label is None

    @cached_property
    def way(self) -> ClassifierOptions:
        return apply_choices(self.shaped, self.choices)

    @cached_property
    def ways(self) -> dict[str, ClassifierOptions]:
        """`way` under the name "", and each that differs from it in one topic and remains."""
        ways = {"": self.way}
        choices = {PREPROCESSING: ["", *self.stated.rivals], **self.choices}
        for topic, (_, *others) in choices.items():
            ways |= {name: apply_way(self.way, topic, name) for name in others}
        return ways

    @property
    def frame(self) -> Frame:
        return self.trial.frame(self.way)

    @cached_property
    def mapping(self) -> NDArray[np.int64]:
        return np.array(self.matching.orders[self.label_order])

    @cached_property
    def sample(self) -> Pixels:
        """The pixels of the first of `items`."""
        return self.trial.read(self.way, self.items[:_SAMPLE])

    @cached_property
    def classifier(self) -> Classifier:
        return self.classifier_for(self.sample)

    def classifier_for(self, sample: Pixels) -> Classifier:
        """Return the classifier for images of the shape of `sample`, such as a generator's."""
        _, *rivals = self.choices.get(PREPROCESSING, [""])
        is_numbered = all(map(str.isdecimal, self.class_names))
        needs_names = (UNMAPPED in self.mapping or is_numbered) and not self.is_unlabelled
        options = self.way.replace(
            file=self.stated.file,
            labels=self.mapping.tolist(),
            label_names=self.stated.label_names
            or (needs_names and self.matching.label_names)
            or None,
            rivals=rivals or self.stated.rivals,
        )
        if self.trial.as_they_are and options.resize == sample.shape[1:3]:
            options = options.replace(resize=None)
        return Classifier(self.trial.adapter, options, self.class_names, sample[:8])

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.trial, self.items, self.mapping)

    @cached_property
    def accuracy(self) -> float | None:
        """The share of `items` that is read right, or None without labels."""
        return None if self.is_unlabelled else float(self.evidence.are_right(self.way).mean())

    @property
    def is_weak(self) -> bool:
        return self.accuracy is not None and self.accuracy < WEAK_ACCURACY

    @cached_property
    def problem(self) -> Problem | None:
        if self.unsteadiness or self.is_unlabelled:
            return self.unsteadiness
        set_activity("checking the classifier's input and labels")
        return find_problem(self.evidence, self.way, self.stated, self.matching, self.class_names)

    @property
    def classes_without_label(self) -> list[int]:
        """The classes that have images, and that the model can never answer."""
        present = {item.label for item in self.images.items if item.label is not None}
        return sorted(present - set(self.mapping.tolist()))

    @property
    def found_topics(self) -> list[str]:
        """The topics that the images settled. A function's usual input counts as stated."""
        is_usual = is_function(self.trial.adapter) and self.choices.get(PREPROCESSING) == ["0-1"]
        return [topic for topic in self.choices if topic != PREPROCESSING or not is_usual]

    @property
    def found_scaling(self) -> str | None:
        """The scaling in words, if the images chose it."""
        if PREPROCESSING not in self.found_topics:
            return None
        return describe_way(PREPROCESSING, self.choices[PREPROCESSING][0])

    @property
    def unusual_topics(self) -> list[str]:
        """The topics in which the model does not get the plainest way."""
        return [topic for topic, names in self.choices.items() if names[0] not in _PLAINEST]

    def with_choices(self, choices: Mapping[str, Sequence[str]]) -> "ClassifierSetup":
        return replace(self, choices={**self.choices, **choices})

    def classify(
        self, items: Sequence[Item], ways: Sequence[ClassifierOptions]
    ) -> NDArray[np.int64]:
        """Return the predicted classes of a few readable images, with a row for each way."""
        return np.array(
            [self.mapping[logs.argmax(axis=1)] for logs in self.trial.classify(ways, items)]
        )

    def name_other_answers(self, items: Sequence[Item]) -> dict[str, str]:
        """Return the model's own label for each of these images, by the SHA-256 of its file."""
        names = self.classifier.answer_names[len(self.class_names) :]
        labels = {}
        for start in range(0, len(items), _SAMPLE):
            chunk = items[start : start + _SAMPLE]
            (logs,) = self.trial.classify([self.way], chunk)
            for item, label in zip(chunk, logs.argmax(axis=1), strict=True):
                labels[item.hash_content() or ""] = names[label]
        return labels

    def classify_pixels(self, pixels: Pixels, way: ClassifierOptions) -> NDArray[np.int64]:
        """Return the predicted classes of images that are in the way's frame."""
        return self.mapping[self.trial.classifier(way).top_labels(pixels)]

    @property
    def _is_plain_input(self) -> bool:
        """Whether the model's files state nothing but 0-1 input, which is not worth a sentence."""
        adapter = self.trial.adapter
        keys = {key: value for key, value in adapter.preprocessing.items() if key != "channels"}
        return not adapter.label_names and keys == {"range": (0, 1)}

    def describe(self) -> list[str]:
        """Say for each choice that the user did not state what it rests on."""
        adapter = self.trial.adapter
        sentences = [self.ignored_labels] if self.ignored_labels else []
        if adapter.stated_in and not self._is_plain_input:
            sentences.append(f"What the classifier states in {adapter.stated_in} is used.")
        if self.follows_transform:
            sentences.append("It is fed as the data set's transform would feed it.")
        if not self.stated.resize and self.frame.shape[:2] not in self.trial.sizes:
            height, width = self.frame.shape[:2]
            sentences.append(
                f"The classifier does not say what size it takes, so it gets {height}×{width}. To "
                "choose another, pass --size."
            )
        if len(self.matching.orders) > 1 or "spare" in self.label_order:
            sentences.append(f"Its labels are matched to the classes {self.label_order}.")
        count = format_count(len(self.items), "image")
        for topic, names in self.choices.items():
            used, *others = (describe_way(topic, name) for name in names)
            if others:
                sentences.append(
                    f"It gets {used}. The {count} tried cannot rule out {' or '.join(others)}, so "
                    f"results allow for each. If you know the {topic}, state {_FLAGS[topic]}."
                )
            elif topic == PREPROCESSING and topic in self.found_topics:
                sentences.append(
                    f"It gets {used}, which does clearly best of the usual ways. If it was trained "
                    "on another, state that."
                )
            elif topic in self.unusual_topics:
                sentences.append(f"It gets {used}, which does clearly best.")
        if self.classes_without_label and self.matching.label_names and not self.stated.labels:
            missing = list_some([self.readable_names[n] for n in self.classes_without_label])
            sentences.append(
                f"If labels of other names stand for {missing}, map them with classifier.labels "
                "in a config."
            )
        return sentences


def set_up_classifier(
    adapter: Adapter,
    stated: ClassifierOptions,
    images: ImageCollection,
    *,
    class_names: Sequence[str] | None = None,
    carried: ClassifierOptions | None = None,
    channels: int | None = None,
    usual_side: int | None = None,
    as_they_are: bool = False,
    needs_labels: bool = True,
    max_images: int = MAX_IMAGES,
    on_first_look: Callable[[ClassifierSetup], None] | None = None,
) -> ClassifierSetup:
    """Work out how a model is fed, on images with or without labels.

    Args:
        stated: The user's flags and `[classifier]` section.
        class_names: The classes, for images without labels. By default the model's labels.
        carried: How an earlier model was fed. It holds where nothing else is stated.
        channels: Of the images, 1 or 3. By default 3 if they have colour.
        usual_side: The size that is tried first, if nothing states one.
        as_they_are: The images are of one size and go to the model whole, as generated ones do.
        needs_labels: If false, labels that hardly match the model's are ignored, and no error.
        max_images: That serve as evidence. Of small ones, more may.
        on_first_look: Gets the set-up that the first labelled images give, if it reads them well.
    """
    set_activity(f"trying sizes and preprocessings for {short_name(adapter.name)}")
    by_user = sorted(stated.model_dump(exclude_defaults=True, exclude={"file"}))

    def set_up(merged: ClassifierOptions) -> ClassifierSetup:
        trial = Trial(
            adapter, images.shuffled(), channels, as_they_are=as_they_are, max_images=max_images
        )
        setup = _set_up(
            trial, merged, images, class_names, carried, usual_side, needs_labels, on_first_look
        )
        return replace(setup, stated_by_user=by_user)

    merged = merge_statements(adapter, stated, carried)
    if images.feed:
        with suppress(InputError):  # the transform may be meant for another model
            with_feed = merge_statements(adapter, stated, carried, ClassifierOptions(**images.feed))
            setup = replace(set_up(with_feed), follows_transform=with_feed != merged)
            if not setup.problem:
                return setup
    return set_up(merged)


def _set_up(
    trial: Trial,
    stated: ClassifierOptions,
    images: ImageCollection,
    class_names: Sequence[str] | None,
    carried: ClassifierOptions | None,
    usual_side: int | None,
    needs_labels: bool,
    on_first_look: Callable[[ClassifierSetup], None] | None,
) -> ClassifierSetup:
    adapter = trial.adapter
    bare = stated.replace(file=None, labels=None, label_names=None, rivals=())
    shaped = trial.find_shape(bare, usual_side)
    count = len(trial.classifier(shaped).names)
    unsteadiness = find_unsteadiness(trial.classifier(shaped), trial.read(shaped, trial.first[:8]))

    ignored_labels = None
    if images.labels is not None and images.class_names:
        stated = _carry_labels(adapter, stated, carried, images.class_names, count)
        try:
            matching = label_matching.match_labels(adapter, stated, images.class_names, count)
        except TooFewLabelsError as error:
            if needs_labels:
                raise
            ignored_labels = f"{error.cause} So the images' own labels are not used. {error.advice}"
            trial.images = images.without_labels().shuffled()
        else:
            set_up = partial(
                _set_up_with_labels, trial, stated, shaped, matching, images.class_names
            )
            if on_first_look and not unsteadiness:
                _look_first(set_up, on_first_look)
            setup = set_up(None)
            return replace(setup, unsteadiness=unsteadiness)

    names, matching = _match_without_labels(adapter, stated, carried, class_names, count)
    items = trial.list_items(shaped, None)[:_SAMPLE]
    choices = choose_without_labels(trial, stated, shaped, items)
    order = next(iter(matching.orders))
    return ClassifierSetup(
        trial, stated, shaped, choices, names, matching, order, items, unsteadiness, ignored_labels
    )


def _look_first(
    set_up: Callable[[int], ClassifierSetup], on_first_look: Callable[[ClassifierSetup], None]
) -> None:
    """The trial keeps these answers, so the whole set-up takes hardly any more."""
    try:
        setup = set_up(_FIRST_LOOK)
    except InputError:  # all the images decide whether it is one
        return
    if not setup.is_weak:
        on_first_look(setup)


def restore_setup(
    classifier: Classifier,
    images: ImageCollection,
    shape: tuple[int, int, int],
    choices: Mapping[str, Sequence[str]],
) -> ClassifierSetup:
    """Return the set-up that a stored scan began with, for photos in frames of this shape."""
    options = classifier.options
    trial = Trial(classifier.adapter, images, shape[2], as_they_are=False)
    shaped = options.replace(resize=shape[:2], file=None, labels=None, label_names=None, rivals=())
    matching = Matching({"as stated": tuple(classifier.mapping.tolist())}, (), True)
    names = tuple(classifier.names)
    return ClassifierSetup(
        trial, options, shaped, choices, names, matching, "as stated", trial.first
    )


def _set_up_with_labels(
    trial: Trial,
    stated: ClassifierOptions,
    shaped: ClassifierOptions,
    matching: Matching,
    names: tuple[str, ...],
    limit: int | None,
) -> ClassifierSetup:
    known = {number for order in matching.orders.values() for number in order}
    items = trial.list_items(shaped, known, limit)
    if not items:
        raise InputError(
            f"{trial.images.name} holds no image of a class that {trial.adapter.name} has a label "
            "for. Check the path, and name the model's labels with --labels."
        )
    order = choose_label_order(trial, stated, shaped, matching, items)
    evidence = Evidence(trial, items, np.array(matching.orders[order]))
    shaped, choices = choose_ways(evidence, stated, shaped)
    setup = ClassifierSetup(trial, stated, shaped, choices, names, matching, order, items)
    is_guess = not matching.is_stated and len(setup.mapping) != len(names)
    if (
        is_guess
        and not matching.label_names
        and setup.is_weak
        and not (setup.problem and setup.problem.keys)
    ):
        raise LabelCountError.between(trial.adapter.name, len(setup.mapping), names)
    return setup


def _carry_labels(
    adapter: Adapter,
    stated: ClassifierOptions,
    carried: ClassifierOptions | None,
    classes: Sequence[str],
    count: int,
) -> ClassifierOptions:
    """Give the model an earlier one's labels, unless it names its own or has another number."""
    if carried is None or stated.labels:
        return stated
    labels = carried.labels or tuple(range(len(classes)))
    with suppress(LabelCountError):
        matching = label_matching.match_labels(adapter, stated, classes, count)
        has_every_class = set(range(len(classes))) <= set(next(iter(matching.orders.values())))
        if matching.is_stated and (has_every_class or len(labels) != count or stated.label_names):
            return stated
    fits = not isinstance(labels, tuple) or len(labels) == count
    return stated.replace(labels=labels) if fits else stated


def _match_without_labels(
    adapter: Adapter,
    stated: ClassifierOptions,
    carried: ClassifierOptions | None,
    class_names: Sequence[str] | None,
    count: int,
) -> tuple[tuple[str, ...], Matching]:
    """Return the classes and their labels: the given classes if they fit, or else the model's."""
    if class_names:
        with suppress(*([] if stated.labels else [LabelCountError])):
            stated = _carry_labels(adapter, stated, carried, class_names, count)
            matching = label_matching.match_labels(adapter, stated, class_names, count)
            if matching.is_stated or count == len(class_names):
                return tuple(class_names), matching
    own = label_matching.find_label_names(adapter, stated, count)
    names = shorten_labels(own, count)
    return names, Matching({"by position": tuple(range(count))}, own, True)
