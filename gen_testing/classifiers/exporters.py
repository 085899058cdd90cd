"""Read the JSON files that exporters write beside a model.

These are the config.json of timm, the config.json and preprocessor_config.json of Transformers and
Optimum, Custom Vision's metadata_properties.json, and Teachable Machine's metadata.json.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gen_testing.classifiers.label_files import MAX_MIB, names_in_value, parse_literal
from gen_testing.classifiers.statements import Statement, make_statement
from gen_testing.errors import InputError, one_line
from gen_testing.utils.text_files import read_text

USE_A_FUNCTION = (
    "Call its preprocessing and the model in a function, and pass --classifier file.py:function."
)
# The pipeline in the code that Teachable Machine shows with a Keras export.
TEACHABLE_MACHINE = {
    "range": (-1, 1),
    "channels": "rgb",
    "interpolation": "lanczos",
    "fit": "crop",
}


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if it holds another kind of value."""
    text = read_text(path, MAX_MIB)
    try:
        value = parse_literal(text)
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {one_line(error)}. Mend it.") from error
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def read_config_labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the label names in a config, if it has any."""
    with suppress(ValueError):
        nested = {key: value for key, value in config.items() if isinstance(value, dict | list)}
        return names_in_value(nested)
    return ()


def find_timm_config(config: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return timm's `pretrained_cfg` in a config.json, with the classes that stand beside it."""
    if isinstance(config.get("pretrained_cfg"), dict):
        beside = {key: config[key] for key in ("num_classes", "label_names") if key in config}
        return dict(config["pretrained_cfg"]) | beside
    is_flat = {"architecture", "input_size", "crop_pct"} <= config.keys()  # before timm 0.8
    return dict(config) if is_flat else None


def read_timm_config(config: Mapping[str, Any], source: str) -> Statement:
    """Return the pipeline in which timm evaluates a model with this `pretrained_cfg`."""
    from timm.data.config import resolve_data_config

    data = resolve_data_config(pretrained_cfg=dict(config))
    if data["crop_mode"] == "border" or data["crop_pct"] > 1:
        raise InputError(
            f"The classifier's preprocessing, in {source}, adds a border (crop_mode "
            f"{data['crop_mode']}, crop_pct {data['crop_pct']}), which cannot be matched. "
            f"{USE_A_FUNCTION}"
        )
    channels, *size = data["input_size"]
    keys = {
        "range": (0, 1),
        "mean": data["mean"],
        "std": data["std"],
        "channels": channels,
        "resize": size,
        "interpolation": data["interpolation"],
        "fit": "stretch" if data["crop_mode"] == "squash" else "crop",
        "crop_from": [math.floor(side / data["crop_pct"]) for side in size],
    }
    return make_statement(source, keys, read_timm_labels(config))


def read_timm_labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the names that a `pretrained_cfg` lists, or else those of its ImageNet subset."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    names = read_config_labels(config)
    if names:
        return names
    subset = infer_imagenet_subset(dict(config))
    return tuple(ImageNetInfo(subset).label_descriptions()) if subset else ()


def read_teachable_machine(metadata: Mapping[str, Any], source: str) -> Statement:
    """Return what Teachable Machine's metadata.json states."""
    keys = TEACHABLE_MACHINE | {"resize": metadata.get("imageSize")}
    if metadata.get("grayscale"):
        keys["channels"] = "grey"
    return make_statement(source, keys, read_config_labels(metadata))
