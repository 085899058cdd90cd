"""A few of the model's images with their classes: for the preflight, as examples, and as donors."""

import base64
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.dataset import Dataset
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels, decode_png, encode_png, image_key
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.rows import Example
from gen_testing.sources.diffusion.source import FAMILY, DiffusionSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.progress import set_activity
from gen_testing.utils.ranges import MAX_INTEGER
from gen_testing.workloads.diffusion.duration import count_example_draws
from gen_testing.workloads.photos.examples import list_spare_photos

# In the order of need, since a class may have only a few images.
_ROLES = ("example", "check", "example", "practice", "check", "example", "check", "example")
_ROUNDS = 3  # of draws, at most, until every class has an image
_FEW_CLASSES = 20
_MIN_IMAGES = 4


class StoredImages(BaseModel):
    """The typical images in a run's `meta`. Drawing them again would take long."""

    photos: str | None  # a hash of those that the run varies. None if it draws freely
    labels: list[int]
    pngs: list[str]  # in base64

    @classmethod
    def of(cls, images: Dataset, photos: str | None) -> Self:
        pngs = [base64.b64encode(encode_png(image)).decode() for image in images.images]
        return cls(photos=photos, labels=images.labels.tolist(), pngs=pngs)

    def read(self, names: tuple[str, ...]) -> Dataset:
        pixels = np.stack([decode_png(base64.b64decode(png)) for png in self.pngs])
        return Dataset(pixels, np.array(self.labels), names)


def draw_and_name(
    source: DiffusionSource, referee: LoadedReferee, integers: Sequence[int], classes: int
) -> Iterator[tuple[Pixels, int, float]]:
    """Yield each integer's free draw, with its likeliest class and the referee's score."""
    for start in range(0, len(integers), source.batch):
        batch = integers[start : start + source.batch]
        images = source.render([Recipe(Seed(0, number), family=FAMILY) for number in batch])
        labels, scores = referee.name_classes(images, range(classes))
        yield from zip(images, labels.tolist(), scores.tolist(), strict=True)


def draw_freely(source: DiffusionSource, referee: LoadedReferee, settings: Settings) -> Dataset:
    """Return the draws whose class the referee is sure of, the surest first."""
    pixels: list[Pixels] = []
    labels: list[int] = []
    scores: list[float] = []
    sure: list[int] = []
    set_activity("drawing examples of each class")
    for integers in _list_rounds(source, settings):
        for image, label, score in draw_and_name(source, referee, integers, len(settings.names)):
            pixels.append(image)
            labels.append(label)
            scores.append(score)
        rows = np.argsort(np.negative(scores), kind="stable").tolist()
        sure = [row for row in rows if settings.referee.accepts(scores[row])]
        if len(sure) < _MIN_IMAGES:
            raise InputError(
                f"The referee {referee.name} is sure of the class of only {len(sure)} of "
                f"{len(pixels)} images of {source.name}. Check that the model draws these "
                f"classes: {', '.join(settings.names[:10])}. Or pass labelled images with --data."
            )
        if {labels[row] for row in sure} >= set(settings.labels):
            break
    return Dataset(np.stack(pixels)[sure], np.array(labels)[sure], settings.names)


def _list_rounds(source: DiffusionSource, settings: Settings) -> Iterator[Sequence[int]]:
    """The integers count down from the largest, so that these are no run's sources."""
    count = count_example_draws(source)
    if settings.diffusion.examples:
        if len(settings.diffusion.examples) > 1000:
            raise InputError("diffusion.examples names over 1,000 draws. Name a few of each class.")
        yield list(settings.diffusion.examples)
    for number in range(_ROUNDS if len(settings.labels) <= _FEW_CLASSES else 1):
        yield range(MAX_INTEGER - number * count, MAX_INTEGER - (number + 1) * count, -1)


def read_spare_photos(photos: ImageCollection, frame: Frame, per_class: int) -> Dataset:
    """Read those of each class that a search is least likely to reach."""
    spare = list_spare_photos(photos.shuffled())
    readable, pixels = spare.take_per_class(per_class).load(frame)
    assert readable.labels is not None and readable.class_names
    return Dataset(pixels, readable.labels, readable.class_names)


def vary_photos(source: DiffusionSource, photos: ImageCollection, frame: Frame) -> Dataset:
    """Return a variation of a few photos of each class."""
    count = count_example_draws(source)
    classes = len({item.label for item in photos.items})
    spare = read_spare_photos(photos, frame, min(max(count // classes, 1), len(_ROLES) - 2))
    pixels = spare.images[:count]
    labels = spare.labels[:count]
    recipes = [
        Recipe(Seed(label, MAX_INTEGER - row), family=FAMILY, photo=image_key(pixels[row]))
        for row, label in enumerate(labels.tolist())
    ]
    set_activity(f"varying {len(recipes):,} of the photos, to check the models")
    return Dataset(source.with_photos(pixels).render(recipes), labels, spare.names)


def list_examples(images: Dataset, origin: str) -> Iterator[Example]:
    for label in images.classes:
        for role, pixels in zip(_ROLES, images.images[images.labels == label], strict=False):
            yield Example(role, label, origin, pixels)


def read_real_examples(photos: ImageCollection, frame: Frame) -> Dataset:
    classes = len({item.label for item in photos.items})
    return read_spare_photos(photos, frame, len(_ROLES) if classes <= 100 else 1)


def draw_noise(image_shape: Sequence[int]) -> Pixels:
    """Return images on which a referee can be tried before the model has drawn any."""
    return np.random.RandomState(0).randint(0, 256, (8, *image_shape), np.uint8)
