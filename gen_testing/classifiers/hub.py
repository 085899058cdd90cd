"""Classifiers from timm and Hugging Face, with the preprocessing that they publish.

Their files are downloaded first. Both libraries then load from disk, and use no network.
"""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from gen_testing.classifiers import exporters
from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.image_processors import load_processor, measure_processor
from gen_testing.classifiers.python_adapter import LiveAdapter
from gen_testing.classifiers.statements import Statement, make_statement
from gen_testing.errors import InputError, suggest
from gen_testing.utils.cache import download
from gen_testing.utils.hub_downloads import Repository
from gen_testing.utils.paths import is_file
from gen_testing.utils.user_code import HUB, TIMM

_NO_CLASSIFIER = "Name a model that is trained for image classification."
_LAST_LAYERS = {"classifier", "cls_classifier", "head", "fc"}
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
_INDEX_FILES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")


class HubAdapter(LiveAdapter):
    has_unhashed_code = False
    is_thread_safe = True

    def __init__(self, model: torch.nn.Module, name: str, device: torch.device) -> None:
        super().__init__(model.to(device), name)


def load_timm(name: str, device: torch.device) -> Adapter:
    """Load a model by its name in timm or on the hub. @REVISION may follow either."""
    import timm

    source, _, rest = name.partition(":")
    if source == "local-dir":
        return load_folder(Path(rest), TIMM + name, device)
    if source in ("hf-hub", "hf_hub"):
        return load_folder(_download_repository(rest), TIMM + name, device)
    own_name, _, revision = name.partition("@")
    if "/" in own_name:
        return load_folder(_download_repository(name), TIMM + name, device)
    if not timm.is_model(own_name):
        near = suggest(own_name, timm.list_models())
        raise InputError(
            f"timm has no model {own_name!r}. " + (near if len(near) < 200 else "Check its name.")
        )
    overlay = _download_timm_weights(own_name, revision)
    model = timm.create_model(own_name, pretrained=True, pretrained_cfg_overlay=overlay)
    model.pretrained_cfg.pop("state_dict", None)  # the model has its own copy
    return _wrap_timm(model, TIMM + name, "its timm config", device)


def load_repository(name: str, device: torch.device) -> Adapter:
    """Load OWNER/NAME or OWNER/NAME@REVISION from the hub, or a folder by its absolute path."""
    if Path(name).is_absolute():
        return load_folder(Path(name), name, device)
    return load_folder(_download_repository(name), HUB + name, device)


def load_folder(folder: Path, name: str, device: torch.device) -> Adapter:
    """Load what timm or Transformers saved. No code of the model's own is run."""
    config = exporters.read_json(folder / "config.json")
    exports = sorted(folder.glob("*.onnx"))
    if exports and not any(is_file(folder / file) for file in _WEIGHTS_FILES + _INDEX_FILES):
        raise InputError(f"{name} holds an ONNX export. Name the file, as in {exports[0]}.")
    if _is_for_timm(config):
        import timm

        model = timm.create_model(f"local-dir:{folder}", pretrained=True)
        return _wrap_timm(model, name, "config.json", device)
    _require_classifier(config, name)

    import transformers

    transformers.logging.disable_progress_bar()
    model, loading = transformers.AutoModelForImageClassification.from_pretrained(
        folder, trust_remote_code=False, local_files_only=True, output_loading_info=True
    )
    if any(_LAST_LAYERS.intersection(key.split(".")) for key in loading["missing_keys"]):
        raise InputError(f"{name} has no weights for its last layer. {_NO_CLASSIFIER}")
    adapter = HubAdapter(model, name, device)
    labels = [label for _, label in sorted(model.config.id2label.items())]
    adapter.add_statements(make_statement("config.json", {"layout": "nchw"}, labels))
    adapter.add_statements(_read_preprocessing(model, config, folder, name))
    return adapter


def _read_preprocessing(model: Any, config: dict[str, Any], folder: Path, name: str) -> Statement:
    if config.get("model_type") == "timm_wrapper":
        timm_config = config["pretrained_cfg"] | {"num_classes": model.config.num_labels}
        return exporters.read_timm_config(timm_config, "config.json")
    channels = getattr(model.config, "num_channels", 3)
    for file in _PROCESSOR_FILES:
        if is_file(folder / file):
            processor = load_processor(folder, exporters.read_json(folder / file), name)
            return make_statement(file, measure_processor(processor, channels, name))
    keys = {"resize": config.get("image_size"), "channels": "grey" if channels == 1 else None}
    return make_statement("config.json", keys)


def _wrap_timm(model: Any, name: str, source: str, device: torch.device) -> Adapter:
    if not getattr(model, "num_classes", 0):
        raise InputError(f"{name} gives features, not classes. {_NO_CLASSIFIER}")
    config = model.pretrained_cfg | {"num_classes": model.num_classes}
    adapter = HubAdapter(model, name, device)
    adapter.add_statements(
        exporters.read_timm_config(config, source), make_statement(source, {"layout": "nchw"})
    )
    return adapter


def _is_for_timm(config: dict[str, Any]) -> bool:
    return "model_type" not in config and exporters.find_timm_config(config) is not None


def _require_classifier(config: dict[str, Any], name: str) -> None:
    kinds = config.get("architectures") or ["model of no stated kind"]
    if not any("ForImageClassification" in kind for kind in kinds):
        raise InputError(f"{name} is a {kinds[0]}, not an image classifier. {_NO_CLASSIFIER}")


def _download_repository(name: str) -> Path:
    """Download the files that a classifier needs, and return their folder."""
    repository = Repository(name)
    config = exporters.read_json(repository.download("config.json"))
    if not _is_for_timm(config):
        _require_classifier(config, name)
    if "pretrained_cfg" not in config and not _is_for_timm(config):
        repository.download(*_PROCESSOR_FILES)
    weights = repository.download(*sorted(_WEIGHTS_FILES + _INDEX_FILES))  # safetensors first
    if weights.name in _INDEX_FILES:
        for shard in sorted(set(exporters.read_json(weights)["weight_map"].values())):
            repository.download(Path(shard).name)
    return weights.parent


def _download_timm_weights(name: str, revision: str) -> dict[str, Any]:
    """Download the weights of a model that timm lists, and return the config that uses them."""
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # its tag is unknown
        config = None
    if config is None or not (config.hf_hub_id or config.url):
        trained = timm.list_pretrained(name.partition(".")[0] + ".*")
        advice = suggest(name, trained) if trained else _NO_CLASSIFIER
        raise InputError(f"timm has no weights for {name!r}. {advice}")
    if not config.num_classes:
        raise InputError(f"{TIMM}{name} gives features, not classes. {_NO_CLASSIFIER}")
    if not config.hf_hub_id:
        if revision:
            raise InputError(f"{TIMM}{name} is not on Hugging Face. Leave out @{revision}.")
        # timm then finds it in torch's cache.
        file = config.url.partition("?")[0].rpartition("/")[2]
        download([config.url], Path(torch.hub.get_dir(), "checkpoints", file))
        return {}
    repository = Repository(f"{config.hf_hub_id}@{revision}" if revision else config.hf_hub_id)
    path = repository.download(*_WEIGHTS_FILES)
    if path.suffix == ".safetensors":
        return {"state_dict": safetensors.torch.load_file(path)}
    return {"state_dict": torch.load(path, map_location="cpu", weights_only=True)}
