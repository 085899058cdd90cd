"""The stress sample: unusual members of each class, drawn without looking at any classifier."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.progress import progress

_FIRST_INTEGER = 2**30  # far from the seeds of any search
_IMAGES = 12_000
FEWEST_IMAGES = 2_000
_HASHED_IMAGES = 1000
_MULTIPLY_ADDS = 5e11  # a costly generator draws fewer images
_BATCH_VALUES = 2**21


class StressBatch(NamedTuple):
    """Images that the referee accepts."""

    recipes: list[Recipe]
    pixels: Pixels


class StressPlan(NamedTuple):
    """The images to draw. A free draw is kept if it shows one of `classes`."""

    source: LoadedSource
    recipes: list[Recipe]
    classes: Sequence[int]


class RealImages(NamedTuple):
    pixels: Pixels
    labels: NDArray[np.int64]
    units: NDArray[np.int64]


def resolve_stress(
    settings: Settings,
    source: LoadedSource,
    *,
    has_referee: bool,
    is_default: bool,
    images: int | None = None,
) -> Settings:
    """Fill in the size of the sample. Unless `is_default`, there is one only if it is asked for."""
    images = images or settings.stress.images
    if images and not has_referee:
        raise InputError(
            "A stress sample needs a referee, which drops the images that no longer show their "
            "class. Name one with --referee, or leave out --stress."
        )
    if images is None and not (has_referee and is_default):
        images = 0
    elif images is None:
        affordable = _MULTIPLY_ADDS / source.multiply_adds if source.multiply_adds else 0
        most = int(min(max(affordable, FEWEST_IMAGES), _IMAGES))
        images = min(most, _IMAGES // 10 * len(settings.labels))
    psi = settings.stress.psi if source.shape.truncates else (1.0,)
    stress = settings.stress.model_copy(update={"images": images, "psi": psi})
    return settings.model_copy(update={"stress": stress})


def list_recipes(settings: Settings, family: str | None) -> list[Recipe]:
    """Every class at every ψ in turn. Each image has its own integer, so they are independent."""
    labels = settings.labels
    levels = settings.stress.psi
    recipes = []
    for index in range(settings.stress.images or 0):
        turn, place = divmod(index, len(labels))
        seed = Seed(labels[place], _FIRST_INTEGER + index)
        recipes.append(Recipe(seed, levels[(turn + place) % len(levels)], "class", family=family))
    return recipes


def draw_stress_sample(
    plan: StressPlan, referee: LoadedReferee, min_score: float, *, quiet: bool
) -> Iterator[StressBatch]:
    source, recipes, classes = plan
    step = min(max(_BATCH_VALUES // math.prod(source.image_shape), 1), source.max_batch)
    with progress("images", len(recipes), show=not quiet) as show:
        for at in range(0, len(recipes), step):
            batch = recipes[at : at + step]
            pixels = source.render(batch)
            if source.is_unconditional:
                labels, scores = referee.name_classes(pixels, classes)
                batch = list(map(Recipe.with_label, batch, labels.tolist()))
                is_kept = scores >= min_score
            else:
                labels = np.array([recipe.seed.label for recipe in batch])
                is_kept = referee.accepts(pixels, labels, min_score)
            if is_kept.any():
                yield StressBatch(list(compress(batch, is_kept)), pixels[is_kept])
            show(at + len(batch), "stress sample")


def read_real_images(
    real: ImageCollection | None, settings: Settings, image_shape: Sequence[int]
) -> RealImages | None:
    """Read a random sample of the real images, as large as the stress sample at most."""
    if real is None:
        return None
    classes = set(settings.labels)
    items = real.select(lambda item: item.label in classes).shuffled().items
    height, width, channels = image_shape
    frame = Frame(height, width, channels, settings.data.fit)
    readable, pixels = real.with_items(items[: settings.stress.images]).load(frame)
    if readable.labels is None or not len(readable):
        return None
    return RealImages(pixels, readable.labels, readable.units)


def hash_real_images(real: ImageCollection) -> str:
    """Return a hash of the real images' names and labels, and of some of their contents."""
    contents = [item.hash_content() for item in real.shuffled().items[:_HASHED_IMAGES]]
    return hashlib.sha256(f"{real.hash_listing()} {contents}".encode()).hexdigest()
