"""What to render, worked out and checked before the first image is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.config.resolving import resolve_settings
from gen_testing.errors import InputError
from gen_testing.images import without_grey_axis
from gen_testing.search.relocation import relocated_settings
from gen_testing.search.request import ConfigLike, Request, generator_file, require_file
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.store.database import open_store
from gen_testing.utils.model_files import locate, make_absolute, sha256_of
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.progress import progress

if TYPE_CHECKING:
    from stylegan2_ada.generator import Generator

DEFAULT_SEEDS, DEFAULT_PSI = "0-9", 1.0
MAX_IMAGES, MAX_BYTES = 1_000_000, 2 * 2**30
_STEP = 256

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Order:
    generator: "Generator"
    size: int
    names: tuple[str, ...]
    recipes: dict[str, list[Recipe]]  # by the name of the array that they become
    facts: Arrays  # to go beside the images

    @property
    def count(self) -> int:
        return sum(map(len, self.recipes.values()))

    def render(self, device: str | None, *, quiet: bool) -> Arrays:
        from gen_testing.sources.stylegan import StyleGanRenderer
        from gen_testing.utils.device import choose_device

        renderer = StyleGanRenderer(self.generator, self.size, choose_device(device))
        recipes = [recipe for group in self.recipes.values() for recipe in group]
        pixels = np.empty((self.count, self.size, self.size, self.generator.img_channels), np.uint8)
        with progress("images", self.count, show=not quiet) as show:
            for start in range(0, self.count, _STEP):
                pixels[start : start + _STEP] = renderer.render(recipes[start : start + _STEP])
                show(min(start + _STEP, self.count), "rendering")

        groups = np.split(without_grey_axis(pixels), len(self.recipes))
        for partners in groups[1:]:
            partners[~self.facts["has_source"]] = 0
        main = self.recipes["images"]
        classes, seeds = np.array([recipe.seed for recipe in main], dtype=np.int64).T
        described = {"classes": classes, "seeds": seeds, "psi": np.array([r.psi for r in main])}
        return dict(zip(self.recipes, groups, strict=True)) | described | self.facts


def order_samples(
    config: ConfigLike | None = None, generator: PathLike | None = None, **search: object
) -> Order:
    asked_for: dict[str, Any] = {"seeds": DEFAULT_SEEDS, "psi": DEFAULT_PSI} | search
    request = Request.read(config, generator, None, **asked_for)

    from gen_testing.sources.stylegan import load_conditional, shape_of

    file = generator_file(request.settings())
    network = load_conditional(file)
    asked = request.fresh_settings(file, shape_of(network), None)
    settings, chosen = resolve_settings(asked, shape_of(network)), asked.search
    size = settings.data.image_size or network.img_resolution
    _check_amount(len(settings.labels) * len(chosen.seeds) * len(chosen.psi), network, size)
    recipes = [
        Recipe(Seed(label, number), psi, chosen.centre or "global", chosen.cutoff)
        for label in settings.labels
        for number in chosen.seeds
        for psi in chosen.psi
    ]
    return Order(network, size, settings.names, {"images": recipes}, {})


def order_candidates(
    run: PathLike, ids: str | Iterable[str] | None, generator: PathLike | None = None
) -> Order:
    with open_store(as_path(run)) as store:
        settings, stored = relocated_settings(store), store.meta("models")["generator"]
        rows = list(store.candidates()) if ids is None else store.named(ids)
    wanted = [row["id"] for row in rows]
    if not wanted:
        raise InputError(f"There is no candidate to render in {run}. Search more seeds first.")

    from gen_testing.sources.stylegan import load_conditional

    file = locate(make_absolute(generator) if generator else require_file(settings, "generator"))
    network = load_conditional(file)
    if sha256_of(file) != stored["sha256"]:
        raise InputError(
            f"{file} is not the generator of {run}. Name {stored['name']} "
            f"(SHA-256 {stored['sha256'][:8]}) with --generator."
        )
    size = settings.data.image_size or network.img_resolution
    columns = {"images": "recipe", "sources": "source_recipe", "inner": "inner_recipe"}
    _check_amount(len(columns) * len(wanted), network, size)
    recipes = {
        name: [Recipe.from_json(row[column] or row["recipe"]) for row in rows]
        for name, column in columns.items()
    }
    facts = {"ids": np.array(wanted), "predicted": np.array([row["predicted"] for row in rows])}
    facts["has_source"] = np.array([row["source_recipe"] is not None for row in rows])
    return Order(network, size, settings.names, recipes, facts)


def _check_amount(count: int, network: "Generator", size: int) -> None:
    if count > MAX_IMAGES or count * network.img_channels * size**2 > MAX_BYTES:
        raise InputError(
            f"That is {count:,} images of {size}×{size}, over the limit of {MAX_IMAGES:,} images "
            "or 2 GiB. Ask for fewer at a time."
        )
