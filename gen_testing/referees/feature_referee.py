"""A referee that needs no training run: pretrained features, a linear head, and likeness.

The score is the head's probability of the class, times how much the image still looks like its
original or, for a generated one, like the nearest real image. Likeness is a cosine distance in
units of the usual distance between two neighbouring images of the data, so that it is stricter
where all images look alike. Where the head has not learnt the class, likeness alone decides.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from scipy.special import expit, softmax
from torch import Tensor

from gen_testing.classifiers.outputs import log_odds
from gen_testing.errors import InputError
from gen_testing.images import Pixels, image_key
from gen_testing.referees.features import WIDTH, Extractor, Features
from gen_testing.referees.protocol import Labels, LoadedReferee
from stylegan2_ada.tensor_files import read_tensors, write_tensors

FOLDS = 10
MIN_EXAMPLES = 5  # of a class, for the head to learn it
_KIND = "feature referee"
_INVERSE_PENALTY = 30  # scikit-learn's C, for features of unit spread
UNKNOWN_LOGIT = -30.0  # the logit of a class that the head has not learnt
_USUAL_SPACING = 0.35  # stands in where there are too few images to measure it

# The distances at which likeness halves the score.
_LIMIT_WITH_HEAD, _LIMIT_ALONE, _LIMIT_TO_REAL = 2.0, 1.0, 4.0
_SHARPNESS = 6
_MAX_REFERENCES = 1000


class HeadSpec(BaseModel):
    class_names: tuple[str, ...] = Field(min_length=2, max_length=100_000)
    image_shape: tuple[int, int, int]
    features_sha256: str
    spacing: float = Field(gt=0)  # the usual cosine distance from an image to its nearest other
    classes: list[int]  # those that the head has learnt
    accuracy: float | None  # on images that were held out


class Head(NamedTuple):
    spec: HeadSpec
    weights: Features  # [folds, len(spec.classes), width + 1], the last column being the bias
    references: Features  # of some of the images that it has learnt from


def assign_folds(pixels: Sequence[Pixels] | Pixels) -> NDArray[np.int64]:
    """Give each image a fold by its pixels, so that copies of one photo share it."""
    return np.array([int(image_key(image)[1:9], 16) % FOLDS for image in pixels])


def measure_spacing(features: Features) -> float:
    distances = 1 - features[:1000] @ features[:1000].T
    nearest = np.where(distances > 1e-4, distances, np.inf).min(axis=1, initial=np.inf)  # no copies
    return float(np.median(nearest)) if np.isfinite(nearest).sum() >= 4 else _USUAL_SPACING


def fit_folds(
    features: Features, labels: NDArray[np.int64], folds: NDArray[np.int64]
) -> tuple[list[int], Features, float | None]:
    """Fit a head for each fold on all other folds.

    Returns the classes with enough examples, the weights, and the cross-validated accuracy.
    """
    classes, counts = np.unique(labels, return_counts=True)
    classes = classes[counts >= MIN_EXAMPLES]
    if len(classes) < 2:
        return [], np.zeros((FOLDS, 0, features.shape[1] + 1), np.float32), None
    rows = np.isin(labels, classes)
    features, folds = features[rows], folds[rows]
    targets = np.searchsorted(classes, labels[rows])
    weights = np.stack(
        [_fit(features[folds != k], targets[folds != k], len(classes)) for k in range(FOLDS)]
    )
    logits = np.einsum("ncd,nd->nc", weights[folds, :, :-1], features) + weights[folds, :, -1]
    return classes.tolist(), weights, float((logits.argmax(axis=1) == targets).mean())


def _fit(features: Features, targets: NDArray[np.int64], count: int) -> Features:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    weights = np.zeros((count, features.shape[1] + 1), np.float32)
    if len(set(targets)) < 2:
        return weights
    centre = features.mean(axis=0)
    spread = max(float(np.sqrt(np.square(features - centre).sum(axis=1).mean())), 1e-6)
    model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=1000, tol=1e-3)
    with threadpool_limits(1):  # or the rounding would depend on the number of threads
        model.fit((features - centre) / spread, targets)
    fitted = np.column_stack(
        [model.coef_ / spread, model.intercept_ - model.coef_ @ centre / spread]
    )
    weights[:, -1] = UNKNOWN_LOGIT
    weights[model.classes_] = fitted if len(fitted) > 1 else np.vstack([-fitted, fitted]) / 2
    return weights


def is_head_file(path: Path) -> bool:
    try:
        with safe_open(path, "np") as file:
            return f'"{_KIND}"' in "".join((file.metadata() or {}).values())
    except (SafetensorError, OSError):
        return False


def save_head(head: Head, path: Path) -> None:
    import torch

    tensors = {"weights": torch.tensor(head.weights), "references": torch.tensor(head.references)}
    write_tensors(path, _KIND, tensors, spec=head.spec.model_dump(mode="json"))


def load_head(path: Path) -> Head:
    tensors, metadata = read_tensors(path, _KIND)
    try:
        spec = HeadSpec.model_validate(metadata.get("spec"))
        weights = tensors["weights"].float().numpy().reshape(FOLDS, len(spec.classes), WIDTH + 1)
        references = tensors["references"].float().numpy().reshape(-1, WIDTH)
        if not (np.isfinite(weights).all() and np.isfinite(references).all() and len(references)):
            raise ValueError("its values are missing or not finite")
    except (ValidationError, KeyError, ValueError) as error:
        raise InputError(f"The referee {path} is damaged. Train it again.") from error
    return Head(spec, weights, references)


def fit_head(
    extractor: Extractor,
    pixels: Pixels,
    labels: NDArray[np.int64] | None,
    names: Sequence[str],
) -> Head:
    """Fit a head on images. Without labels it learns no class, and measures only their spacing."""
    features = extractor.embed_cached(pixels)
    known = np.arange(len(pixels)) if labels is None else labels
    classes, weights, accuracy = fit_folds(features, known, assign_folds(pixels))
    references = features[:: -(-len(features) // _MAX_REFERENCES)]
    spec = HeadSpec(
        class_names=tuple(names),
        image_shape=pixels.shape[1:],
        features_sha256=extractor.sha256,
        spacing=measure_spacing(references),
        classes=classes,
        accuracy=accuracy,
    )
    return Head(spec, weights, references)


class FeatureReferee(LoadedReferee):
    is_thread_safe = True

    def __init__(self, extractor: Extractor, head: Head, name: str | None = None) -> None:
        self.extractor = extractor
        self.head = head
        self.names = head.spec.class_names
        self.name = (
            name or f"{extractor.name} {'with a head' if head.spec.classes else 'by likeness'}"
        )
        described = head.spec.model_dump_json().encode() + head.weights.tobytes()
        self.sha256 = hashlib.sha256(extractor.sha256.encode() + described).hexdigest()
        self.has_margins = len(head.spec.classes) == len(self.names)

    def scores(self, pixels: Pixels, labels: Labels) -> NDArray[np.float64]:
        features = self.extractor.embed(pixels)
        of_class, _ = self._probabilities_of(features, assign_folds(pixels), labels)
        return of_class * self._likeness_to_real(features)

    def score_classes(self, pixels: Pixels) -> NDArray[np.float64]:
        features = self.extractor.embed(pixels)
        probabilities = self._probabilities(features, assign_folds(pixels))
        return probabilities * self._likeness_to_real(features)[:, None]

    def score_changes(
        self, pixels: Pixels, labels: Labels, originals: Pixels
    ) -> NDArray[np.float64]:
        before = self.extractor.embed_cached(originals)
        features = before.copy()
        is_changed = (pixels != originals).any(axis=(1, 2, 3))
        if is_changed.any():
            features[is_changed] = self.extractor.embed_cached(pixels[is_changed])
        # By the original's fold, so no head scores a change of a photo that it has learnt from.
        of_class, is_known = self._probabilities_of(features, assign_folds(originals), labels)
        limits = np.where(is_known, _LIMIT_WITH_HEAD, _LIMIT_ALONE)
        return of_class * self._likeness(1 - (features * before).sum(axis=1), limits)

    def classify(self, pixels: Pixels) -> NDArray[np.float64]:
        """Return the probability of each class, which is 0 for those that are not learnt."""
        return self._probabilities(self.extractor.embed_cached(pixels), assign_folds(pixels))

    def margins(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        weights = images.new_tensor(self.head.weights.mean(axis=0))
        logits = self.extractor.forward(images) @ weights[:, :-1].T + weights[:, -1]
        return {"sure": log_odds(logits, labels)[None]}

    def _probabilities(self, features: Features, folds: NDArray[np.int64]) -> NDArray[np.float64]:
        probabilities = np.zeros((len(features), len(self.names)))
        weights = self.head.weights
        for row, fold in enumerate(folds if self.head.spec.classes else ()):
            logits = weights[fold, :, :-1].astype(np.float64) @ features[row] + weights[fold, :, -1]
            probabilities[row, self.head.spec.classes] = softmax(logits)
        return probabilities

    def _probabilities_of(
        self, features: Features, folds: NDArray[np.int64], labels: Labels
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return each label's probability, or 1 where it is not learnt, and whether it is."""
        is_known = np.isin(labels, self.head.spec.classes)
        of_class = self._probabilities(features, folds)[np.arange(len(features)), labels]
        return np.where(is_known, of_class, 1), is_known

    def _likeness_to_real(self, features: Features) -> NDArray[np.float64]:
        if not len(self.head.references):
            return np.ones(len(features))
        distances = 1 - (features @ self.head.references.T).max(axis=1)
        return self._likeness(distances, _LIMIT_TO_REAL)

    def _likeness(
        self, distances: Features, limits: float | NDArray[np.float64]
    ) -> NDArray[np.float64]:
        shares = distances / (self.head.spec.spacing * limits)
        return np.asarray(expit(_SHARPNESS * (1 - shares)), float)
