"""The page of a comparison, in the report's design."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from gen_testing.analysis.comparing.changes import Change
from gen_testing.analysis.comparing.verdict import format_points, name_sets
from gen_testing.reports.gallery import Gallery, Item
from gen_testing.reports.page import render_template
from gen_testing.results import Compared
from gen_testing.utils.class_names import class_name
from gen_testing.utils.pictures import choose_display, encode_picture
from gen_testing.utils.result import Picture
from gen_testing.weaknesses.sample import Mask
from gen_testing.workloads.answers import Answers, AnswerSet

_MAX_IMAGES = 1500
_MAX_PHOTOS = 300
_THUMBNAILS = 5
_ORDER = ("appeared", "went", "worse", "better", "cannot tell")


def render_comparison(result: Compared, answers: Answers, changes: Sequence[Change]) -> str:
    group = "Condition" if answers.is_on_photos else "ψ"
    gallery = Gallery(
        {"weakness": "Weakness", "wrong": "Wrong for", "class": "Class", "group": group}
    )
    sets = {"field": answers.field.photos} if answers.field else answers.sets
    differing = {key: _find_differing(images) for key, images in sets.items()}
    members = [(c.images.key, c.images.samples[0].select(c.part)) for c in changes]
    tags = [gallery.tag("weakness", n, c.figures["name"], n) for n, c in enumerate(changes)]
    # Take turns among the weaknesses and the sets, so that a sample has some of each.
    lists = [
        [(key, row) for row in np.flatnonzero(rows & differing[key]).tolist()]
        for key, rows in [*members, *differing.items()]
    ]
    for rows in lists:
        np.random.default_rng(0).shuffle(rows)
    chosen = dict.fromkeys(place for turn in zip_longest(*lists) for place in turn if place)
    names = [model["name"] for model in result.models]
    for key, row in islice(chosen, _MAX_PHOTOS if answers.is_on_photos else _MAX_IMAGES):
        if not gallery.is_full:
            item = _describe_image(gallery, answers, sets[key], row, names)
            item.tags += [
                t for t, (own, rows) in zip(tags, members, strict=True) if own == key and rows[row]
            ]
            gallery.add(item)

    gallery.is_sample = len(gallery.items) < len(chosen)

    def describe(number: int) -> dict[str, Any]:
        items = [item for item in gallery.items if tags[number] in item.tags][:_THUMBNAILS]
        sources = [gallery.pictures[item.pictures[-1][0]] for item in items]
        return changes[number].figures | {"key": str(number), "thumbnails": sources}

    return render_template(
        "compare.html",
        title=" against ".join(names),
        result=result,
        origin=answers.origin,
        on_photos=answers.is_on_photos,
        options=[classifier.options for classifier in answers.classifiers],
        changes=sorted(map(describe, range(len(changes))), key=lambda c: _ORDER.index(c["change"])),
        gallery=gallery,
        differing=sum(int(rows.sum()) for rows in differing.values()),
        display=partial(choose_display, gallery.items[0].shape if gallery.items else (1, 1)),
        set_names=name_sets(answers),
        points=format_points,
    )


def list_pictures(answers: Answers, models: Sequence[str]) -> Iterator[Picture]:
    """Yield the images that only some of the models get wrong, with one copy of each photo."""
    images = answers.scored_set
    rows = np.flatnonzero(_find_differing(images))
    _, firsts = np.unique(images.samples[0].numbers[rows], return_index=True)
    for row in rows[firsts].tolist():
        label = class_name(int(images.samples[0].labels[row]), answers.class_names)
        wrong = next(n for n, sample in enumerate(images.samples) if sample.is_error[row])
        read = answers.name_answer(images, row, wrong)
        if not answers.has_verdict:
            yield Picture(images.draw(row), f"{label} by {models[0]}, {read} by {models[wrong]}")
            continue
        group = "" if images.groups is None else f" ({images.groups[row]})"
        yield Picture(images.draw(row), f"{label} → {read}{group}, by {models[wrong]}")


def _find_differing(images: AnswerSet) -> Mask:
    errors = np.stack([sample.is_error for sample in images.samples])
    return np.asarray(errors.any(axis=0) & ~errors.all(axis=0))


def _name_image(images: AnswerSet, row: int) -> str:
    if not images.files:
        return f"{images.key} image {row}"
    file = images.files[images.samples[0].numbers[row]]
    return file if images.groups is None else f"{file} ({images.groups[row]})"


def _describe_image(
    gallery: Gallery, answers: Answers, images: AnswerSet, row: int, models: Sequence[str]
) -> Item:
    first = images.samples[0]
    names = answers.class_names
    pixels = images.draw(row)
    label = int(first.labels[row])
    unit = int(first.numbers[row])
    read = [answers.name_answer(images, row, model) for model in range(len(models))]
    wrong = [number for number, sample in enumerate(images.samples) if sample.is_error[row]]
    group = images.key if images.groups is None else str(images.groups[row])
    pictures = [(gallery.add_picture((images.key, row), partial(encode_picture, pixels)), group)]
    if images.key == "conditions":
        source = answers.sets["untouched"].draw
        number = gallery.add_picture(("untouched", unit), lambda: encode_picture(source(unit)))
        pictures.insert(0, (number, "untouched"))
    tags = []
    title = "a photo", " or ".join(dict.fromkeys(read))
    badge = "class not known"
    if answers.has_verdict:
        title = names[label], " or ".join(dict.fromkeys(read[number] for number in wrong))
        badge = f"by {models[wrong[0]]}" if len(wrong) == 1 else f"by {len(wrong)} models"
        tags.append(gallery.tag("class", names[label], order=label))
        tags += [gallery.tag("wrong", number, models[number], number) for number in wrong]
    if not answers.field:
        tags.append(gallery.tag("group", group, order=group))
    return Item(
        _name_image(images, row),
        title,
        pixels.shape[:2],
        pictures,
        tags,
        ("plain", badge),
        facts=[
            (model, f"reads it as {answer}") for model, answer in zip(models, read, strict=True)
        ],
    )
