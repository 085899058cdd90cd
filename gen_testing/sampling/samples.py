"""`sample` and `rerender`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.config.fitting import fitted
from gen_testing.errors import InputError
from gen_testing.images import without_grey_axis
from gen_testing.models.files import anchored, locate, sha256_of
from gen_testing.models.recipe import Pixels, Recipe, Seed
from gen_testing.paths import PathLike, as_path
from gen_testing.progress import progress
from gen_testing.runs.request import ConfigLike, Request, file_of
from gen_testing.runs.store import open_store

if TYPE_CHECKING:
    from stylegan2_ada.generator import Generator

MAX_IMAGES, MAX_BYTES = 1_000_000, 2 * 2**30
_STEP = 256

Arrays = dict[str, NDArray[Any]]


def sample(
    *,
    config: ConfigLike | None = None,
    generator: PathLike | None = None,
    classes: str | int | Iterable[int] | None = None,
    seeds: str | int | Iterable[int] = "0-9",
    psi: str | float | Sequence[float] = 1.0,
    cutoff: int | None = None,
    centre: str | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Arrays:
    """Render seeds as the classifier would get them: by class, then seed, then falling ψ.

    Returns:
        `images` (uint8, N×H×W or N×H×W×3) and, row for row, `classes`, `seeds` and `psi`.
    """
    search = {"classes": classes, "seeds": seeds, "psi": psi, "cutoff": cutoff, "centre": centre}
    request = Request.read(config, generator, None, **search)

    from gen_testing.models.renderer import load_conditional, shape_of

    network = load_conditional(locate(file_of(request.settings(), "generator")))
    asked = request.fresh_settings(shape_of(network), None)
    settings = fitted(asked, shape_of(network))
    chosen, size = settings.search, settings.data.image_size or network.img_resolution
    _check_amount(len(settings.labels) * len(chosen.seeds) * len(chosen.psi), network, size)
    recipes = [
        Recipe(Seed(label, number), level, asked.search.centre or "global", chosen.cutoff)
        for label in settings.labels
        for number in chosen.seeds
        for level in chosen.psi
    ]
    return {"images": _render(network, size, recipes, device, quiet)} | _described(recipes)


def rerender(
    run: PathLike,
    ids: str | Iterable[str] | None = None,
    *,
    generator: PathLike | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Arrays:
    """Render a run's candidates again from their recipes, to within one grey level.

    Args:
        run: The run folder.
        ids: Which candidates; by default all, in the order of candidates.csv.
        generator: The run's generator, if its file has moved.

    Returns:
        As `sample`, with `ids`, `predicted`, `sources` and `inner` (the last images that were
        still classified correctly). A candidate without a source stands in for those two.
    """
    with open_store(as_path(run)) as store:
        settings, stored = store.settings(), store.meta("models")["generator"]
        found = {row["id"]: row for row in store.candidates()}
    wanted = list(found if ids is None else [ids] if isinstance(ids, str) else ids)
    if not wanted:
        raise InputError(f"There is no candidate to render in {run}. Search more seeds first.")
    if unknown := [name for name in wanted if name not in found]:
        raise InputError(f"{run} has no candidate {unknown[0]!r}. Take an id from candidates.csv.")

    from gen_testing.models.renderer import load_conditional

    file = locate(anchored(generator) if generator else file_of(settings, "generator"))
    network = load_conditional(file)
    if sha256_of(file) != stored["sha256"]:
        raise InputError(
            f"{file} is not the generator of {run}. Name {stored['name']} "
            f"(SHA-256 {stored['sha256'][:8]}) with --generator."
        )
    size = settings.data.image_size or network.img_resolution
    _check_amount(3 * len(wanted), network, size)
    rows = [found[name] for name in wanted]
    recipes = [
        Recipe.from_json(row[column] or row["recipe"])
        for column in ("recipe", "source_recipe", "inner_recipe")
        for row in rows
    ]
    images, sources, inner = np.split(_render(network, size, recipes, device, quiet), 3)
    return {"images": images, "sources": sources, "inner": inner} | {
        **_described(recipes[: len(rows)]),
        "ids": np.array(wanted),
        "predicted": np.array([row["predicted"] for row in rows]),
    }


def _check_amount(count: int, network: "Generator", size: int) -> None:
    if count > MAX_IMAGES or count * network.img_channels * size**2 > MAX_BYTES:
        raise InputError(
            f"That is {count:,} images of {size}×{size}, over the limit of {MAX_IMAGES:,} images "
            "or 2 GiB. Ask for fewer at a time."
        )


def _render(
    network: "Generator", size: int, recipes: list[Recipe], device: str | None, quiet: bool
) -> Pixels:
    from gen_testing.models.device import choose_device
    from gen_testing.models.renderer import StyleGanRenderer

    renderer = StyleGanRenderer(network, size, choose_device(device))
    pixels = np.empty((len(recipes), size, size, network.img_channels), dtype=np.uint8)
    with progress("images", len(recipes), show=not quiet) as show:
        for start in range(0, len(recipes), _STEP):
            pixels[start : start + _STEP] = renderer.render(recipes[start : start + _STEP])
            show(min(start + _STEP, len(recipes)), "rendering")
    return without_grey_axis(pixels)


def _described(recipes: list[Recipe]) -> Arrays:
    classes, seeds = np.array([recipe.seed for recipe in recipes], dtype=np.int64).T
    return {"classes": classes, "seeds": seeds, "psi": np.array([r.psi for r in recipes])}
