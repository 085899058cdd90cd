"""Classifiers from timm and Hugging Face, with the preprocessing that they publish."""

import json
from pathlib import Path
from typing import Any

import torch

from gen_testing.errors import InputError, needs_extra, one_line, suggestion
from gen_testing.models.adapter import Adapter
from gen_testing.models.live_adapter import LiveAdapter
from gen_testing.models.specs import HUB, TIMM

_NO_CLASSIFIER = "Name a model that is trained for image classification."


def load_timm(name: str, device: torch.device) -> Adapter:
    with needs_extra("hub", f"{TIMM}{name}"):
        import timm

    if "/" in name and ":" not in name:
        name = f"hf-hub:{name}"
    if ":" not in name and not timm.is_model(name):
        near = suggestion(name, timm.list_models())
        raise InputError(
            f"timm has no model {name!r}. " + (near if len(near) < 200 else "Check its name.")
        )
    try:
        model: Any = timm.create_model(name, pretrained=True)
    except Exception as error:
        raise _out_of_reach(TIMM + name, error) from error
    if not getattr(model, "num_classes", 0):
        raise InputError(f"{TIMM}{name} gives features, not classes. {_NO_CLASSIFIER}")
    told = timm.data.config.resolve_model_data_config(model)
    channels, *size = told["input_size"]
    adapter = LiveAdapter(model.to(device), TIMM + name)
    adapter.is_opaque = False
    adapter.label_names = tuple(model.pretrained_cfg.get("label_names") or ())
    adapter.preprocessing = {
        "mean": told["mean"],
        "std": told["std"],
        "resize": size,
        "interpolation": "bicubic" if told["interpolation"] == "bicubic" else "bilinear",
        "channels": channels,
        "layout": "nchw",
    }
    return adapter


def load_repository(name: str, device: torch.device) -> Adapter:
    """A name on the hub, or a folder from `save_pretrained`. No code of its own is run."""
    is_folder = Path(name).is_absolute()
    config = _json(name, "config.json")
    if "pretrained_cfg" in config and "model_type" not in config:
        return load_timm(f"local-dir:{name}" if is_folder else name, device)
    kinds = config.get("architectures") or ["model of no stated kind"]
    if not any("ForImageClassification" in kind for kind in kinds):
        raise InputError(f"{name} is a {kinds[0]}, not an image classifier. {_NO_CLASSIFIER}")

    with needs_extra("hub", name):
        import transformers

    transformers.logging.disable_progress_bar()
    try:
        model, found = transformers.AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:
        raise _out_of_reach(name, error) from error
    if any("classifier" in key for key in found["missing_keys"]):
        raise InputError(f"{name} has no weights for its last layer. {_NO_CLASSIFIER}")
    adapter = LiveAdapter(model.to(device), name if is_folder else HUB + name)
    adapter.is_opaque = False
    adapter.label_names = tuple(label for _, label in sorted(model.config.id2label.items()))
    adapter.preprocessing = {"layout": "nchw", "channels": config.get("num_channels", 3)}
    if not is_folder or Path(name, "preprocessor_config.json").exists():
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        adapter.preprocessing |= _preprocessing(processor.to_dict())
    return adapter


def _preprocessing(told: dict[str, Any]) -> dict[str, Any]:
    """The whole image is resized. A crop would hide from the model what people see."""
    found: dict[str, Any] = {
        "interpolation": "bicubic" if told.get("resample") == 3 else "bilinear"
    }
    size = (told.get("do_center_crop") and told.get("crop_size")) or told.get("size")
    if size and told.get("do_resize", True):
        side = size.get("shortest_edge")
        found["resize"] = size.get("height") or side, size.get("width") or side
    white = 255 * told.get("rescale_factor", 1 / 255) if told.get("do_rescale", True) else 255
    found["range"] = (-1, white - 1) if told.get("rescale_offset") else (0, white)
    if told.get("do_normalize"):
        found |= {"mean": told["image_mean"], "std": told["image_std"]}
    if told.get("do_flip_channel_order"):
        found["channels"] = "bgr"
    return found


def _json(name: str, file: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    try:
        path = Path(name, file) if Path(name).is_absolute() else Path(hf_hub_download(name, file))
    except Exception as error:  # the hub's errors come from whichever HTTP library it uses
        raise _out_of_reach(name, error) from error
    return dict(json.loads(path.read_bytes()))


def _out_of_reach(name: str, error: Exception) -> InputError:
    return InputError(
        f"The classifier {name} is no file here, and cannot be loaded from Hugging Face "
        f"({one_line(error)[:160]}). Check its name and the connection."
    )
