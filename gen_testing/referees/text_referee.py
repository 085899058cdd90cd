"""A referee that judges by the names of the classes, with an image-text model.

The texts' features are the weights of a linear head, so it is a `FeatureReferee`. Labelled images
decide whether it uses those, a head that is fitted on the images, or both. A fitted head learns
the shortcuts of its images, such as their backgrounds, so it must do clearly better to be used.

With over 100 classes no head is fitted. The probabilities are calibrated on the labelled images.
They are held to 0.5 for an image that is far from every class's text or, with a head, from every
labelled image.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import log_softmax, softmax

from gen_testing.classifiers.feeding.racing import is_clearly_more_right
from gen_testing.errors import InputError
from gen_testing.referees.feature_referee import (
    FOLDS,
    UNKNOWN_LOGIT,
    FeatureReferee,
    Head,
    HeadSpec,
    fit_folds,
    measure_spacing,
)
from gen_testing.referees.features import Features
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.trust import METHOD_WORDS, Check, Method
from gen_testing.stats.proportions import count_independent, one_sided_sign_test
from gen_testing.utils.class_names import class_index, make_readable

_MAX_HEAD_CLASSES = 100
_CLEARLY_BETTER = 0.05  # the p-value of a sign test
_FACTORS = 2 ** (np.arange(-48, 9) / 8)  # of logits, among which calibration chooses
_MAX_HEAD_FACTOR = 2  # its penalty makes a fitted head too unsure
_FACTOR_SPREAD = 0.3  # of the logarithm, in the prior
_FAMILIAR_SHARE = 0.98  # of the labelled images, at least, are not strange
_FAR_QUANTILE = 0.1
_SIMILARITY_SHARES = (0.4, 0.55)  # for any image, and for one that is far from the labelled ones
_STRANGE_PROBABILITY = 0.5

Integers = NDArray[np.int64]


class Labelled(NamedTuple):
    """The features of labelled images."""

    features: Features
    labels: Integers
    units: Integers

    @property
    def folds(self) -> Integers:
        """The images of a unit share a fold."""
        return np.unique(self.units, return_inverse=True)[1] % FOLDS


class TextSpec(BaseModel):
    """What a text referee has settled, apart from its fitted head."""

    texts: tuple[str, ...]  # for each class
    factor: float = 1  # of the texts' logits; 0 if they are not used
    check: Check | None = None
    min_similarity: float = -1  # to a class's text, below which an image may show no class
    familiar_distance: float = 2  # from a labelled image, within which a fitted head holds
    min_far_similarity: float = -1  # beyond that distance


class Opinions(NamedTuple):
    classes: Integers
    probabilities: NDArray[np.float64]  # that each is right


class TextReferee(FeatureReferee):
    """`fitted` is the head on the labelled images, which has no classes if it is not used."""

    extractor: ImageTextModel
    is_slow = True

    def __init__(self, model: ImageTextModel, spec: TextSpec, fitted: Head) -> None:
        self.spec = spec
        self.fitted = fitted
        self._texts = model.embed_texts(spec.texts)
        by_names = _to_weights(self._texts, model.scale * spec.factor)
        weights = _combine(by_names, fitted.spec.classes, fitted.weights)
        every_class = fitted.spec.model_copy(update={"classes": list(range(len(spec.texts)))})
        name = f"{model.name} {METHOD_WORDS[spec.check.method if spec.check else 'names']}"
        super().__init__(model, Head(every_class, weights, fitted.references), name)
        # Without the texts' features, whose last digits depend on the processor.
        described = spec.model_dump_json().encode() + fitted.weights.tobytes()
        self.sha256 = hashlib.sha256(model.sha256.encode() + described).hexdigest()

    def probabilities(self, features: Features) -> NDArray[np.float64]:
        """Return the probability of each class, for new images."""
        weights = self.head.weights
        mean = weights.mean(axis=0) if self.fitted.spec.classes else weights[0]
        return _to_probabilities(features @ mean[:, :-1].T + mean[:, -1])

    def judge(self, features: Features) -> Opinions:
        """Name the class of new images. It is never sure of one that is unlike all it knows."""
        opinions = _to_opinions(self.probabilities(features))
        if not len(self.fitted.references):
            return opinions
        distances = 1 - (features @ self.fitted.references.T).max(axis=1)
        is_far = distances > self.spec.familiar_distance
        least = np.where(is_far, self.spec.min_far_similarity, self.spec.min_similarity)
        is_strange = (features @ self._texts.T).max(axis=1) < least
        if self.fitted.spec.classes:
            is_strange |= is_far
        capped = np.minimum(opinions.probabilities, _STRANGE_PROBABILITY)
        return Opinions(opinions.classes, np.where(is_strange, capped, opinions.probabilities))

    def judge_held_out(self, images: Labelled) -> Opinions:
        """Name the class of the images that it was fitted on, each by a head that lacks it."""
        return _to_opinions(_to_probabilities(_compute_logits(self.head.weights, images)))


def write_texts(names: Sequence[str], options: RefereeOptions) -> tuple[str, ...]:
    """Return a sentence for each class, from the user's description or else from its name."""
    readable = make_readable(tuple(names))
    texts = [f"a photo of a {name.replace('_', ' ')}." for name in readable]
    for name, description in options.descriptions.items():
        label = class_index(name, names, "--describe")
        if label < 0:
            raise InputError(f"--describe names {name!r}, which is not a class.")
        texts[label] = f"a photo of {description.rstrip('.')}."
    return tuple(texts)


def fit_text_referee(
    model: ImageTextModel, names: Sequence[str], texts: Sequence[str], images: Labelled | None
) -> TextReferee:
    """Choose the method that does best on the images. Without any, the names are used."""
    references = np.zeros((0, model.width), np.float32) if images is None else images.features
    references = references.astype(np.float16).astype(np.float32)  # as a run stores them
    head_spec = HeadSpec(
        class_names=tuple(names),
        image_shape=model.frame.shape,
        features_sha256=model.sha256,
        spacing=measure_spacing(references),
        classes=[],
        accuracy=None,
    )
    no_head = Head(head_spec, np.zeros((FOLDS, 0, model.width + 1), np.float32), references)
    if images is None:
        return TextReferee(model, TextSpec(texts=tuple(texts)), no_head)

    text_features = model.embed_texts(texts)
    by_names = _to_weights(text_features, model.scale)
    errors = int(((images.features @ text_features.T).argmax(axis=1) != images.labels).sum())
    can_be_beaten = one_sided_sign_test(errors, 0) < _CLEARLY_BETTER
    classes: list[int] = []
    weights = no_head.weights
    if can_be_beaten and len(names) <= _MAX_HEAD_CLASSES:
        classes, weights, _ = fit_folds(images.features, images.labels, images.folds)

    def compute_logits(of_names: float, of_head: float) -> Features:
        learnt = classes if of_head else []
        return _compute_logits(_combine(by_names * of_names, learnt, weights * of_head), images)

    # For each method, the factors of the texts' logits and of the head's.
    shares: dict[Method, tuple[float, float]] = {"names": (1, 0)}
    if classes:
        of_names = _calibrate(compute_logits(1, 0), images)
        of_head = _calibrate(compute_logits(0, 1), images, _MAX_HEAD_FACTOR)
        shares |= {"both": (of_names, of_head), "head": (0, of_head)}
    logits = {method: compute_logits(*factors) for method, factors in shares.items()}
    are_right = {method: own.argmax(axis=1) == images.labels for method, own in logits.items()}
    method = _choose_method(are_right, images)
    check = Check(
        method=method,
        photos=len(images.labels),
        independent=count_independent(images.units),
        accuracies={name: float(is_right.mean()) for name, is_right in are_right.items()},
        classes=np.unique(images.labels).tolist(),
    )
    of_names, of_head = np.multiply(shares[method], _calibrate(logits[method], images)).tolist()
    least, least_far = _measure_min_similarities(images, text_features) if of_names else (-1, -1)
    spec = TextSpec(
        texts=tuple(texts),
        factor=of_names,
        check=check,
        min_similarity=least,
        familiar_distance=_measure_familiar_distance(images),
        min_far_similarity=least_far,
    )
    head_spec = head_spec.model_copy(update={"accuracy": check.accuracy})
    if not of_head:
        return TextReferee(model, spec, no_head._replace(spec=head_spec))
    head_spec = head_spec.model_copy(update={"classes": classes})
    return TextReferee(model, spec, Head(head_spec, weights * np.float32(of_head), references))


def _to_weights(texts: Features, scale: float) -> Features:
    """Return the weights of a linear head, [classes, width + 1], with a bias of 0."""
    return np.pad(texts * np.float32(scale), ((0, 0), (0, 1)))


def _combine(by_names: Features, classes: Sequence[int], fitted: Features) -> Features:
    """Return the sum of the two heads for each fold. `classes` are those of the fitted one."""
    weights = np.broadcast_to(by_names, (FOLDS, *by_names.shape))
    if not classes:
        return weights
    weights = weights.copy()
    if not by_names.any():
        weights[:, np.setdiff1d(np.arange(len(by_names)), classes), -1] = UNKNOWN_LOGIT
    weights[:, classes] += fitted
    return weights


def _compute_logits(weights: Features, images: Labelled) -> Features:
    logits = np.zeros((len(images.labels), weights.shape[1]), np.float32)
    folds = images.folds
    for fold, own in enumerate(weights):
        rows = folds == fold
        logits[rows] = images.features[rows] @ own[:, :-1].T + own[:, -1]
    return logits


def _calibrate(logits: Features, images: Labelled, highest: float = 1) -> float:
    """Return the factor for the logits that makes the labels likeliest, with a prior around 1."""
    factors = _FACTORS[highest >= _FACTORS].tolist()
    rows = np.arange(len(logits))
    likelihoods = [log_softmax(f * logits, axis=1)[rows, images.labels].sum() for f in factors]
    prior = -np.square(np.log(factors) / _FACTOR_SPREAD) / 2
    return float(factors[np.argmax(likelihoods + prior)])


def _choose_method(are_right: dict[Method, NDArray[np.bool_]], images: Labelled) -> Method:
    """Take the methods in their order. A later one must do clearly better than the best so far."""
    rows = np.unique(images.units, return_index=True)[1]
    best, *others = are_right
    if others:
        guessing = np.bincount(images.labels).max() / len(images.labels)
        if are_right["names"].mean() < (guessing + are_right["head"].mean()) / 2:
            others.remove("both")  # the names say too little to help the head
    for method in others:
        if is_clearly_more_right(are_right[method][rows], are_right[best][rows], _CLEARLY_BETTER):
            best = method
    return best


def _measure_min_similarities(images: Labelled, texts: Features) -> list[float]:
    """Return two similarities between that of a class's own images and that of the others."""
    similarities = images.features @ texts.T
    is_own = images.labels[:, None] == np.arange(len(texts))
    own = np.median(similarities[is_own])
    others = np.median(similarities[~is_own])
    lowest = np.quantile(similarities.max(axis=1), [1 - _FAMILIAR_SHARE, _FAR_QUANTILE])
    between = others + np.array(_SIMILARITY_SHARES) * (own - others)
    return [round(float(value), 3) for value in np.minimum(between, lowest)]


def _measure_familiar_distance(images: Labelled) -> float:
    """Return the distance to the nearest image of another unit that few labelled ones exceed."""
    distances = 1 - images.features @ images.features.T
    distances[images.units[:, None] == images.units] = 2
    return round(float(np.quantile(distances.min(axis=1), _FAMILIAR_SHARE)), 3)


def _to_probabilities(logits: Features) -> NDArray[np.float64]:
    return np.asarray(softmax(logits.astype(np.float64), axis=1))


def _to_opinions(probabilities: NDArray[np.float64]) -> Opinions:
    return Opinions(probabilities.argmax(axis=1), probabilities.max(axis=1))
