"""Classifiers from timm and Hugging Face, with the preprocessing that they publish."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.image_processors import measure_processor
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.python_adapter import LiveAdapter
from gen_testing.errors import InputError, one_line, suggest
from gen_testing.utils.user_code import HUB, TIMM

_NO_CLASSIFIER = "Name a model that is trained for image classification."
_LAST_LAYERS = {"classifier", "cls_classifier", "head", "fc"}
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_INTERPOLATIONS = {"nearest": "nearest", "bicubic": "bicubic", "lanczos": "bicubic"}  # timm's


class HubAdapter(LiveAdapter):
    has_unhashed_code = False

    def __init__(self, model: torch.nn.Module, name: str, device: torch.device) -> None:
        super().__init__(model.to(device), name)


class TimmWrapperAdapter(HubAdapter):
    """A timm model inside a Hugging Face one."""

    def default_preprocessing(self, stated: ClassifierOptions) -> Mapping[str, Any]:
        # A run stores these three keys. One that was begun with release 0.1.0 may lack the size
        # and the normalisation, and must go on without them.
        if stated.layout and stated.channels and stated.outputs != "auto":
            unused = [key for key in self.preprocessing if getattr(stated, key) is None]
            text = (
                f"The settings state layout, channels and outputs, so the model's own "
                f"{', '.join(unused)} are not used. To use them, leave out classifier.layout."
            )
            self.assume("stated", text if unused else None)
            return {}
        return self.preprocessing


def load_timm(name: str, device: torch.device) -> Adapter:
    import timm

    if "/" in name and ":" not in name:
        name = f"hf-hub:{name}"
    if ":" not in name and not timm.is_model(name):
        near = suggest(name, timm.list_models())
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
    adapter = HubAdapter(model, TIMM + name, device)
    adapter.label_names = _timm_label_names(model)
    adapter.preprocessing = {
        "mean": told["mean"],
        "std": told["std"],
        "resize": size,
        "interpolation": _INTERPOLATIONS.get(told["interpolation"], "bilinear"),
        "channels": channels,
        "layout": "nchw",
    }
    return adapter


def _timm_label_names(model: Any) -> tuple[str, ...]:
    """The names that the model's config lists, or else those of its ImageNet subset."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    if names := model.pretrained_cfg.get("label_names"):
        if isinstance(names, Mapping):  # by index
            names = [names[key] for key in sorted(names, key=int)]
        return tuple(map(str, names))
    subset = infer_imagenet_subset(model)
    return tuple(ImageNetInfo(subset).label_descriptions()) if subset else ()


def load_repository(name: str, device: torch.device) -> Adapter:
    """A name on the hub, or a folder from `save_pretrained`. No code of its own is run."""
    is_folder = Path(name).is_absolute()
    config = _json(name, "config.json")
    if "pretrained_cfg" in config and "model_type" not in config:
        return load_timm(f"local-dir:{name}" if is_folder else name, device)
    kinds = config.get("architectures") or ["model of no stated kind"]
    if not any("ForImageClassification" in kind for kind in kinds):
        raise InputError(f"{name} is a {kinds[0]}, not an image classifier. {_NO_CLASSIFIER}")

    import transformers

    transformers.logging.disable_progress_bar()
    try:
        model, found = transformers.AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:
        raise _out_of_reach(name, error) from error
    if any(_LAST_LAYERS.intersection(key.split(".")) for key in found["missing_keys"]):
        raise InputError(f"{name} has no weights for its last layer. {_NO_CLASSIFIER}")
    is_timm = config.get("model_type") == "timm_wrapper"
    kind = TimmWrapperAdapter if is_timm else HubAdapter
    adapter = kind(model, name if is_folder else HUB + name, device)
    adapter.label_names = tuple(label for _, label in sorted(model.config.id2label.items()))
    channels = getattr(model.config, "num_channels", 3)
    adapter.preprocessing = {"layout": "nchw", "channels": channels}
    if is_timm:  # its processor is described in config.json
        processor = transformers.TimmWrapperImageProcessor(config["pretrained_cfg"])
        channels = processor.data_config["input_size"][0]
        if adapter.label_names[0] == "LABEL_0":
            adapter.label_names = _timm_label_names(model.timm_model) or adapter.label_names
    elif not is_folder or any(Path(name, file).exists() for file in _PROCESSOR_FILES):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    else:
        adapter.assume(
            "preprocessing",
            f"{name} has no {_PROCESSOR_FILES[0]}, so only resize, range, mean and std under "
            "[classifier] say how it is fed. Set those, or save its image processor there.",
        )
        return adapter
    measured, caveat = measure_processor(processor, channels, adapter.name)
    adapter.preprocessing = {"layout": "nchw", **measured}
    adapter.assume("preprocessing", caveat)
    return adapter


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
        f"({one_line(error)}). Check its name and the connection."
    )
