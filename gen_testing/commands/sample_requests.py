"""Work out which recipes `sample` and `rerender` must render, and check the request first."""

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
_BATCH_SIZE = 256

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class SampleRequest:
    """The recipes to render, and the generator that renders them."""

    generator: "Generator"
    size: int
    names: tuple[str, ...]
    recipes: dict[str, list[Recipe]]  # by the name of the array that they become
    metadata: Arrays  # arrays that are returned together with the images

    @property
    def count(self) -> int:
        return sum(map(len, self.recipes.values()))

    def render(self, device: str | None, *, quiet: bool) -> Arrays:
        """Render all recipes, and return the image arrays together with their metadata."""
        from gen_testing.sources.stylegan import StyleGanRenderer
        from gen_testing.utils.device import choose_device

        renderer = StyleGanRenderer(self.generator, self.size, choose_device(device))
        recipes = [recipe for group in self.recipes.values() for recipe in group]
        pixels = np.empty((self.count, self.size, self.size, self.generator.img_channels), np.uint8)
        with progress("images", self.count, show=not quiet) as show:
            for start in range(0, self.count, _BATCH_SIZE):
                pixels[start : start + _BATCH_SIZE] = renderer.render(
                    recipes[start : start + _BATCH_SIZE]
                )
                show(min(start + _BATCH_SIZE, self.count), "rendering")

        groups = np.split(without_grey_axis(pixels), len(self.recipes))
        for paired_images in groups[1:]:
            paired_images[~self.metadata["has_source"]] = 0
        main = self.recipes["images"]
        classes, seeds = np.array([recipe.seed for recipe in main], dtype=np.int64).T
        columns = {"classes": classes, "seeds": seeds, "psi": np.array([r.psi for r in main])}
        return dict(zip(self.recipes, groups, strict=True)) | columns | self.metadata


def request_samples(
    config: ConfigLike | None = None, generator: PathLike | None = None, **search: object
) -> SampleRequest:
    """Build the request of `sample`: one recipe for each class, seed and ψ."""
    flags: dict[str, Any] = {"seeds": DEFAULT_SEEDS, "psi": DEFAULT_PSI} | search
    request = Request.read(config, generator, None, **flags)

    from gen_testing.sources.stylegan import load_conditional, shape_of

    file = generator_file(request.settings())
    network = load_conditional(file)
    requested = request.fresh_settings(file, shape_of(network), None)
    settings, search_settings = resolve_settings(requested, shape_of(network)), requested.search
    size = settings.data.image_size or network.img_resolution
    _check_size_limit(
        len(settings.labels) * len(search_settings.seeds) * len(search_settings.psi), network, size
    )
    recipes = [
        Recipe(Seed(label, number), psi, search_settings.centre or "global", search_settings.cutoff)
        for label in settings.labels
        for number in search_settings.seeds
        for psi in search_settings.psi
    ]
    return SampleRequest(network, size, settings.names, {"images": recipes}, {})


def request_candidates(
    run: PathLike, ids: str | Iterable[str] | None, generator: PathLike | None = None
) -> SampleRequest:
    """Build the request of `rerender` from the recipes that a run stores."""
    with open_store(as_path(run)) as store:
        settings, stored = relocated_settings(store), store.meta("models")["generator"]
        rows = list(store.candidates()) if ids is None else store.named(ids)
    candidate_ids = [row["id"] for row in rows]
    if not candidate_ids:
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
    _check_size_limit(len(columns) * len(candidate_ids), network, size)
    recipes = {
        name: [Recipe.from_json(row[column] or row["recipe"]) for row in rows]
        for name, column in columns.items()
    }
    metadata = {
        "ids": np.array(candidate_ids),
        "predicted": np.array([row["predicted"] for row in rows]),
    }
    metadata["has_source"] = np.array([row["source_recipe"] is not None for row in rows])
    return SampleRequest(network, size, settings.names, recipes, metadata)


def _check_size_limit(count: int, network: "Generator", size: int) -> None:
    if count > MAX_IMAGES or count * network.img_channels * size**2 > MAX_BYTES:
        raise InputError(
            f"That is {count:,} images of {size}×{size}, over the limit of {MAX_IMAGES:,} images "
            "or 2 GiB. Ask for fewer at a time."
        )
