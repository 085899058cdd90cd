"""Find out from a few photos what a classifier takes: the size, the scaling and the fit."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import declared_image_shape
from gen_testing.classifiers.presets import SCALINGS
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.search.photos.catalogue import Frame
from gen_testing.utils.class_names import UNMAPPED

_USUAL_SIDES = (224, 299, 256, 128, 96, 64, 32, 28)
_SMALL_SIDE, _MAX_OWN_SIDE = 64, 224
_FIRST_ROUND = 12  # photos, after which the clearly worse scalings are dropped
_LARGE_WEIGHTS = 1_000_000
_WORST_LOSS, _MIN_GAIN = 8.0, 0.03
_INVERSE_TEMPERATURES = np.geomspace(0.01, 30, 24)

Logs = NDArray[np.float64]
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
    if takes == 1 and known.channels in ("rgb", "bgr"):
        raise InputError(
            f"The classifier {adapter.name} takes grey images, and the stated preprocessing is for "
            "colour. Choose another --preprocess, or give one number for --mean and --std."
        )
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


class Scaling(NamedTuple):
    name: str
    keys: dict[str, Any]  # of [classifier]
    rivals: list[str]  # the other scalings that the photos do not rule out


def choose_scaling(
    classifier: Classifier,
    pixels: Pixels,
    labels: NDArray[np.int64] | None,
    likeliest: str | None = None,
) -> Scaling:
    """Take the likeliest of the usual scalings, unless the photos speak for another."""
    names = sorted(_list_scalings(classifier, pixels), key=lambda name: name != likeliest)
    tried = {name: SCALINGS[name] for name in names}
    if labels is None:
        # Neither confidence nor varied answers show the right one: photos of one class have none.
        usual, *others = tried
        return Scaling(usual, tried[usual], others)

    def measure(keys: dict[str, Any], rows: slice) -> Logs:
        return compute_logs(classifier.with_preprocessing(**keys), pixels[rows])

    first, rest, usual = slice(_FIRST_ROUND), slice(_FIRST_ROUND, None), next(iter(tried))
    logs = {name: measure(keys, first) for name, keys in tried.items()}
    losses = {name: compute_losses(found, labels[first]) for name, found in logs.items()}
    best = min(losses.values(), key=np.mean)
    for name in list(logs):
        if name != usual and compare_losses(best, losses[name]) > 2:
            del losses[name]
        elif len(pixels) > _FIRST_ROUND:
            losses[name] = compute_losses(
                np.vstack([logs[name], measure(tried[name], rest)]), labels
            )
    name = min(losses, key=lambda name: losses[name].mean())
    name = name if compare_losses(losses[name], losses[usual]) > 1.5 else usual
    rivals = [n for n in losses if n != name and compare_losses(losses[name], losses[n]) < 2]
    if pixels.shape[3] == 3 and classifier.options.channels == "rgb":
        # In the wrong order of channels any scaling may have won, so the usual one is tried too.
        keys = {n: tried[n] | {"channels": "bgr"} for n in (usual, name)}
        swapped = {n: compute_losses(measure(keys[n], slice(None)), labels) for n in keys}
        other = name if compare_losses(swapped[name], swapped[usual]) > 1.5 else usual
        if name == "caffe":  # it is BGR, and may have won by that alone
            if other == usual:
                return Scaling(f"{usual},bgr", keys[usual], [name])
        elif compare_losses(swapped[other], losses[name]) > 2:
            return Scaling(f"{other},bgr", keys[other], [])
    return Scaling(name, tried[name], rivals)


def _list_scalings(classifier: Classifier, pixels: Pixels) -> list[str]:
    """List the scalings that suit such an input, the likeliest first."""
    adapter, is_small = classifier.adapter, max(pixels.shape[1:3]) <= _SMALL_SIDE
    if classifier.options.channels == "grey":
        return ["0-1", "inception", "0-255", *["mnist"] * is_small]
    # A large network for photos has nearly always been pretrained on ImageNet.
    weights = sum(p.numel() for p in adapter.module.parameters()) if adapter.module else 0
    is_pretrained = not is_small and max(weights, len(adapter.onnx() or "") // 4) > _LARGE_WEIGHTS
    first = ["imagenet", "0-1"] if is_pretrained else ["0-1", "imagenet"]
    return [*first, "inception", "0-255", "caffe", *["cifar10"] * is_small]


def compute_logs(classifier: Classifier, pixels: Pixels) -> Logs:
    """Return log-probabilities, which are all equal if the model fails on this input."""
    try:
        return np.log(classifier.precise_probabilities(pixels) + 1e-100)
    except InputError:  # some models overflow on input that is not theirs
        return np.zeros((len(pixels), len(classifier.names) + (UNMAPPED in classifier.mapping)))


def compute_losses(logs: Logs, labels: NDArray[np.int64]) -> Losses:
    """Return each image's cross-entropy at the best temperature.

    Without that, a larger input would win just by making the model surer.
    """
    scaled = log_softmax(_INVERSE_TEMPERATURES[:, None, None] * logs, axis=2)
    losses = np.minimum(-scaled[:, np.arange(len(labels)), labels], _WORST_LOSS)
    return np.asarray(losses[losses.mean(axis=1).argmin()])


def compare_losses(first: Losses, second: Losses) -> float:
    """Return by how many standard errors `first` is lower, or 0 if the gain is negligible."""
    gains = second - first
    error = gains.std() / math.sqrt(len(gains)) + 1e-9
    return float(gains.mean() / error) if gains.mean() > _MIN_GAIN else 0
