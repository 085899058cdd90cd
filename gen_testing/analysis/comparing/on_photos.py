"""Give every model the same photos, untouched and under each condition at its strongest."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gen_testing.analysis.comparing.answers import Answers, ImageSet, predict
from gen_testing.analysis.comparing.models import Model
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.search.photos.catalogue import Catalogue, Frame, Item
from gen_testing.search.photos.classifier_setup import ClassifierSetup, set_up_classifier
from gen_testing.search.request import Request
from gen_testing.sources.condition_choice import load_conditions, read_caps
from gen_testing.sources.conditions import Condition
from gen_testing.utils.log import note, warn
from gen_testing.utils.progress import progress
from gen_testing.weaknesses.attributes import measure_attributes
from gen_testing.weaknesses.sample import Sample

_PHOTOS, _SMALL_PHOTOS, _SMALL_SIDE = 400, 2000, 64  # the default limit, by the images' size


def classify_photos(
    request: Request, models: list[Model], catalogue: Catalogue, limit: int | None, *, quiet: bool
) -> Answers:
    settings, warnings = request.stated_settings(), list[str]()
    setups = _set_up(request, models, catalogue, warnings)
    for text in warnings:  # before the long part, so that one can stop and pass --preprocess
        warn(text)
    frames, caps = [setup.frame for setup in setups], read_caps(settings.scan.conditions)
    has_colour = all(frame.channels == 3 for frame in frames)
    conditions = {
        name: condition
        for name, condition in load_conditions(settings.scan.conditions, request.objects).items()
        if has_colour or not condition.needs_colour
    }
    if not conditions:
        raise InputError("None of those conditions can be used here. Choose others.")
    is_small = all(max(frame[:2]) <= _SMALL_SIDE for frame in frames)
    limit = min(limit or (_SMALL_PHOTOS if is_small else _PHOTOS), len(catalogue.items))

    def draw(item: Item, frame: Frame) -> Pixels | None:
        found = next(catalogue.read([item], frame), None)
        return found and _apply_conditions(item.file, found[1], conditions, caps)

    items, attributes, answers = list[Item](), [], []
    with progress("photos", limit, show=not quiet) as show:
        for item in catalogue.items:
            drawn = {
                frame: images for frame in set(frames) if (images := draw(item, frame)) is not None
            }
            if len(drawn) == len(set(frames)):
                items.append(item)
                attributes.append(measure_attributes(drawn[frames[0]][:1])[0])
                answers.append([predict(s.classifier, drawn[s.frame]) for s in setups])
                show(len(items), f"under {len(conditions)} conditions")
            if len(items) == limit:
                break

    def redraw(photo: int, column: int) -> Pixels:
        if (images := draw(items[photo], frames[0])) is None:
            raise InputError(f"{items[photo].file} has changed meanwhile. Compare again.")
        return np.asarray(images[column])

    units, labels = np.arange(len(items)), np.array([item.label for item in items])
    values, count = np.stack(attributes), len(conditions)
    by_model, names = np.array(answers).swapaxes(0, 1), np.tile(list(conditions), len(items))
    repeated: list[Any] = [each.repeat(count, axis=0) for each in (units, labels, values)]
    changed = [
        Sample(repeated[0], repeated[1], m[:, 1:].ravel(), repeated[2], names) for m in by_model
    ]
    untouched, files = (
        [Sample(units, labels, m[:, 0], values) for m in by_model],
        [i.file for i in items],
    )
    sets = [
        ImageSet("conditions", changed, names, lambda n: redraw(n // count, n % count + 1), files),
        ImageSet("untouched", untouched, None, lambda n: redraw(n, 0), files),
    ]
    classifiers, origin = (
        [setup.classifier for setup in setups],
        Path(settings.data.path or "").name,
    )
    return Answers(catalogue.names or (), classifiers, sets, warnings, origin)


def _set_up(
    request: Request, models: list[Model], catalogue: Catalogue, warnings: list[str]
) -> list[ClassifierSetup]:
    """Each model starts from what suits the first, or chance could feed them differently."""
    settings, setups = request.stated_settings(), list[ClassifierSetup]()
    for model in models:
        data = settings.data.model_copy(update={"fit": setups[0].frame.fit} if setups else {})
        own: Settings = settings.model_copy(update={"classifier": model.options, "data": data})
        found = set_up_classifier(
            model.adapter,
            own,
            photos := replace(catalogue),
            is_fit_stated=request.sets("fit", "data"),
            likeliest=setups[0].scaling if setups else None,
        )
        if found.is_unlabelled:
            raise InputError(
                f"{model.name} has no labels to be compared on. "
                + " ".join(found.preflight.warnings[:1] or ["Put the photos in class folders."])
            )
        catalogue.items = photos.items  # only of the classes that every model knows
        for text in found.notes:
            note(f"{model.name}: {text}")
        found_out = found.preflight.problems + found.preflight.warnings
        warnings += [f"{model.name}: {text}" for text in found_out]
        setups.append(found)
    return setups


def _apply_conditions(
    file: str, pixels: Pixels, conditions: Mapping[str, Condition], caps: Mapping[str, float]
) -> Pixels:
    """Return the photo and its changed copies. Its name seeds them, so any size changes alike."""
    image = Image.fromarray(without_grey_axis(pixels))
    changed = (
        each.apply(image, caps[name], np.random.default_rng(zlib.crc32(f"{file} {name}".encode())))
        for name, each in conditions.items()
    )
    return np.stack([pixels, *(np.atleast_3d(np.asarray(copy)) for copy in changed)])
