"""Try the usual other preprocessings and label orders on a classifier."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import preprocessed_shape
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.log import note

Labels = NDArray[np.int64]
Keys = dict[str, Any]

_MOST_PERMUTED = 2000  # classes
_LARGE, _PILOT = 3 * 96**2, 30  # values in an input; images
_TIE = 0.02  # a simpler correction goes first, unless another is better by more than this

_SCALINGS: dict[str, Keys] = {
    "0-1 input": {},
    "0-255 input": {"range": (0, 255)},
    "input from -1 to 1": {"range": (-1, 1)},
    "MNIST's normalisation": {"mean": (0.1307,), "std": (0.3081,)},
    "ImageNet's normalisation": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "CIFAR-10's normalisation": {"mean": (0.4914, 0.4822, 0.4465), "std": (0.247, 0.2435, 0.2616)},
    "Caffe's mean taken off": {"range": (0, 255), "mean": (103.939, 116.779, 123.68)},
    "input from -0.5 to 0.5": {"range": (-0.5, 0.5)},
    "black and white exchanged": {"range": (1, 0)},
    "0-255 input with black and white exchanged": {"range": (255, 0)},
}


class Correction(NamedTuple):
    cause: str
    keys: Keys  # of [classifier]
    accuracy: float
    has_seen_all_classes: bool = True

    def advice(self) -> str:
        values = {key: json.dumps(value) for key, value in self.keys.items() if value is not None}
        if "labels" in values and not self.has_seen_all_classes:
            values["labels"] = "[the class of each of the model's labels]"
        lines = [f"{key} = {value}" for key, value in values.items()]
        dropped = [key for key, value in self.keys.items() if value is None]
        steps = [f"set {' and '.join(lines)}"] * bool(lines)
        steps += [f"leave out {' and '.join(dropped)}"] * bool(dropped)
        return f"Under [classifier] in a config, {', and '.join(steps)}."


def find_best_correction(
    classifier: Classifier, pixels: Pixels, labels: Labels
) -> Correction | None:
    preprocessings = list(_list_preprocessings(classifier, pixels))
    if (
        math.prod(preprocessed_shape(pixels.shape[1:], classifier.options)) > _LARGE
        and len(preprocessings) > 3
    ):
        # A large model is slow, so a few images pick the ways that are worth a full try.
        note("Trying the usual other ways to feed the classifier...")
        few = np.argsort(labels, kind="stable")[:: math.ceil(len(labels) / _PILOT)]
        scores = [
            max(
                (
                    r.accuracy
                    for r in _try_preprocessing(
                        classifier, *preprocessing, pixels[few], labels[few]
                    )
                ),
                default=0,
            )
            for preprocessing in preprocessings
        ]
        preprocessings = [
            preprocessings[at] for at in sorted({0, *np.argsort(scores, kind="stable")[-2:]})
        ]
    corrections = [
        found
        for preprocessing in preprocessings
        for found in _try_preprocessing(classifier, *preprocessing, pixels, labels)
    ]
    corrections.sort(key=lambda correction: "labels" in correction.keys and len(correction.keys))
    top = max((correction.accuracy for correction in corrections), default=0)
    return next(
        (correction for correction in corrections if correction.accuracy >= top - _TIE), None
    )


def _try_preprocessing(
    classifier: Classifier, cause: str, keys: Keys, pixels: Pixels, labels: Labels
) -> Iterator[Correction]:
    """Measure one preprocessing, with the labels as they are and in their best order."""
    other = classifier.with_preprocessing(**keys)
    try:
        top = other.top_labels(pixels)
    except InputError:  # some models overflow on input that is not theirs
        return
    if keys:
        yield Correction(cause, keys, float((other.mapping[top] == labels).mean()))
    if found := _find_label_order(classifier, top, labels):
        both = " and ".join(filter(None, (cause, "its labels in another order")))
        yield Correction(both, keys | {"labels": found[0]}, found[1])


def _list_preprocessings(classifier: Classifier, pixels: Pixels) -> Iterator[tuple[str, Keys]]:
    """Yield each preprocessing with the keys that it changes, the current one first."""
    options, channels = (
        classifier.options,
        preprocessed_shape(pixels.shape[1:], classifier.options)[0],
    )
    now: Keys = options.model_dump() | {"range": options.range or (0, 1)}
    told = ClassifierOptions(**classifier.adapter.preprocessing)
    if told.mean and options == options.replace(**told.model_dump(exclude_unset=True)):
        yield "", {}  # it is fed as its makers say
        return
    axes = (0, 1, 2) if pixels.shape[3] == channels else None
    own = {
        "mean": tuple(np.atleast_1d(pixels.mean(axis=axes) / 255).round(3).tolist()),
        "std": tuple(np.atleast_1d(pixels.std(axis=axes) / 255).round(3).clip(0.01).tolist()),
    }
    scalings = {"": {key: now[key] for key in ("range", "mean", "std")}}
    if classifier.adapter.dtype.kind == "f":
        scalings |= _SCALINGS | {"the data's own mean and deviation": own}
    orders: dict[str, Keys] = {"": {}}
    if channels == 3 and pixels.shape[3] == 3:
        other = "rgb" if options.channels == "bgr" else "bgr"
        orders[f"{other.upper()} channels"] = {"channels": other}
    if channels == 3 and options.layout in ("flat", "flat-hwc"):
        other = "flat" if options.layout == "flat-hwc" else "flat-hwc"
        orders["its values flattened in another order"] = {"layout": other}

    for order, order_keys in orders.items():
        for scaling, stated in scalings.items():
            keys = {"range": (0, 1), "mean": None, "std": None} | stated
            changed = {key: value for key, value in keys.items() if value != now[key]}
            if len(keys["mean"] or ()) <= channels and (changed or not scaling):
                yield " and ".join(filter(None, (scaling, order))), changed | order_keys


def _find_label_order(
    classifier: Classifier, top: Labels, labels: Labels
) -> tuple[list[int], float] | None:
    """Return the best class for each label, and that order's cross-validated accuracy."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    now, classes = classifier.mapping, len(classifier.names)
    mapped = np.flatnonzero(now != UNMAPPED)
    if classes > _MOST_PERMUTED:
        return None
    # Labels that share a class move together. A few unmapped ones may take part, one by one.
    groups = now.copy()
    if len(now) <= 2 * classes and len(set(now[mapped])) == len(mapped):
        groups[now == UNMAPPED] = classes + np.arange(len(now) - len(mapped))

    def matched(rows: NDArray[np.bool_]) -> Labels:
        table = np.eye(max(groups.max() + 1, classes), classes) / 2  # no change without a reason
        rows = rows & (groups[top] != UNMAPPED)
        np.add.at(table, (groups[top[rows]], labels[rows]), 1)
        chosen, found = np.full(len(table) + 1, UNMAPPED), linear_sum_assignment(table, True)
        chosen[found[0]] = found[1]
        return chosen[groups]

    half = np.zeros(len(labels), dtype=bool)
    half[np.argsort(labels, kind="stable")[::2]] = True
    crossed, whole = np.where(half, matched(~half)[top], matched(half)[top]), matched(half | ~half)
    return None if (whole == now).all() else (whole.tolist(), float((crossed == labels).mean()))
