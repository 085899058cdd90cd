"""Convert a model's raw output to one row of scores for each image."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gen_testing.errors import InputError

Scores = NDArray[np.float64]
_SCORE_WORDS = ("logit", "prob", "score", "softmax", "pred")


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
    widths = {
        k: rows.shape[1] for k, a in arrays.items() if (rows := as_rows(a, count)) is not None
    }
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
