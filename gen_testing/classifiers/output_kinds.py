"""Detect the kind of a model's scores (logits, sigmoids...) and convert them to probabilities."""

import numpy as np
import torch
from torch import Tensor

from gen_testing.classifiers.options import OutputKind
from gen_testing.classifiers.outputs import Scores

_LOGITS = ("auto", "logits", "log-probabilities")  # softmax takes the last two alike
# A quantised softmax has steps of 1/256 from the lowest value of its type, in TFLite and in ONNX.
_STEPS = 256
_ZERO_POINTS: dict[OutputKind, int] = {"uint8-probabilities": 0, "int8-probabilities": -128}
_TINY = 1e-30
_BELOW_ONE = 2.0**-25  # half of float32's last step below 1, where a sigmoid saturates
_GUESSES = {
    "sigmoids": "lie between 0 and 1 but do not sum to 1, so they are read as a sigmoid for each "
    "class",
    "proportions": "are never negative and have about the same sum for every image, so they are "
    "divided by their sum",
    "uint8-probabilities": "are whole numbers that sum to about 256, so they are read as "
    "probabilities in steps of 1/256",
    "int8-probabilities": "are whole numbers that, counted from -128, sum to about 256, so they "
    "are read as probabilities in steps of 1/256",
}


def are_probabilities(scores: Scores) -> bool:
    if scores.shape[1] == 1:
        return bool(scores.min() >= 0 and scores.max() <= 1)
    if scores.min() < 0 or scores.max() > 1.02:
        return False
    errors = np.abs(scores.sum(axis=1) - 1)
    if errors.max() <= 0.02:
        return True
    # In a dequantised softmax, each score may be off by half a step.
    is_dequantised = _are_integers(scores * _STEPS) or _are_integers(scores * (_STEPS - 1))
    return is_dequantised and bool(errors.max() <= (scores.shape[1] / 2 + 1) / (_STEPS - 1))


def may_be_other_than_logits(scores: Scores) -> bool:
    """Return whether the scores of more images could change the guess."""
    return scores.shape[1] > 1 and bool(scores.min() >= 0 or _are_integers(scores))


def guess_kind(scores: Scores) -> OutputKind:
    """Return the likeliest value of `classifier.outputs`, from the scores of some varied images."""
    if are_probabilities(scores):
        return "probabilities"
    if not may_be_other_than_logits(scores):
        return "logits"
    sums, labels = scores.sum(axis=1), scores.shape[1]
    rounding = labels / 2 if _are_integers(scores) else 0  # the most that it can change a sum by
    if scores.min() >= 0 and np.allclose(sums, 100, rtol=0, atol=min(rounding, 20) + 2):
        return "proportions"  # percentages
    for kind, zero in _ZERO_POINTS.items():
        steps = scores - zero
        is_byte = rounding and steps.min() >= 0 and 1 < steps.max() < _STEPS
        if is_byte and np.allclose(steps.sum(axis=1), _STEPS, rtol=0, atol=rounding + 1):
            return kind
    if scores.min() < 0:
        return "logits"
    # Logits with a large offset have a steady sum too, but none of them is near 0.
    if np.ptp(sums) <= 1e-3 * sums.max() and scores.min() < 0.1 * scores.mean():
        return "proportions"
    return "sigmoids" if scores.max() <= 1 else "logits"


def describe_guess(scores: Scores, kind: OutputKind) -> str | None:
    """Return a warning for the user, unless the scores are plainly logits or probabilities."""
    reason = _GUESSES.get(kind)
    if kind == "logits" and may_be_other_than_logits(scores):
        oddity = "whole numbers" if _are_integers(scores) else "never negative"
        reason = f"are {oddity}, which is unusual for logits, but are read as logits of scale 1"
    return reason and (
        f'The classifier\'s scores {reason} (classifier.outputs = "{kind}"). Its confidences '
        "depend on this guess. If it is wrong, set that key in a config, for instance to "
        f'"{"proportions" if kind == "logits" else "logits"}".'
    )


def to_probabilities(scores: Scores, kind: OutputKind) -> Scores:
    """Convert scores to probabilities. A single score is that of the second of two labels."""
    if kind in _ZERO_POINTS:
        scores = (scores - _ZERO_POINTS[kind]) / _STEPS
    if scores.shape[1] == 1:
        if kind not in _LOGITS:
            return np.hstack([1 - scores, scores])
        scores = np.hstack([np.zeros_like(scores), scores])
    if kind == "probabilities" or kind in _ZERO_POINTS:
        return scores
    if kind in _LOGITS:
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    else:
        weights = scores.clip(min=_TINY)
    if kind == "sigmoids":  # the odds, which makes this the softmax of the logits behind them
        weights = weights / (1 - scores).clip(min=_BELOW_ONE)
    return weights / weights.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def to_log_scores(scores: Tensor, kind: OutputKind) -> Tensor:
    """Return differentiable values whose softmax is `to_probabilities`."""
    if kind in _ZERO_POINTS:
        scores = (scores - _ZERO_POINTS[kind]) / _STEPS
    is_lone = scores.shape[1] == 1
    if is_lone:
        scores = torch.cat([0 * scores if kind in _LOGITS else 1 - scores, scores], dim=1)
    if kind in _LOGITS:
        return scores.clamp(min=-1e4)
    logs = scores.clamp(min=_TINY).log()
    if kind == "sigmoids" and not is_lone:
        return logs - (1 - scores).clamp(min=_BELOW_ONE).log()
    return logs


def _are_integers(values: Scores) -> bool:
    return bool(np.isfinite(values).all() and np.abs(values - values.round()).max() < 1e-4)


def log_odds(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return the log-odds of each image's label, from [..., N, classes]."""
    own = torch.nn.functional.one_hot(labels, logits.shape[-1]).bool()
    return (logits * own).sum(dim=-1) - logits.masked_fill(own, -torch.inf).logsumexp(dim=-1)
