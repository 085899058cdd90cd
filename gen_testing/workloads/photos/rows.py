"""What a scan stores of a block besides its finds: each photo, and the error rates."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gen_testing.config.schema import ScanOptions
from gen_testing.images import count_hard_photos
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.referees.feature_referee import FeatureReferee
from gen_testing.runs.blocks import BlockResult
from gen_testing.runs.rows import BlockRows, add_image
from gen_testing.sources.condition_choice import take_in_turn
from gen_testing.sources.conditions import CONDITIONS, describe_severity
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.class_names import class_name
from gen_testing.weaknesses.attributes import measure_attributes, to_bytes

_HARD_COPIES = 8


def add_photo_rows(
    rows: BlockRows, result: BlockResult, evaluator: Evaluator, options: ScanOptions
) -> list[Render]:
    """Add the rows of the block's photos and of their rates. Return the misread photos."""
    place = {"block": rows.block.number}
    rows.tables.update(photos=[], rates=[])
    misread = []
    for photo, trial in zip(rows.block.items, result[0].trials, strict=True):
        (source,) = _evaluate(evaluator, [photo.recipe], trial.cache)
        described = _describe_photo(photo, source, evaluator, rows.images)
        hard = _draw_hard(photo, evaluator, trial.cache, rows)
        rows.tables["photos"].append(place | described | hard)
        shares = options.rate_severities
        if not source.is_correct:
            misread.append(source)
            shares = shares[-1:]  # it only tells how many errors a condition mends
        if _is_in_rate_sample(photo, options):
            rates = _measure_rates(
                photo, shares, evaluator, trial.cache, was_right=source.is_correct
            )
            rows.tables["rates"] += [place | row for row in rates]
    return misread


def describe_finds(rows: BlockRows, names: Sequence[str]) -> Iterator[str]:
    files = {row["seed"]: row["file"] for row in rows.tables["photos"]}
    labels = {row["image"]: row["label"] for row in rows.tables["model_labels"]}
    for row in rows.tables["flips"]:
        if row["failed"]:
            continue
        conditions = Recipe.from_json(row["recipe"]).conditions
        under = " and ".join(f"{name} ({describe_severity(name, s)})" for name, s in conditions)
        photo = f"{files[row['seed']]} ({names[row['class']]})"
        answer = class_name(row["predicted"], names, labels.get(row["image"]))
        yield f"Found: {photo} is read as {answer} under {under}."


def _is_in_rate_sample(photo: Photo, options: ScanOptions) -> bool:
    """Return whether it is among the first photos, or in a share that is drawn by its hash."""
    drawn = int(photo.sha256[:8], 16) / 16**8
    return photo.seed.number < options.rate_photos or drawn < options.rate_share


def _evaluate(
    evaluator: Evaluator, recipes: list[Recipe], cache: dict[Recipe, Render]
) -> list[Render]:
    """Classify the recipes that are not in `cache` yet."""
    new = [recipe for recipe in recipes if recipe not in cache]
    if new:
        cache.update(zip(new, evaluator.evaluate(new), strict=True))
    return [cache[recipe] for recipe in recipes]


def _is_error(changed: Render, was_right: bool) -> bool:
    """Return whether a changed photo counts as wrong.

    If the untouched photo was right, it must be wrong however the model may be fed. Otherwise it
    need be wrong only in the way that is used.
    """
    return not changed.is_correct and not (was_right and changed.is_doubtful)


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
        "columns": json.dumps(dict(photo.columns)) if photo.columns else None,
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
    """Keep each of the first photos for a suite, with the answers under a few conditions."""
    source = evaluator.source
    number = photo.seed.number
    if number >= count_hard_photos(source.image_shape):
        return {"hard_image": None, "hard_predicted": None, "hard_copies": None}
    built_in = [name for name in source.conditions if name in CONDITIONS]  # a suite runs no code
    names = take_in_turn(built_in, _HARD_COPIES, number)
    recipes = [photo.recipe.replace(conditions={name: source.caps[name]}) for name in names]
    untouched, *renders = _evaluate(evaluator, [photo.recipe, *recipes], cache)
    copies = [
        (*render.recipe.conditions[0], render.predicted, _is_error(render, untouched.is_correct))
        for render in renders
    ]
    return {
        "hard_image": add_image(rows.images, photo.pixels),
        "hard_predicted": untouched.predicted,
        "hard_copies": json.dumps(copies),
    }


def _measure_rates(
    photo: Photo,
    shares: Sequence[float],
    evaluator: Evaluator,
    cache: dict[Recipe, Render],
    *,
    was_right: bool,
) -> Iterator[dict[str, Any]]:
    source = evaluator.source
    recipes = [
        photo.recipe.replace(conditions={name: round(share * source.caps[name], 4)})
        for name in source.conditions
        for share in shares
    ]
    recipes = [recipe for recipe in dict.fromkeys(recipes) if recipe.conditions]
    renders = _evaluate(evaluator, recipes, cache)
    are_errors = [_is_error(render, was_right) for render in renders]
    unscored = [
        was_right and is_error and r.score is None
        for r, is_error in zip(renders, are_errors, strict=True)
    ]
    for render, is_error in zip(evaluator.scored(renders, unscored), are_errors, strict=True):
        ((name, severity),) = render.recipe.conditions
        yield {
            "seed": photo.seed.number,
            "condition": name,
            "severity": severity,
            "predicted": render.predicted,
            "is_error": is_error,
            "score": render.score,
        }
