"""Convert a model's raw output to a row of scores for each image, and those to probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gen_testing.classifiers.options import OutputKind
from gen_testing.errors import InputError

Scores = NDArray[np.float64]
_SCORE_WORDS = ("logit", "prob", "score", "softmax", "pred")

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


def named_outputs(output: Any) -> dict[str, Any]:
    """Return the outputs by name. Those without names are numbered from 0."""
    if hasattr(output, "_asdict"):
        output = output._asdict()
    elif not isinstance(output, Mapping):
        is_several = isinstance(output, tuple | list) and any(
            getattr(part, "ndim", 0) > 1 for part in output
        )
        output = dict(enumerate(output if is_several else [output]))
    return {str(name): value for name, value in output.items()}


def named_arrays(output: Any) -> dict[str, NDArray[Any]]:
    arrays = {name: _to_array(value) for name, value in named_outputs(output).items()}
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}


def _to_array(value: Any) -> NDArray[Any]:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, list) and value and isinstance(value[0], dict):  # ONNX's ZipMap
        value = [list(row.values()) for row in value]
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return np.array(None)


def as_rows(array: NDArray[Any], count: int) -> Scores | None:
    """Reshape to [count, labels]. Return None unless there is one score per image and label."""
    if count == 1:
        array = np.squeeze(array)[None]
    if array.shape[:1] != (count,) or sum(n > 1 for n in array.shape[1:]) > 1:
        return None
    rows = array.reshape(count, -1)
    return rows.astype(np.float64) if rows.shape[1] > 1 or array.dtype.kind == "f" else None


def choose_output(
    arrays: dict[str, NDArray[Any]], count: int, stated: int | str | None, labels: int, name: str
) -> str:
    """Return the stated output, or else one with `labels` scores, preferring a score-like name."""
    if stated is not None:
        by_place = dict(enumerate(arrays))
        key = by_place.get(stated) if isinstance(stated, int) else stated
        if key not in arrays:
            raise InputError(
                f"The classifier {name} has no output {stated!r}. Set classifier.output to one "
                f"of: {', '.join(arrays)}."
            )
        arrays = {key: arrays[key]}
    scores = {key: as_rows(array, count) for key, array in arrays.items()}
    widths = {key: rows.shape[1] for key, rows in scores.items() if rows is not None}
    if not widths:
        shapes = ", ".join(f"{array.dtype} {list(array.shape)}" for array in arrays.values())
        raise InputError(
            f"The classifier {name} returned {shapes[:200] or 'no numbers'} for {count} images. A "
            "classifier must return one score per image and class, not labels, boxes, maps or "
            "features. Name a model that returns logits or probabilities."
        )

    def preference(key: str) -> tuple[bool, ...]:
        is_named = any(word in key.lower() for word in _SCORE_WORDS)
        return widths[key] != labels, "aux" in key.lower(), not is_named

    return min(widths, key=preference)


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
    """Return the likeliest value of `classifier.outputs`, from the scores of some varied images.

    Probabilities sum to 1. Quantised ones are whole numbers that sum to about 256, counted from 0
    or from −128. Proportions have another steady sum. Sigmoids lie between 0 and 1, with no steady
    sum. Anything else is taken for logits.
    """
    if are_probabilities(scores):
        return "probabilities"
    if not may_be_other_than_logits(scores):
        return "logits"
    sums = scores.sum(axis=1)
    labels = scores.shape[1]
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


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the log-odds of each image's label, from [..., N, classes]."""
    own = torch.nn.functional.one_hot(labels, logits.shape[-1]).bool()
    return (logits * own).sum(dim=-1) - logits.masked_fill(own, -torch.inf).logsumexp(dim=-1)
