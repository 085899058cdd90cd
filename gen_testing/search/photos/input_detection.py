"""Find out from a few photos what a classifier takes: the size, the scaling and the fit."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import declared_image_shape
from gen_testing.classifiers.presets import SCALINGS
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.search.photos.catalogue import Frame

_USUAL_SIDES = (224, 299, 256, 128, 96, 64, 32, 28)
_SMALL_SIDE, _MAX_OWN_SIDE = 64, 224
_FIRST_ROUND = 12  # photos, after which the clearly worse scalings are dropped
_WORST_LOSS = 8.0

Losses = NDArray[np.float64]


class Geometry(NamedTuple):
    frame: Frame
    options: ClassifierOptions
    label_count: int
    is_assumed: bool  # neither the model nor the user has stated the size


def find_geometry(
    adapter: Adapter,
    stated: ClassifierOptions,
    sizes: Sequence[tuple[int, int]],
    has_colour: bool,
    fit: str,
    read: Callable[[Frame], Pixels],
) -> Geometry:
    """Take the stated size and channels, or else the first usual ones on which the model runs."""
    known = stated.replace(
        **dict(adapter.default_preprocessing(stated)) | stated.model_dump(exclude_none=True)
    )
    takes, height, width = declared_image_shape(adapter.shape and adapter.shape[1:]) or [None] * 3
    takes = {"grey": 1, None: takes}.get(known.channels, 3)
    size = known.resize or (height and width and (height, width))
    is_uniform = len(set(sizes)) == 1
    own = [sizes[0]] if is_uniform else []
    usual = [(height or side, width or side) for side in _USUAL_SIDES]
    tried = (
        [size] if size else own + usual if own and max(*own[0]) <= _MAX_OWN_SIDE else usual + own
    )
    errors = []
    for sides in dict.fromkeys(tried):
        for channels in [takes] if takes else [3, 1] if has_colour else [1, 3]:
            frame = Frame(sides[0], sides[1], channels if has_colour else 1, fit)
            options = known.replace(channels=known.channels or ("rgb" if channels == 3 else "grey"))
            try:
                count = _count_labels(adapter, options.replace(labels=None), read(frame))
            except InputError as error:
                errors.append(error)
            else:
                return Geometry(frame, options, count, not size)
    raise InputError(f"{errors[0]} For `scan`, --size states the size.") from errors[0]


def _count_labels(adapter: Adapter, options: ClassifierOptions, sample: Pixels) -> int:
    try:
        Classifier(adapter, options, ("first class", "second class"), sample)
    except LabelCountError as error:
        return error.count
    return 2


def choose_scaling(
    classifier: Classifier, pixels: Pixels, labels: NDArray[np.int64] | None
) -> tuple[str, dict[str, Any], str]:
    """Return the name and the keys of the best usual scaling, and the evidence for it."""
    is_grey, is_small = classifier.options.channels == "grey", max(pixels.shape[1:3]) <= _SMALL_SIDE
    names = ["0-1", "inception", "0-255"] if is_grey else ["0-1", "imagenet", "inception", "0-255"]
    names += (["mnist" if is_grey else "cifar10"] if is_small else []) + ["caffe"] * (not is_grey)
    tried = {name: SCALINGS[name] for name in names}
    if labels is None:
        return _choose_without_labels(classifier, pixels, tried)

    def measure(keys: dict[str, Any], rows: slice) -> Losses:
        return compute_losses(classifier.with_preprocessing(**keys), pixels[rows], labels[rows])

    first, rest = slice(_FIRST_ROUND), slice(_FIRST_ROUND, None)
    losses = {name: measure(keys, first) for name, keys in tried.items()}
    best = min(losses.values(), key=lambda found: found[0].mean())
    losses = {
        name: np.hstack([found, measure(tried[name], rest)])
        for name, found in losses.items()
        if name == names[0] or not is_clearly_better(best, found)
    }
    # A larger scale makes any model surer, so a lower loss counts only with more right answers.
    better = [name for name, found in losses.items() if found[1].sum() < losses[names[0]][1].sum()]
    name = min(better, key=lambda name: losses[name][0].mean(), default=names[0])
    keys, chosen = tried[name], losses[name]
    if (
        pixels.shape[3] == 3
        and classifier.options.channels == "rgb"
        and name != "caffe"
        and chosen[1].any()
    ):
        swapped = measure(keys | {"channels": "bgr"}, slice(None))
        if is_clearly_better(swapped, chosen) and swapped[1].sum() < chosen[1].sum():
            name, keys, chosen = f"{name},bgr", keys | {"channels": "bgr"}, swapped
    evidence = f"with which it reads {len(labels) - chosen[1].sum():.0f} of {len(labels)} right"
    return name, keys, evidence + ("" if better or "bgr" in name else ", and with no other more")


def compute_losses(classifier: Classifier, pixels: Pixels, labels: NDArray[np.int64]) -> Losses:
    """Return two rows: each image's cross-entropy, and whether it is misclassified."""
    try:
        found = classifier.precise_probabilities(pixels) if len(pixels) else np.zeros((0, 2))
    except InputError:  # some models overflow on input that is not theirs
        return np.tile([[_WORST_LOSS], [1]], len(labels))
    entropy = -np.log(found[np.arange(len(labels)), labels] + math.exp(-_WORST_LOSS))
    return np.array([entropy, found.argmax(axis=1) != labels], np.float64)


def is_clearly_better(first: Losses, second: Losses) -> bool:
    """Whether the paired cross-entropies differ by over two standard errors."""
    gains = second[0] - first[0]
    return bool(gains.mean() > max(2 * gains.std() / math.sqrt(len(gains)), 0.05))


def _choose_without_labels(
    classifier: Classifier, pixels: Pixels, tried: dict[str, dict[str, Any]]
) -> tuple[str, dict[str, Any], str]:
    """Take the scaling whose answers tell the photos apart best, by their mutual information."""
    from scipy.stats import entropy

    information = {}
    for name, keys in tried.items():
        try:
            found = classifier.with_preprocessing(**keys).precise_probabilities(pixels[:24])
        except InputError:
            continue
        information[name] = entropy(found.mean(axis=0)) - entropy(found, axis=1).mean()
    top = max(information.values())
    name = next(name for name, value in information.items() if value >= 0.9 * top - 1e-9)
    return name, tried[name], "by how well its answers tell them apart, which is only a guess"
