"""Search one block of photos, and measure the error rates of those in the random sample."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gen_testing.config.resolving import list_arms
from gen_testing.config.scan import ScanOptions
from gen_testing.config.schema import Settings
from gen_testing.images import count_hard_images
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render, Trial
from gen_testing.referees.feature_referee import FeatureReferee
from gen_testing.search.blocks import link_trials, score_flips
from gen_testing.search.probe_setup import Probes
from gen_testing.sources.photos import Photo, PhotoSource
from gen_testing.sources.recipe import Recipe
from gen_testing.store.blocks import ArmResult, Block
from gen_testing.store.rows import BlockRows, add_image, block_to_rows
from gen_testing.store.schema import Row
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.weaknesses.attributes import measure_attributes, to_bytes

_HARD_SEVERITY = 0.6


def search_photo_block(
    block: Block, settings: Settings, evaluator: Evaluator, probes: Probes, models: dict[str, Any]
) -> BlockRows:
    """`block.photos` holds only the photos that the run does not have yet."""
    assert isinstance(evaluator.source, PhotoSource)
    evaluator.source.hold(photo.pixels for photo in block.photos)
    results: list[ArmResult] = []
    for number, arm in enumerate(list_arms(settings)):
        began = time.perf_counter()
        trials = [Trial(p.seed, arm, (1.0,), evaluator.min_score, p.recipe) for p in block.photos]
        link_trials(trials, results)
        probes[arm.probe].run(evaluator, trials, settings.options(arm.probe))
        score_flips(trials, evaluator)
        results.append(ArmResult(number, time.perf_counter() - began, trials, adds=True))

    rows, place = block_to_rows(block, results, models), {"block": block.number}
    rows.tables.update(photos=[], rates=[])
    wrong = [flip.render for result in results for trial in result.trials for flip in trial.flips]
    for photo, cache in zip(
        block.photos, (trial.cache for trial in results[0].trials), strict=True
    ):
        (source,) = _evaluate(evaluator, [photo.recipe], cache)
        described = _describe_photo(photo, source, evaluator, rows.images)
        rows.tables["photos"].append(place | described | _draw_hard(photo, evaluator, cache, rows))
        if not source.is_correct:
            wrong.append(source)
        elif is_in_rate_sample(photo, settings.scan):
            rates = _measure_rates(photo, settings.scan, evaluator, cache)
            rows.tables["rates"] += [place | row for row in rates]
    rows.tables["model_labels"] = list(_name_unmapped(wrong, evaluator, rows.images))
    return rows


def is_in_rate_sample(photo: Photo, options: ScanOptions) -> bool:
    """The order of the photos is random, and so is a file's hash."""
    drawn = int(photo.sha256[:8], 16) / 16**8
    return photo.seed.number < options.rate_photos or drawn < options.rate_share


def _evaluate(
    evaluator: Evaluator, recipes: list[Recipe], cache: dict[Recipe, Render]
) -> list[Render]:
    """Classify the recipes that the search has not."""
    new = [recipe for recipe in recipes if recipe not in cache]
    known = cache | dict(zip(new, evaluator.evaluate(new) if new else (), strict=True))
    return [known[recipe] for recipe in recipes]


def _describe_photo(
    photo: Photo, source: Render, evaluator: Evaluator, images: dict[str, bytes]
) -> dict[str, Any]:
    row = {
        "seed": photo.seed.number,
        "class": photo.seed.label,
        "file": photo.file,
        "sha256": photo.sha256,
        "predicted": source.predicted,
        "confidence": source.confidence,
        "score": source.score,
        "image": None if source.is_correct else add_image(images, photo.pixels),
        "attributes": to_bytes(measure_attributes(photo.pixels[None])[0]),
        "referee_class": None,
        "referee_probability": None,
    }
    referee = evaluator.referee
    if (
        row["image"]
        and isinstance(referee, FeatureReferee)
        and row["class"] in referee.head.spec.classes
    ):
        (seen,) = referee.classify(photo.pixels[None])
        row |= {"referee_class": int(seen.argmax()), "referee_probability": float(seen.max())}
    return row


def _draw_hard(
    photo: Photo, evaluator: Evaluator, cache: dict[Recipe, Render], rows: BlockRows
) -> dict[str, Any]:
    """Put each of the first photos under one condition, which the classifier has no say in."""
    source, number = evaluator.source, photo.seed.number
    if not source.conditions or number >= count_hard_images(source.image_shape):
        return {"hard_image": None, "hard_predicted": None}
    name = source.conditions[number % len(source.conditions)]
    recipe = photo.recipe.replace(conditions={name: round(_HARD_SEVERITY * source.caps[name], 4)})
    (render,) = _evaluate(evaluator, [recipe], cache)
    cache[recipe] = render
    return {"hard_image": add_image(rows.images, render.pixels), "hard_predicted": render.predicted}


def _measure_rates(
    photo: Photo, options: ScanOptions, evaluator: Evaluator, cache: dict[Recipe, Render]
) -> Iterator[dict[str, Any]]:
    source, start = evaluator.source, photo.recipe
    recipes = [
        start.replace(conditions={name: round(share * source.caps[name], 4)})
        for name in source.conditions
        for share in options.rate_severities
    ]
    recipes = [recipe for recipe in dict.fromkeys(recipes) if recipe.conditions]
    renders = _evaluate(evaluator, recipes, cache)
    for render in evaluator.scored(
        renders, [not r.is_correct and r.score is None for r in renders]
    ):
        ((name, severity),) = render.recipe.conditions
        yield {
            "seed": photo.seed.number,
            "condition": name,
            "severity": severity,
            "predicted": render.predicted,
            "is_error": not render.is_correct,
            "score": render.score,
        }


def _name_unmapped(
    renders: list[Render], evaluator: Evaluator, images: dict[str, bytes]
) -> Iterator[Row]:
    names = evaluator.classifier.adapter.label_names
    if unmapped := [render.pixels for render in renders if render.predicted == UNMAPPED]:
        labels = evaluator.classifier.top_labels(np.stack(unmapped)).tolist()
        for pixels, label in zip(unmapped, labels, strict=True):
            name = names[label].partition(",")[0] if label < len(names) else f"label {label}"
            yield {"image": add_image(images, pixels), "label": name}
