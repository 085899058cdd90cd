"""Check the classifier before a search, so that wrong preprocessing is not reported as faults."""

import math
from dataclasses import dataclass, field

import numpy as np

from gen_testing.classifiers.classifier import Classifier
from gen_testing.data.dataset import Dataset
from gen_testing.images import Pixels
from gen_testing.probes.options import Acceptance
from gen_testing.search.preflight.preprocessing_search import (
    Correction,
    Labels,
    find_best_correction,
)
from gen_testing.search.preflight.real_images import FITS, NOTABLE_GAIN, Measurement, RealImages

STOPPING_GAIN = 0.2
TIMES_CHANCE = 1.5
WEAK_ACCURACY = 0.8
_MOST_LISTED_LABELS = 30  # of more, an order is not advised unless every class was tried
_TRIED = 200  # images for each correction; more where there are many classes


@dataclass
class Preflight:
    """The preflight's result, in whole sentences. A problem stops the search."""

    typical_accuracy: float | None = None
    real_accuracy: float | None = None
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_with_real_images(
    classifier: Classifier,
    typical: Dataset,
    real_images: RealImages,
    fit: str,
    acceptance: Acceptance,
) -> Preflight:
    """Check on generated images, and on real ones as the model takes them."""
    as_stated = real_images.measure(classifier, fit)
    if not len(as_stated.is_right):
        return check_classifier(classifier, typical, None, acceptance)
    # A wrong data.fit must not be mistaken for wrong preprocessing or a weak model.
    best = real_images.best_fit(classifier, as_stated)
    found = check_classifier(classifier, typical, best, acceptance)
    found.real_accuracy = as_stated.accuracy
    warnings = [real_images.shrinking_warning(classifier, best)]
    if best is not as_stated:
        warnings.insert(
            0,
            f"The classifier reads {as_stated.accuracy:.0%} of real images as their class when "
            f"they are {FITS[fit]}, and {best.accuracy:.0%} when {FITS[best.fit]}. Set data.fit = "
            f'"{best.fit}" in a config, and train the generator with that too.',
        )
    found.warnings[:0] = filter(None, warnings)
    return found


def check_classifier(
    classifier: Classifier,
    typical: Dataset,
    real: Measurement | None,
    acceptance: Acceptance,
    typical_kind: str = "typical generated",
    *,
    tries_corrections: bool = True,
) -> Preflight:
    pixels, labels = _select_classes(typical, classifier.classes)
    answers = classifier.probabilities(pixels)
    is_right = classifier.predictions(answers) == labels
    accuracies = [float(is_right.mean()), *([real.accuracy] if real else [])]
    found = Preflight(*accuracies)  # type: ignore[arg-type]
    found.warnings += filter(None, [classifier.adapter.caveat])
    if nondeterminism := find_nondeterminism(classifier, pixels[:32]):
        found.problems.append(nondeterminism)
        return found

    shares = zip(accuracies, (typical_kind, "real"), strict=False)
    reads = "The classifier reads " + " and ".join(
        f"{each:.0%} of {kind} images" for each, kind in shares
    )
    reads += " as their class"
    if not tries_corrections:
        correction, gain = None, 0.0
    elif real is None:
        correction, gain = _find_correction(classifier, pixels, labels, is_right)
    elif real.images.images.shape[1:] != pixels.shape[1:]:  # larger, so they are better evidence
        correction, gain = _find_correction(
            real.classifier, real.images.images, real.images.labels, real.is_right
        )
    else:
        correction, gain = _find_correction(
            classifier,
            np.concatenate([pixels, real.images.images]),
            np.concatenate([labels, real.images.labels]),
            np.concatenate([is_right, real.is_right]),
        )
    chance = 1 / max(len(classifier.classes), 2)
    if correction and len(set(labels)) < len(classifier.classes) > _MOST_LISTED_LABELS:
        correction = correction._replace(has_seen_all_classes=False)

    if correction and gain >= STOPPING_GAIN - 1e-9 and correction.accuracy >= TIMES_CHANCE * chance:
        found.problems.append(
            f"{reads}, but {correction.accuracy:.0%} with {correction.cause}, which is likely "
            f"what it was trained on. {correction.advice()}"
        )
    elif min(accuracies) < TIMES_CHANCE * chance:
        found.problems.append(
            f"{reads}; chance is {chance:.0%}. {_explain_low_accuracy(accuracies, chance)}"
        )
    elif correction and gain >= NOTABLE_GAIN:
        found.warnings.append(
            f"{reads}, and {correction.accuracy:.0%} with {correction.cause}. Check what it was "
            f"trained on. {correction.advice()}"
        )
    elif real and accuracies[0] < WEAK_ACCURACY <= real.accuracy:
        found.warnings.append(
            f"{reads}. So the generator's images are harder than real ones: expect many "
            "candidates that show no class. Look at them with `gen-testing sample`."
        )
    elif min(accuracies) < WEAK_ACCURACY:
        found.warnings.append(
            f"{reads}, which is weak. Expect many candidates that are plain errors, or that show "
            "no class."
        )

    sure = acceptance.is_sure(answers).mean()
    if sure < 0.5 and not found.problems:
        found.warnings.append(
            f"The classifier is sure enough of only {sure:.0%} of {typical_kind} images, so "
            "most seeds will be rejected. Check classifier.range, mean and std. If it ends in a "
            "sigmoid or a second softmax, export its logits; else lower [acceptance]."
        )
    return found


def _select_classes(data: Dataset, classes: list[int]) -> tuple[Pixels, Labels]:
    rows = np.isin(data.labels, classes)
    return data.images[rows], data.labels[rows]


def _find_correction(
    classifier: Classifier, pixels: Pixels, labels: Labels, right: np.ndarray
) -> tuple[Correction | None, float]:
    if right.mean() > 1 - NOTABLE_GAIN:
        return None, 0
    step = math.ceil(len(labels) / max(_TRIED, 4 * len(classifier.classes)))
    rows = np.argsort(labels, kind="stable")[::step]
    correction = find_best_correction(classifier, pixels[rows], labels[rows])
    return correction, correction.accuracy - right[rows].mean() if correction else 0


def _explain_low_accuracy(accuracies: list[float], chance: float) -> str:
    if accuracies[-1] >= TIMES_CHANCE * chance:
        return (
            "So the generator is the likely cause: it may be undertrained, or have other classes. "
            "Look at it with `gen-testing sample`."
        )
    if accuracies[0] >= TIMES_CHANCE * chance:
        return "So data.path is the likely cause. Check its labels, and that it fits the models."
    return (
        "None of the usual scalings, channel orders or label orders helps, so it is likely "
        "untrained, or meant for other images than the generator's. Check its weights and its "
        "preprocessing, and look at the images with `gen-testing sample`."
    )


def find_nondeterminism(classifier: Classifier, pixels: Pixels) -> str | None:
    first, again = classifier.probabilities(pixels), classifier.probabilities(pixels)
    if not np.allclose(first, again, atol=1e-3, rtol=0) or _logs_differ(first, again):
        return (
            "The classifier answers differently when it is given the same images twice, so its "
            "errors would not repeat. The likely cause is dropout or random augmentation: call "
            "eval() before you export or return it."
        )
    if not np.allclose(first[:4], classifier.probabilities(pixels[:4]), atol=0.25, rtol=0):
        return (
            "The classifier's answer for an image depends on the others in its batch. The likely "
            "cause is batch normalisation in training mode: call eval() before you export or "
            "return it."
        )
    return None


def _logs_differ(first: np.ndarray, again: np.ndarray) -> bool:
    """Compare log-probabilities, since a confident model's probabilities hardly change."""
    return bool(np.abs(np.log(first + 1e-30) - np.log(again + 1e-30)).max() > 0.2)
