"""Work out which recipes `sample` and `rerender` must render, and check the request first."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.config.request import ConfigLike, Request, generator_spec
from gen_testing.config.resolving import resolve_settings
from gen_testing.errors import InputError
from gen_testing.images import without_grey_axis
from gen_testing.runs.resuming import read_stored_run
from gen_testing.runs.run import reading_run
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.protocol import ImageSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.utils.progress import progress

DEFAULT_SEEDS = "0-9"
DEFAULT_PSI = 1.0
MAX_IMAGES = 1_000_000
MAX_BYTES = 2 * 2**30
_BATCH_SIZE = 256

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class SampleRequest:
    """The recipes to render, and the image source that renders them."""

    source: LoadedSource
    names: tuple[str, ...]
    recipes: dict[str, list[Recipe]]  # by the name of the array that they become
    metadata: Arrays  # arrays that are returned together with the images

    @property
    def count(self) -> int:
        return sum(map(len, self.recipes.values()))

    def render(self, *, quiet: bool) -> Arrays:
        """Render all recipes, and return the image arrays together with their metadata."""
        recipes = [recipe for group in self.recipes.values() for recipe in group]
        pixels = np.empty((self.count, *self.source.image_shape), np.uint8)
        with progress("images", self.count, show=not quiet) as show:
            step = min(_BATCH_SIZE, self.source.max_batch)
            for start in range(0, self.count, step):
                pixels[start : start + step] = self.source.render(recipes[start : start + step])
                show(min(start + step, self.count), "rendering")

        groups = np.split(without_grey_axis(pixels), len(self.recipes))
        for paired_images in groups[1:]:
            paired_images[~self.metadata["has_source"]] = 0
        main = self.recipes["images"]
        classes, seeds = np.array([recipe.seed for recipe in main], dtype=np.int64).T
        columns = {"classes": classes, "seeds": seeds, "psi": np.array([r.psi for r in main])}
        return dict(zip(self.recipes, groups, strict=True)) | columns | self.metadata


def request_samples(
    config: ConfigLike | None = None,
    generator: PathLike | ImageSource | None = None,
    device: str | None = None,
    *,
    quiet: bool = False,
    **search: object,
) -> SampleRequest:
    """Build the request of `sample`: one recipe for each class, seed and ψ."""
    from gen_testing.sources.factory import load_source  # these import torch
    from gen_testing.utils.device import choose_device

    flags: dict[str, Any] = {"seeds": DEFAULT_SEEDS, "psi": DEFAULT_PSI} | search
    request = Request.read(config, generator, None, **flags)
    if request.generated_kind == "diffusion":
        return _request_draws(request, device, quiet=quiet)
    source = load_source(generator_spec(request.settings()), choose_device(device), request.objects)
    requested = request.fresh_settings(source, None)
    chosen = requested.search
    settings = resolve_settings(requested.with_search(probes=("random",)), source.shape)
    source = source.cropped(settings.data.image_size)
    _check_size_limit(len(settings.labels) * len(chosen.seeds) * len(chosen.psi), source)
    centre = chosen.centre or "global"
    recipes = [
        Recipe(Seed(label, number), psi, centre, chosen.cutoff, family=source.family)
        for label in settings.labels
        for number in chosen.seeds
        for psi in chosen.psi
    ]
    return SampleRequest(source, settings.readable_names, {"images": recipes}, {})


def _request_draws(request: Request, device: str | None, *, quiet: bool) -> SampleRequest:
    """With a diffusion model, each integer is one draw, of the class that the referee sees."""
    from gen_testing.utils.device import choose_device  # these import torch
    from gen_testing.workloads.diffusion import sampling

    workload = sampling.open_for_sampling(request, choose_device(device))
    source = workload.source
    search = request.stated_settings().search
    _check_size_limit(len(search.seeds) * len(search.psi), source)
    recipes = [
        Recipe(seed, psi, family=source.family)
        for seed in sampling.name_draws(workload, quiet=quiet)
        for psi in search.psi
    ]
    return SampleRequest(source, workload.settings.readable_names, {"images": recipes}, {})


def request_candidates(
    run: PathLike,
    ids: str | Iterable[str] | None,
    generator: PathLike | ImageSource | None = None,
    device: str | None = None,
) -> SampleRequest:
    """Build the request of `rerender` from the recipes that a run stores."""
    from gen_testing.search.job import restore_workload  # these import torch
    from gen_testing.utils.device import choose_device

    request = Request.read(None, generator, None)
    stored = read_stored_run(as_path(run))
    with reading_run(run) as opened, ExitStack() as files:
        candidates = list(opened.iter_with_recipes()) if ids is None else opened.named(ids)
        if not candidates:
            raise InputError(f"There is no candidate to render in {run}. Extend the run first.")
        roles = ("image source", "condition")
        workload = restore_workload(stored, request, choose_device(device), files, roles)
        recipes = {
            "images": [c.recipe for c in candidates],
            "sources": [c.source_recipe or c.recipe for c in candidates],
            "inner": [c.inner_recipe or c.recipe for c in candidates],
        }
        _check_size_limit(len(recipes) * len(candidates), workload.source)
        source = workload.source_for_recipes(recipes["images"], opened.store)
    metadata = {
        "ids": np.array([c.id for c in candidates]),
        "predicted": np.array([c.predicted for c in candidates]),
        "predicted_names": np.array([c.predicted_name for c in candidates]),
        "has_source": np.array([c.source_key is not None for c in candidates]),
    }
    return SampleRequest(source, workload.settings.readable_names, recipes, metadata)


def _check_size_limit(count: int, source: LoadedSource) -> None:
    height, width, channels = source.image_shape
    if count > MAX_IMAGES or count * height * width * channels > MAX_BYTES:
        raise InputError(
            f"That is {count:,} images of {height}×{width}, over the limit of {MAX_IMAGES:,} "
            "images or 2 GiB. Ask for fewer at a time."
        )
