"""Keep a referee that was fitted for a run as JSON, and rebuild it."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from gen_testing.errors import InputError
from gen_testing.referees.feature_referee import FOLDS, FeatureReferee, Head, HeadSpec
from gen_testing.referees.features import Extractor, FeatureExtractor, Features, choose_dtype
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.text_referee import TextReferee, TextSpec, write_texts


def store_referee(referee: FeatureReferee) -> dict[str, Any]:
    head = referee.fitted if isinstance(referee, TextReferee) else referee.head
    stored: dict[str, Any] = {
        "spec": head.spec.model_dump(mode="json"),
        "weights": _encode(head.weights, "<f4"),
    }
    if isinstance(referee, TextReferee):
        stored["text"] = referee.spec.model_dump(mode="json")
        stored["references"] = _encode(head.references, "<f2")
    else:
        stored["allows_bfloat16"] = referee.extractor.dtype == torch.bfloat16
    return stored


def restore_referee(
    stored: Mapping[str, Any], options: RefereeOptions, device: torch.device
) -> FeatureReferee:
    if "text" not in stored:
        dtype = choose_dtype(device) if stored["allows_bfloat16"] else torch.float32
        extractor = FeatureExtractor(device, dtype)
        return FeatureReferee(extractor, _restore_head(stored, extractor))
    spec = TextSpec.model_validate(stored["text"])
    if write_texts(stored["spec"]["class_names"], options) != spec.texts:
        raise InputError(
            "This run began with other descriptions of the classes. Use another --out."
        )
    model = ImageTextModel(options.model, device)
    return TextReferee(model, spec, _restore_head(stored, model))


def _restore_head(stored: Mapping[str, Any], extractor: Extractor) -> Head:
    spec = HeadSpec.model_validate(stored["spec"])
    if extractor.sha256 != spec.features_sha256:
        raise InputError(
            f"The referee's model, {extractor.name}, is not the one that this run began with. Use "
            "another --out."
        )
    shape = FOLDS, len(spec.classes), extractor.width + 1
    weights = _decode(stored["weights"], "<f4").reshape(shape)
    references = _decode(stored.get("references", ""), "<f2").reshape(-1, extractor.width)
    return Head(spec, weights, references)


def _encode(values: Features, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _decode(text: str, dtype: str) -> Features:
    return np.frombuffer(base64.b64decode(text), dtype).astype(np.float32)
