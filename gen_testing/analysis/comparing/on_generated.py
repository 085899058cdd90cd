"""Give every model one stress sample, and the same real images if there are any."""

from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from gen_testing.analysis.comparing.answers import Answers, ImageSet, predict
from gen_testing.analysis.comparing.models import Model
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.preprocessing import declared_image_shape, declared_image_size
from gen_testing.config.resolving import resolve_settings
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.factory import load_referee
from gen_testing.search import examples, stress
from gen_testing.search.photos.input_detection import choose_scaling
from gen_testing.search.preflight.checks import find_nondeterminism
from gen_testing.search.request import SCAN_ADVICE, Request, generator_spec
from gen_testing.sources.factory import load_source
from gen_testing.utils.log import warn
from gen_testing.utils.proportions import paired_interval
from gen_testing.utils.ranges import Ranges
from gen_testing.weaknesses.attributes import measure_attributes
from gen_testing.weaknesses.sample import Sample

_WEAK_ACCURACY = 0.5


def classify_generated(
    request: Request, models: list[Model], device: torch.device, *, quiet: bool
) -> Answers:
    source = load_source(generator_spec(request.settings()), device, request.objects)
    asked = request.fresh_settings(source, declared_image_size(models[0].adapter))
    settings = resolve_settings(asked, source.shape)
    source = source.cropped(settings.data.image_size)
    if not settings.referee.is_named:
        raise InputError(
            "A stress sample needs a referee. Name one with --referee or in the config; "
            "`gen-testing train referee` makes one. To compare on photos, pass --data without a "
            "generator."
        )
    checked = examples.choose_checked_classes(settings, source.image_shape)
    typical = examples.typical_images(source, settings.names, checked)
    warnings = list[str]()
    classifiers = [_build_classifier(model, settings, typical.images, warnings) for model in models]
    referee = load_referee(
        settings.referee, settings.names, typical.images, device, request.objects
    )
    known = set(settings.labels).intersection(*(each.classes for each in classifiers))
    if not known:
        raise InputError("The models have no class in common. Check their classifier.labels.")
    settings = settings.with_search(classes=Ranges.parse(sorted(known)))
    settings = stress.resolve_stress(settings, source, has_referee=True, is_default=True)
    real = stress.read_real_images(settings, source.image_shape)

    recipes = stress.list_recipes(settings, source.family)
    batches = stress.draw_stress_sample(
        source, referee, recipes, settings.referee.min_score, quiet=quiet
    )
    if (first := next(batches, None)) is None:
        raise InputError(
            "The referee accepts no image of the stress sample. Check it with `gen-testing "
            "doctor`, or lower referee.min_score."
        )
    labels = np.array([recipe.seed.label for recipe in first.recipes])
    classifiers = [
        _with_best_scaling(model, classifier, first.pixels, labels, warnings)
        for model, classifier in zip(models, classifiers, strict=True)
    ]
    kept, attributes, answers = [], [], []
    for batch in chain([first], batches):
        kept += batch.recipes
        attributes.append(measure_attributes(batch.pixels))
        answers.append([predict(classifier, batch.pixels) for classifier in classifiers])
    labels, units = np.array([recipe.seed for recipe in kept]).T
    values = np.concatenate(attributes)
    sets = [
        ImageSet(
            "stress",
            [Sample(units, labels, row, values) for row in np.concatenate(answers, axis=1)],
            np.array([f"ψ = {recipe.psi:g}" for recipe in kept]),
            lambda row: source.render([kept[row]])[0],
        )
    ]
    if real and len(real.labels):
        units, values = np.arange(len(real.labels)), measure_attributes(real.images)
        samples = [Sample(units, real.labels, predict(c, real.images), values) for c in classifiers]
        sets.append(ImageSet("real", samples, None, real.images.__getitem__))
    for model, sample in zip(models, sets[0].samples, strict=True):
        if sample.is_error.mean() > _WEAK_ACCURACY:
            warnings.append(
                f"{model.name} gets most images wrong. Check its preprocessing and labels, and "
                f"that it is meant for the images of {source.name}."
            )
    for text in warnings:
        warn(text)
    return Answers(settings.names, classifiers, sets, warnings, source.name)


def _build_classifier(
    model: Model, settings: Settings, sample: Pixels, warnings: list[str]
) -> Classifier:
    """Images get the size and the channels that the model declares."""
    options, shape = model.options, model.adapter.shape
    channels, *size = declared_image_shape(shape and shape[1:]) or [None] * 3
    if all(size) and tuple(size) != sample.shape[1:3] and not options.resize:
        options = options.replace(resize=size)
        warnings.append(f"For {model.name} the images are resized to {size[0]}×{size[1]}.")
    if channels not in (None, sample.shape[3]) and not options.channels:
        options = options.replace(channels=channels)
    try:
        classifier = Classifier(model.adapter, options, settings.names, sample)
    except InputError as error:
        advice = SCAN_ADVICE.partition(",")[0] + ", pass --data PHOTOS and no --config."
        raise InputError(f"{model.name} does not fit the generator: {error} {advice}") from error
    found = model.adapter.caveat, find_nondeterminism(classifier, sample[:8])
    warnings += [f"{model.name}: {text}" for text in found if text]
    return classifier


def _with_best_scaling(
    model: Model, usual: Classifier, pixels: Pixels, labels: NDArray[np.int64], warnings: list[str]
) -> Classifier:
    """Where nothing states the scaling, replace 0-1 only by one that is far better."""
    if usual.options.range or usual.options.mean or usual.options.std:
        return usual
    is_grey = pixels.shape[3] == 1 and not usual.options.channels
    channels = usual.options.channels or ("grey" if is_grey else "rgb")
    name, keys, _ = choose_scaling(
        usual.with_preprocessing(channels=channels), pixels, labels, "0-1"
    )
    if name == "0-1":
        return usual
    options = usual.options.replace(**keys, outputs=model.options.outputs)
    other = Classifier(model.adapter, options, usual.names, pixels)
    before, after = (predict(each, pixels) != labels for each in (usual, other))
    is_sure = paired_interval(before, after, np.arange(len(labels)), 0.01)[1] < 0
    if not is_sure or after.mean() > before.mean() * 2 / 3:
        return usual
    warnings.append(
        f"{model.name} gets the preprocessing {name}, with which it errs on {after.mean():.0%} of "
        f"the first images instead of {before.mean():.0%}. To choose another, pass "
        "--preprocess."
    )
    return other
