"""The settings of a run with a diffusion model, whose images each take about a second."""

from collections.abc import Sequence

from gen_testing.config.files import read_config
from gen_testing.config.merging import Layer, merge_config, merge_layers
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.referees.options import TEXT
from gen_testing.sources.specs import without_revision
from gen_testing.utils.model_files import BUNDLED

PRESET = "cifar10-diffusion"

# SSIM is no screen here, since denoising redraws the texture of an image that keeps its class.
_DEFAULTS: Layer = {
    "referee": {"file": TEXT},
    "search": {
        "probes": ["guided"],
        "schedules": ["adaptive"],
        "psi": [0.9],
        "ladder": [1.0, 0.96, 0.93, 0.9, 0.87, 0.84, 0.8],
    },
    "acceptance": {"by_referee": True},
    "probe": {
        "first_flip": {"screen": "referee", "bisection_steps": 2},
        "first_flip_outward": {
            "screen": "referee",
            "bisection_steps": 2,
            "ladder": [1.03, 1.06, 1.09, 1.12],
        },
        "style_mix": {"screen": "referee", "bisection_steps": 2, "budget": 9},
        "guided": {"budget": 4, "step": 0.012},
        "custom": {"screen": "referee", "budget": 9},
    },
    "stress": {"images": 0, "psi": [1.0]},
}


def merge(request: Request, stored: Settings | None) -> Settings:
    """Put what the caller states over the stored settings, or over the defaults."""
    given = request.given
    if request.names_config:
        given = [_with_text_referee(given[0]), *given[1:]]
    if stored:
        return merge_config(stored.as_layer(), *given)
    settings = merge_config(_DEFAULTS, _find_preset(request), *given)
    if not settings.acceptance.by_referee and not request.names_data:
        raise InputError(
            "A free draw has only the class that the referee sees, so acceptance.by_referee cannot "
            "be false. Leave it out, or pass labelled images with --data."
        )
    if settings.search.cutoff or settings.search.centre == "class":
        raise InputError(
            "In a diffusion model, ψ scales all of the starting noise. Leave out --cutoff and "
            "--centre."
        )
    return settings.with_search(centre="global", block_classes=None)


def with_class_names(settings: Settings, names: Sequence[str] | None) -> Settings:
    if not names:
        raise InputError(
            "A diffusion model has no classes of its own. Name them with --labels or in "
            "data.class_names, or pass labelled images with --data."
        )
    return merge_config(settings.as_layer(), {"data": {"class_names": list(names)}})


def _with_text_referee(config: Layer) -> Layer:
    """A bundled referee is no judge of these images. It guides, and the text referee screens."""
    file = config.get("referee", {}).get("file") or ""
    if not file.startswith(BUNDLED):
        return config
    return merge_layers({"referee": {"guide": file}}, config, {"referee": {"file": TEXT}})


def _find_preset(request: Request) -> Layer:
    """Return the preset's keys, if its model is named without a config."""
    preset = read_config(PRESET)
    stated = request.stated_settings()
    named = without_revision(stated.generator.file or "")
    if request.names_config or named != without_revision(preset["generator"]["file"]):
        return {}
    if request.names_data:
        del preset["data"]["class_names"]
    return preset
