"""`sample` and `rerender`."""

from collections.abc import Iterable, Sequence

from gen_testing.commands.sample_requests import (
    DEFAULT_PSI,
    DEFAULT_SEEDS,
    Arrays,
    order_candidates,
    order_samples,
)
from gen_testing.search.request import ConfigLike
from gen_testing.utils.paths import PathLike


def sample(
    *,
    config: ConfigLike | None = None,
    generator: PathLike | None = None,
    classes: str | int | Iterable[int | str] | None = None,
    seeds: str | int | Iterable[int] = DEFAULT_SEEDS,
    psi: str | float | Sequence[float] = DEFAULT_PSI,
    cutoff: int | None = None,
    centre: str | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Arrays:
    """Render seeds as the classifier would get them: by class, then seed, then ψ.

    Returns:
        `images` (uint8, N×H×W or N×H×W×3) and, row for row, `classes`, `seeds` and `psi`.
    """
    search = {"classes": classes, "seeds": seeds, "psi": psi, "cutoff": cutoff, "centre": centre}
    return order_samples(config, generator, **search).render(device, quiet=quiet)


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
        still classified correctly). Those two are black where `has_source` is False.
    """
    return order_candidates(run, ids, generator).render(device, quiet=quiet)
