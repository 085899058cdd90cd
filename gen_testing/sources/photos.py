"""The user's photos, under conditions, as an image source."""

import copy
import zlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel

from gen_testing.images import Pixels, image_key, without_grey_axis
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.condition_choice import load_conditions, read_caps
from gen_testing.sources.conditions import CONDITIONS, DONOR, Condition, transfer_light
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.user_code import UserObjects

if TYPE_CHECKING:
    import torch

FAMILY = "photo"


class Photo(NamedTuple):
    """One seed of a scan. Its integer is its place in the order of scanning."""

    seed: Seed
    file: str  # below the data's folder
    sha256: str  # of the file
    pixels: Pixels  # at the classifier's input size
    columns: tuple[tuple[str, str], ...] = ()  # the other cells of its table row

    @property
    def recipe(self) -> Recipe:
        """The recipe of the untouched photo."""
        return Recipe(self.seed, family=FAMILY, photo=image_key(self.pixels))


class Donor(BaseModel):
    label: int
    file: str
    light: list[float]  # as `measure_light` gives it


class PhotoSetup(BaseModel):
    """What a scan works out at its start and stores, so that every block is searched alike."""

    name: str
    sha256: str  # tells this set of photos from another
    image_shape: tuple[int, int, int]
    donors: list[Donor] = []
    priorities: dict[str, float] = {}
    choices: dict[str, list[str]] = {}  # the ways to feed the classifier that remained, by topic


def seed_condition(photo: str | None, name: str) -> np.random.Generator:
    """Return the random numbers of a condition on the photo whose pixels have this hash."""
    return np.random.default_rng(zlib.crc32(f"{photo} {name}".encode()))


def apply_condition(pixels: Pixels, name: str, condition: Condition, severity: float) -> Pixels:
    """Return what a scan draws for a photo under one condition."""
    image = Image.fromarray(without_grey_axis(pixels))
    changed = condition.apply(image, severity, seed_condition(image_key(pixels), name))
    return np.atleast_3d(np.asarray(changed))


class PhotoSource(LoadedSource):
    """Draws the photos that `with_photos` gives it."""

    family = FAMILY

    def __init__(
        self,
        setup: PhotoSetup,
        class_names: Sequence[str],
        entries: Sequence[str],
        objects: UserObjects,
        device: "torch.device",
    ) -> None:
        self.setup = setup
        self.name = setup.name
        self.image_shape = setup.image_shape
        self.priorities = setup.priorities
        self.class_names = class_names
        self.device = device
        self.caps = read_caps(entries)
        self._conditions = load_conditions(entries, objects)
        self.conditions = tuple(self._conditions)
        self.is_thread_safe = self._conditions.keys() <= CONDITIONS.keys()  # a user's may not be
        self.groups = {name: condition.group for name, condition in self._conditions.items()}
        self.capabilities = frozenset({"conditions", *(["donors"] if DONOR in self.caps else [])})
        self.donors = [Seed(donor.label, n) for n, donor in enumerate(setup.donors)]
        self._photos: Mapping[str | None, Pixels] = {}

    @property
    def sha256(self) -> str:
        return self.setup.sha256

    def with_photos(self, photos: Iterable[Pixels]) -> Self:
        """Return a source whose recipes can name these photos."""
        source = copy.copy(self)
        source._photos = {image_key(pixels): pixels for pixels in photos}
        return source

    def originals(self, recipes: Sequence[Recipe]) -> Pixels:
        return np.stack([self._photos[recipe.photo] for recipe in recipes])

    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        import torch

        is_parallel = self.is_thread_safe and len(recipes) > 1  # Pillow releases the GIL
        threads = torch.get_num_threads()
        if not is_parallel or threads == 1:
            return np.stack(list(map(self._render_one, recipes)))
        with ThreadPoolExecutor(threads) as pool:
            return np.stack(list(pool.map(self._render_one, recipes)))

    def _render_one(self, recipe: Recipe) -> Pixels:
        image = Image.fromarray(without_grey_axis(self._photos[recipe.photo]))
        severities = dict(recipe.conditions)
        if recipe.mix:
            light = self.setup.donors[recipe.mix.donor.number].light
            image = transfer_light(image, light, recipe.mix.weight)
        for name, condition in self._conditions.items():
            if name in severities:
                image = condition.apply(image, severities[name], seed_condition(recipe.photo, name))
        return np.atleast_3d(np.asarray(image))
