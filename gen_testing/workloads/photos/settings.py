"""A scan's settings: its defaults, and what the photos and the models add."""

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.classes import class_indices
from gen_testing.config.merging import merge_config, merge_layers
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings, probe_section
from gen_testing.errors import InputError
from gen_testing.probes.options import ScreenOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.condition_choice import keep_applicable
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads.photos.pilot import FirstPhotos

# Any photo that is read right is searched, and the label is trusted more than a generator's.
_DEFAULTS = {
    "acceptance": {"min_confidence": 0, "min_lead": 0},
    "referee": {"min_score": 0.55},
    "probe": {"severity": {"max_finds": 3}, "combination": {"max_finds": 3, "attempts": 3}},
}


def merge(request: Request, stored: Settings | None) -> Settings:
    """Put what the caller states over the stored settings or the defaults, without a generator."""
    given = [{k: v for k, v in layer.items() if k != "generator"} for layer in request.given]
    return merge_config(stored.as_layer() if stored else _DEFAULTS, *given)


def with_detected(settings: Settings, setup: ClassifierSetup) -> Settings:
    """Add the classes and the frame."""
    names = setup.class_names
    frame = setup.frame
    if frame.height < 2:
        raise InputError("The classifier would get images of one row. Pass a larger --size.")
    classes = {item.label for item in setup.images.items if item.label is not None}
    if settings.search.classes and setup.is_unlabelled:
        raise InputError("Photos without labels cannot be chosen by class. Leave out --classes.")
    if settings.search.classes:
        classes &= set(class_indices(settings.search.classes, names))
        if not classes:
            raise InputError(f"There is no photo of the classes {settings.search.classes}.")
    layer = settings.as_layer()
    layer["data"] |= {
        "class_names": names,
        "image_size": frame.height,
        "channels": frame.channels,
        "fit": frame.fit,
    }
    layer["scan"]["unlabelled"] = setup.is_unlabelled
    layer["search"] |= {
        "classes": Ranges.parse(sorted(classes or range(len(names)))),
        "schedules": ["adaptive"],  # it is part of each arm's name, which ids hash
        "cutoff": None,
        "centre": None,
        "block_classes": None,
    }
    return without_colour_conditions(Settings.model_validate(layer), frame.channels)


def with_fit(settings: Settings, setup: ClassifierSetup) -> Settings:
    options = settings.classifier.replace(fit=setup.frame.fit)
    return settings.model_copy(update={"classifier": options})


def without_colour_conditions(settings: Settings, channels: int) -> Settings:
    kept = keep_applicable(settings.scan.conditions, channels)
    if not kept:
        raise InputError("The images are grey, and those conditions need colour. Choose others.")
    scan = settings.scan.model_copy(update={"conditions": kept})
    return settings.model_copy(update={"scan": scan})


def with_rate_margin(settings: Settings, request: Request, margin: float) -> Settings:
    if request.sets("rate_margin", "scan"):
        return settings
    scan = settings.scan.model_copy(update={"rate_margin": margin})
    return settings.model_copy(update={"scan": scan})


def with_probe_options(
    settings: Settings, request: Request, referee: LoadedReferee | None, first: FirstPhotos
) -> Settings:
    """Set the margins, and let the referee screen, wherever the user has not said otherwise."""
    layer = settings.as_layer()
    stated_sections = merge_layers(*request.given).get("probe", {})
    for name in settings.probe_specs:
        options = layer["probe"][probe_section(name)]
        stated = stated_sections.get(probe_section(name), {})
        if isinstance(settings.options(name), ScreenOptions) and "screen" not in stated:
            options["screen"] = "referee" if referee else False
        if "min_margin" in options and "min_margin" not in stated:
            options["min_margin"] = first.find_margin
        if "wide_lead" in options and "wide_lead" not in stated:
            options["wide_lead"] = first.wide_lead
        options["centre"] = "global"
    settings = Settings.model_validate(layer)
    if settings.needs_referee and referee is None:
        raise InputError('There is no referee that could screen. Set screen = "none".')
    return settings
