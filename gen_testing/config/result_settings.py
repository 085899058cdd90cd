"""The settings that decide what a search finds."""

from typing import Any

from gen_testing.config.schema import Settings, probe_section
from gen_testing.sources.condition_choice import read_caps

_DATA_KEYS = ("class_names", "image_size")  # the others only say how real images are read
_PHOTO_KEYS = ("pixel_range", "background", "duplicates")  # in a scan, those are the images
# These choose which seeds and arms are searched, and do not change what one seed finds in one arm.
_SELECTING_KEYS = (
    "probes",
    "schedules",
    "psi",
    "cutoff",
    "centre",
    "classes",
    "block_size",
    "block_classes",
)


def result_settings(settings: Settings) -> dict[str, Any]:
    """The settings that must stay the same when a run is resumed or extended."""
    layer = settings.as_layer()
    search = settings.search
    del layer["workload"], layer["generator"], layer["classifier"]["file"], layer["stress"]
    del layer["field"]
    del layer["search"]["seeds"], layer["search"]["target"]
    data_keys = _DATA_KEYS if settings.generator.file else _DATA_KEYS + _PHOTO_KEYS
    layer["data"] = {key: layer["data"][key] for key in data_keys}
    layer["classifier"]["layout"] = layer["classifier"]["layout"] or "nchw"
    for key, neutral in (("range", [0, 1]), ("mean", [0]), ("std", [1]), ("standardise", False)):
        if layer["classifier"][key] == neutral:
            layer["classifier"][key] = None
    if settings.generator.file and layer["classifier"]["resize"] == [settings.data.image_size] * 2:
        layer["classifier"]["resize"] = None  # the size that the generator draws anyway
    layer["referee"] = {"min_score": settings.referee.min_score} if settings.needs_referee else {}
    layer["acceptance"]["by_referee"] = bool(settings.acceptance.by_referee)
    layer["acceptance"]["quick"] &= layer["acceptance"]["by_referee"]
    layer["scan"]["conditions"] = [
        f"{k}={v:g}" for k, v in read_caps(settings.scan.conditions).items()
    ]
    if settings.generator.file:
        del layer["scan"]
    if settings.is_class_conditional or not settings.generator.file:
        del layer["diffusion"]
    if "fixed" not in search.schedules:
        del layer["search"]["psi"]
    if "adaptive" not in search.schedules or not settings.generator.file:
        del layer["search"]["ladder"]
    layer["search"]["probes"] = names = list(settings.probe_specs)  # wherever their files are
    layer["probe"] = {key: layer["probe"][key] for key in map(probe_section, names)}
    return layer


def arm_result_settings(settings: Settings, probe: str, schedule: str) -> dict[str, Any]:
    """The settings that, with the models and the arm itself, decide what one arm finds."""
    specs = (settings.probe_specs[probe],)
    layer = result_settings(settings.with_search(probes=specs, schedules=(schedule,)))
    layer["search"] = {k: v for k, v in layer["search"].items() if k not in _SELECTING_KEYS}
    return layer
