"""Read field photos for the blocks, ask the referee about them, and make their rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.data.collection import ImageCollection, Item
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.field import FIELD_START
from gen_testing.probes.trial import Render
from gen_testing.referees.features import Features
from gen_testing.referees.text_referee import Opinions, TextReferee
from gen_testing.referees.trust import judge_trust
from gen_testing.runs import field_queries
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.rows import BlockRows, add_image
from gen_testing.runs.store import Store
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.class_names import class_name
from gen_testing.weaknesses.attributes import measure_attributes, to_bytes
from gen_testing.workloads.text_referee_setup import Checked

# Of the photos that are read right, only the first keep their image, for people and for pages.
_KEPT_FIELD_IMAGES = 1000
_KEPT_CHECKED_IMAGES = 300
_CHUNK = 16


class FieldItem(NamedTuple):
    """What a block holds of a field photo. The row still lacks the classifier's own answer."""

    photo: Photo
    row: FieldPhoto

    @property
    def recipe(self) -> Recipe:
        return self.photo.recipe

    @property
    def pixels(self) -> Pixels:
        return self.photo.pixels


def fill_block(
    block: Block, photos: ImageCollection, setup: ClassifierSetup, referee: TextReferee | None
) -> Block:
    """Give a block its photos. `photos` are the run's, in the order of their integers."""
    stored = set(block.stored or ())
    numbers = [number for number in block.integers if number not in stored]
    items = [photos.items[number - FIELD_START] for number in numbers]
    _, *rivals = setup.ways.values()
    frames = [setup.frame, *map(setup.trial.frame, rivals)]
    if referee:
        frames.append(referee.extractor.frame)
    read = [_read(photos, item, frames) for item in items]
    pixels, *others = map(np.stack, zip(*read, strict=True))

    rows = [_start_row(item, image) for item, image in zip(items, pixels, strict=True)]
    if referee:
        features = referee.extractor.embed_cached(others.pop())
        rows = _add_opinions(rows, features, referee.judge(features))
    answers = [setup.classify_pixels(*pair) for pair in zip(others, rivals, strict=True)]
    filled = []
    for place, (number, row) in enumerate(zip(numbers, rows, strict=True)):
        label = row.likely_class
        if label is None:  # the classifier's answer stands in, so the photo is no candidate
            probabilities = setup.classifier.probabilities(pixels[place][None])
            label = int(probabilities[0, : len(setup.class_names)].argmax())
        photo = Photo(Seed(label, number), row.file, row.sha256, pixels[place])
        row = row._replace(seed=number, answers=[int(way[place]) for way in answers])
        filled.append(FieldItem(photo, row))
    return block._replace(items=tuple(filled))


def add_field_rows(rows: BlockRows, result: BlockResult) -> list[Render]:
    """Complete the rows of a searched block. Return the misread photos."""
    rows.tables["field"] = []
    misread = []
    for item, trial in zip(rows.block.items, result[0].trials, strict=True):
        render = trial.cache[item.recipe]
        if not render.is_correct:
            misread.append(render)
        keeps_image = not render.is_correct or item.row.seed < FIELD_START + _KEPT_FIELD_IMAGES
        row = item.row._replace(
            answers=[render.predicted, *item.row.answers],
            confidence=render.confidence,
            image=add_image(rows.images, item.pixels) if keeps_image else None,
        )
        rows.tables["field"].append(row.to_row() | {"block": rows.block.number})
    return misread


def describe_finds(rows: BlockRows, names: Sequence[str]) -> Iterator[str]:
    photos = {row["seed"]: row for row in rows.tables["field"]}
    labels = {row["image"]: row["label"] for row in rows.tables["model_labels"]}
    for row in rows.tables["flips"]:
        photo = photos[row["seed"]]
        answer = class_name(row["predicted"], names, labels.get(row["image"]))
        if photo["label"] is not None:
            yield f"Found: {photo['file']} ({names[row['class']]}) is read as {answer}."
        elif photo["referee_class"] is not None:
            seen = names[row["class"]]
            yield f"Suspect: {photo['file']} is read as {answer}, and the referee sees {seen}."


def record_checked(
    store: Store, checked: Checked, setup: ClassifierSetup, referee: TextReferee
) -> None:
    """Store the labelled photos on which the referee was checked, with the classifier's answers."""
    items = checked.images.items
    ways = list(setup.ways.values())
    rows: list[FieldPhoto] = []
    images: dict[str, bytes] = {}
    for start in range(0, len(items), _CHUNK):
        chunk = items[start : start + _CHUNK]
        logs = np.stack(setup.trial.classify(ways, chunk), axis=1)  # by photo, way and label
        for item, own, unit in zip(chunk, logs, checked.labelled.units[start:], strict=False):
            (pixels,) = setup.trial.read_frames(item, [setup.frame])
            answers = setup.mapping[own.argmax(axis=1)].tolist()
            keeps_image = answers[0] != item.label or len(rows) < _KEPT_CHECKED_IMAGES
            row = _start_row(item, pixels)._replace(
                unit=int(unit),
                answers=answers,
                confidence=float(np.exp(own[0].max())),
                image=add_image(images, pixels) if keeps_image else None,
            )
            rows.append(row)
    opinions = referee.judge_held_out(checked.labelled)
    rows = _add_opinions(rows, checked.labelled.features, opinions)
    field_queries.record_checked_photos(store, rows, images)


def record_scores(store: Store) -> None:
    """Score the field candidates if the referee is trusted, which only all the photos can tell."""
    photos = field_queries.read_field_photos(store)
    trust = judge_trust(field_queries.read_check(store), photos)
    scores = []
    for photo in photos if trust.is_trusted else ():
        probability = photo.referee_probability or 0
        if photo.predicted != photo.likely_class:
            # Against a label that it does not share, the rest of its probability is a bound.
            score = probability if photo.referee_class == photo.likely_class else 1 - probability
            scores.append({"image": photo.image, "class": photo.likely_class, "score": score})
    field_queries.replace_scores(store, scores)


def _read(photos: ImageCollection, item: Item, frames: Sequence[Frame]) -> list[Pixels]:
    framed = photos.read_item(item, frames)
    if framed is None:
        raise InputError(f"{item.name} has changed meanwhile. Run the command again.")
    return framed


def _start_row(item: Item, pixels: Pixels) -> FieldPhoto:
    return FieldPhoto(
        seed=None,
        file=item.name,
        sha256=item.hash_content() or "",
        unit=-1,
        label=item.label,
        answers=[],
        confidence=0,
        referee_class=None,
        referee_probability=None,
        features=None,
        attributes=to_bytes(measure_attributes(pixels[None])[0]),
        columns=dict(item.columns),
        image=None,
    )


def _add_opinions(
    rows: Sequence[FieldPhoto], features: Features, opinions: Opinions
) -> list[FieldPhoto]:
    return [
        row._replace(features=own, referee_class=int(label), referee_probability=float(probability))
        for row, own, label, probability in zip(rows, features, *opinions, strict=True)
    ]
