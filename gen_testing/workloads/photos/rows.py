"""What a scan stores of a block besides its finds: each photo, and the error rates."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gen_testing.config.schema import ScanOptions
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.referees.feature_referee import FeatureReferee
from gen_testing.runs.blocks import BlockResult
from gen_testing.runs.rows import BlockRows, add_image
from gen_testing.sources.conditions import describe_severity
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.class_names import class_name
from gen_testing.weaknesses.attributes import measure_attributes, to_bytes
from gen_testing.workloads.photos.rates import Copies, choose_for_suite, measure_rates


def add_photo_rows(
    rows: BlockRows, result: BlockResult, evaluator: Evaluator, options: ScanOptions
) -> list[Render]:
    """Add the rows of the block's photos and of their rates. Return the misread photos."""
    place = {"block": rows.block.number}
    rows.tables.update(photos=[], rates=[])
    misread = []
    for photo, trial in zip(rows.block.items, result[0].trials, strict=True):
        copies = Copies(photo, evaluator, trial.cache)
        described = _describe_photo(photo, copies.untouched, evaluator, rows.images)
        rows.tables["photos"].append(place | described | _draw_hard(copies, options, rows))
        rows.tables["rates"] += [place | row for row in measure_rates(copies, options)]
        if not copies.untouched.is_correct:
            misread.append(copies.untouched)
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


def _draw_hard(copies: Copies, options: ScanOptions, rows: BlockRows) -> dict[str, Any]:
    """Keep each of the first photos for a suite, with the answers under a few conditions."""
    source = copies.evaluator.source
    names = choose_for_suite(copies.photo, source, options)
    if names is None:
        return {"hard_image": None, "hard_predicted": None, "hard_copies": None}
    renders = copies.classify([(name, source.caps[name]) for name in names])
    answers = [(*r.recipe.conditions[0], r.predicted, copies.is_error(r)) for r in renders]
    return {
        "hard_image": add_image(rows.images, copies.photo.pixels),
        "hard_predicted": copies.untouched.predicted,
        "hard_copies": json.dumps(answers),
    }
