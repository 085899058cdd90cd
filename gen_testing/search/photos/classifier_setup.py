"""Set up the classifier for a new scan, and check it on a few photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.search.photos import input_detection
from gen_testing.search.photos.catalogue import Catalogue, Frame, Item, stratify
from gen_testing.search.photos.class_matching import Matching, match_classes
from gen_testing.search.preflight.checks import STOPPING_GAIN, Preflight, find_nondeterminism
from gen_testing.search.preflight.preprocessing_search import find_best_correction
from gen_testing.search.preflight.real_images import FITS
from gen_testing.utils.formatting import format_count
from gen_testing.utils.heartbeat import set_activity

_SAMPLE = 48
_MIN_TO_STOP = 10  # photos, without which a low accuracy may be chance
_WEAK_ACCURACY = 0.6


@dataclass
class ClassifierSetup:
    classifier: Classifier
    frame: Frame
    items: list[Item]  # the first readable photos,
    pixels: Pixels  # and their pixels
    preflight: Preflight
    notes: list[str]  # on what was detected
    scaling: str | None = None  # its name, if it was detected

    @property
    def is_unlabelled(self) -> bool:
        return self.items[0].label is None

    @cached_property
    def logs(self) -> NDArray[np.float64]:
        return np.log(self.classifier.precise_probabilities(self.pixels) + 1e-100)

    @property
    def labels(self) -> NDArray[np.int64]:
        """The photos' labels, or else the classifier's answers."""
        given = np.array([item.label for item in self.items])
        return self.logs.argmax(axis=1) if self.is_unlabelled else given

    @property
    def is_right(self) -> NDArray[np.bool_]:
        return np.asarray(self.logs.argmax(axis=1) == self.labels)


def set_up_classifier(
    adapter: Adapter,
    settings: Settings,
    catalogue: Catalogue,
    *,
    is_fit_stated: bool,
    likeliest: str | None = None,
) -> ClassifierSetup:
    """Also removes from `catalogue` the labels or the classes that the classifier cannot use."""
    set_activity("finding the classifier's size and preprocessing")
    sizes = catalogue.read_sizes()
    found = _build_classifier(adapter, settings, catalogue, sizes)
    options = found.classifier.options
    if not (options.range or options.mean or options.std):
        found = _with_best_scaling(found, settings.classifier, likeliest)
    found.preflight.warnings += filter(None, [adapter.caveat])
    found.preflight.problems += filter(
        None, [find_nondeterminism(found.classifier, found.pixels[:8])]
    )

    ratios = (
        np.array([height / width for height, width in sizes])
        * found.frame.width
        / found.frame.height
    )
    if not is_fit_stated and np.abs(np.log(ratios)).mean() > 0.05:
        found = found if found.is_unlabelled else _with_best_fit(found, catalogue)
        how = FITS[found.frame.fit].replace("a square", "the classifier's shape")
        found.notes.append(f"The photos are {how}. To choose another way, pass --fit.")
    if not found.is_unlabelled:
        _check_accuracy(found)
    return found


def _build_classifier(
    adapter: Adapter, settings: Settings, catalogue: Catalogue, sizes: list[tuple[int, int]]
) -> ClassifierSetup:
    """Find the classifier's size and channels, and match its labels to the classes."""

    def read(frame: Frame, count: int = 2) -> Pixels:
        return _read_sample(catalogue, frame, count, settings)[1]

    has_colour = settings.data.channels == 3
    if settings.data.channels is None:  # grey is often saved as RGB
        has_colour = bool(np.ptp(read(Frame(16, 16, 3, "stretch"), 24), axis=3).max() > 2)
    frame, options, count, is_assumed = input_detection.find_geometry(
        adapter, settings.classifier, sizes, has_colour, settings.data.fit, read
    )
    size_note = (
        f"The classifier does not say what size it takes, so it gets {frame.height}×{frame.width}. "
        "To choose another, pass --size."
    )
    matching = _match(settings, catalogue, adapter, count)
    notes = [size_note] * is_assumed
    if catalogue.names is None and not settings.scan.unlabelled:
        notes.append("The photos lie in one folder, with no table of labels, so they have none.")
    if matching.labels or matching.is_unlabelled:
        options = options.replace(labels=matching.labels)
    if matching.is_unlabelled:
        catalogue.items = stratify(item._replace(label=None) for item in catalogue.items)
        catalogue.training, adapter.label_names = [], ()
    classifier = Classifier(adapter, options, matching.names, read(frame, 8))
    known = {None, *classifier.classes}
    catalogue.items = [item for item in catalogue.items if item.label in known]
    items, pixels = _read_sample(catalogue, frame, _SAMPLE, settings)
    preflight = Preflight(warnings=matching.warnings)
    return ClassifierSetup(classifier, frame, items, pixels, preflight, notes)


def _with_best_scaling(
    found: ClassifierSetup, stated: ClassifierOptions, likeliest: str | None
) -> ClassifierSetup:
    classifier, labels = found.classifier, None if found.is_unlabelled else found.labels
    name, keys, rivals = input_detection.choose_scaling(classifier, found.pixels, labels, likeliest)
    keys = (
        keys
        | {"outputs": stated.outputs}
        | ({"channels": stated.channels} if stated.channels else {})
    )
    if rivals:
        found.preflight.warnings.append(
            f"The preprocessing {name} is a guess: a trial on "
            f"{format_count(len(found.pixels), 'photo')}"
            f"{' without labels' * (labels is None)} cannot rule out {' or '.join(rivals)}. "
            "The error rates depend on it, so if you know it, start again with --preprocess and "
            "another --out."
        )
    else:
        found.notes.append(
            f"The preprocessing {name} does best. To choose another, pass --preprocess."
        )
    options = classifier.options.replace(**keys)
    return replace(
        found,
        classifier=Classifier(classifier.adapter, options, classifier.names, found.pixels[:8]),
        scaling=name,
    )


def _with_best_fit(found: ClassifierSetup, catalogue: Catalogue) -> ClassifierSetup:
    frame = found.frame._replace(fit="stretch")
    pixels = np.stack([image for _, image in catalogue.read(found.items, frame)])
    other = replace(found, frame=frame, pixels=pixels)
    losses = (input_detection.compute_losses(each.logs, found.labels) for each in (other, found))
    return other if input_detection.compare_losses(*losses) > 2 else found


def _match(settings: Settings, catalogue: Catalogue, adapter: Adapter, count: int) -> Matching:
    stated: Sequence[str] | None = settings.data.class_names
    if catalogue.names and settings.classifier.labels:
        return Matching(catalogue.names, None, False, [])
    if catalogue.names is None and stated and len(stated) == count:
        return Matching(tuple(stated), None, True, [])
    return match_classes(catalogue.names, adapter, count)


def _read_sample(
    catalogue: Catalogue, frame: Frame, count: int, settings: Settings
) -> tuple[list[Item], Pixels]:
    if not (read := list(islice(catalogue.read(catalogue.items, frame), count))):
        raise InputError(
            f"{settings.data.path} holds no photo that can be read and that the classifier has a "
            "label for. Check the path, or convert the files to JPEG or PNG."
        )
    return [item for item, _ in read], np.stack([pixels for _, pixels in read])


def _check_accuracy(found: ClassifierSetup) -> None:
    preflight, classifier, labels = found.preflight, found.classifier, found.labels
    accuracy = float(found.is_right.mean())
    preflight.real_accuracy, chance = accuracy, 1 / max(len(classifier.mapping), 2)
    is_chance = accuracy < chance + min(0.1, 2 * chance)
    if accuracy >= _WEAK_ACCURACY and not is_chance:
        return
    reads = f"The classifier reads {accuracy:.0%} of {len(labels)} photos as their class"
    severe = preflight.problems if len(labels) >= _MIN_TO_STOP else preflight.warnings
    correction = find_best_correction(classifier, found.pixels, labels)
    if correction and correction.accuracy >= max(accuracy + STOPPING_GAIN, chance + 0.25):
        correction = correction._replace(
            has_seen_all_classes=set(labels) >= set(classifier.classes)
        )
        severe.append(
            f"{reads}, but {correction.accuracy:.0%} with {correction.cause}, which is likely what "
            f"it was trained on. {correction.advice()}"
            + " Or pass --preprocess, or leave it out."
            * ("labels" not in correction.keys)
        )
    elif is_chance:
        severe.append(
            f"{reads}; chance is {chance:.0%}. Check that it is trained for these classes, and "
            "state its input with --preprocess and --size. To ignore the labels, pass --unlabelled."
        )
    else:
        preflight.warnings.append(f"{reads}, which is weak. Check --preprocess and --size.")
