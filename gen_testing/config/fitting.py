"""Check settings against the models, and fill in what only the models can tell."""

import math

from gen_testing.config.layers import Layer, merged
from gen_testing.config.schema import Settings, key_of
from gen_testing.errors import InputError
from gen_testing.models.classifier import Adapter
from gen_testing.models.recipe import GeneratorShape
from gen_testing.probes import PROBES
from gen_testing.probes.trial import Arm

_BLOCK_SEEDS = 100  # enough to fill a batch, few enough to lose little to an interruption


def lent_data(preset: Layer, generator: GeneratorShape, classifier: Adapter | None) -> Layer:
    """What a preset that nobody named lends to a generator that is not its own.

    Only its crop, and only where the models look like the preset's: a grey generator of the
    next power of two, and a classifier that takes the cropped size or, failing any word from
    the classifier, as many classes.
    """
    size, names = preset["data"]["image_size"], preset["data"]["class_names"]
    alike = generator.channels == 1 and size < generator.size < 2 * size
    if classifier and classifier.height:
        alike = alike and classifier.height == size
    else:
        alike = alike and generator.classes == len(names)
    return {"image_size": size} if alike else {}


def fitted(settings: Settings, generator: GeneratorShape) -> Settings:
    """`settings` with nothing left to derive."""
    data, search = settings.data, settings.search
    names = data.class_names or tuple(map(str, range(generator.classes)))
    size = data.image_size or generator.size
    if len(names) != generator.classes:
        raise InputError(
            f"data.class_names lists {len(names)} classes, but the generator has "
            f"{generator.classes}. Use the config that belongs to this generator."
        )
    if size > generator.size:
        raise InputError(
            f"data.image_size is {size}, but the generator draws {generator.size}×"
            f"{generator.size} images. Set it to {generator.size} or less."
        )
    if search.classes and search.classes.last >= generator.classes:
        raise InputError(
            f"classes names {search.classes.last}, but the generator has {generator.classes} "
            f"classes. Choose within 0-{generator.classes - 1}."
        )
    if search.cutoff and search.cutoff > generator.layers:
        raise InputError(
            f"cutoff is {search.cutoff}, but the generator has {generator.layers} layers. "
            f"Choose 1-{generator.layers}."
        )

    classes = search.classes or range(generator.classes)
    derived: Layer = {
        "data": {"class_names": names, "image_size": size},
        "search": {
            "classes": classes,
            "schedules": search.schedules,
            "psi": sorted(search.psi, reverse=True),
            "cutoff": None if search.cutoff == generator.layers else search.cutoff,
            "centre": None,
            "block_size": search.block_size or math.ceil(_BLOCK_SEEDS / len(classes)),
        },
        "probe": {},
    }
    for name in search.probes:
        options = PROBES[name].resolve(settings.options(name), generator.layers)
        derived["probe"][key_of(name)] = options.model_dump() | {
            "centre": search.centre or options.centre
        }
    return Settings.model_validate(merged(settings.as_layer(), derived))


def check_input(classifier: Adapter, channels: int, size: int) -> None:
    takes = (classifier.channels, classifier.height, classifier.width)
    if all(n in (None, given) for n, given in zip(takes, (channels, size, size), strict=True)):
        return
    if takes[2] in (1, 3) and takes[0] not in (1, 3):
        fix = "Its input looks channels-last; export it with NCHW input."
    elif takes[0] in (None, channels) and takes[1] == takes[2]:
        fix = (
            "The generator's images are cropped to data.image_size, never resized: set that in a "
            "config, or use models of one size."
        )
    else:
        fix = "Name a classifier for these images with --classifier."
    raise InputError(
        f"The classifier {classifier.name} takes {'×'.join(str(n or 'any') for n in takes)} images "
        f"(channels × height × width), but would get {channels}×{size}×{size}. {fix}"
    )


def arms_of(settings: Settings) -> list[Arm]:
    """Every probe under every schedule, in the order in which runs and reports list them."""
    search, arms = settings.search, []
    for name in search.probes:
        levels: list[float | None] = list(search.psi) if "fixed" in search.schedules else []
        if "adaptive" in search.schedules:
            levels = [*levels, None] if PROBES[name].has_ladder else [1.0, *levels]
        centre = settings.options(name).centre
        arms += [
            Arm(name, "adaptive" if psi is None else "fixed", psi, centre, search.cutoff)
            for psi in dict.fromkeys(levels)
        ]
    return arms
