"""`sample` and `rerender`: render images from seeds, or from the recipes in a run."""

from collections.abc import Iterable, Sequence

from gen_testing.analysis.sampling.requests import (
    DEFAULT_PSI,
    DEFAULT_SEEDS,
    request_candidates,
    request_samples,
)
from gen_testing.config.request import ConfigLike
from gen_testing.results import Rerendered, Samples
from gen_testing.sources.protocol import ImageSource
from gen_testing.utils.paths import PathLike


def sample(
    *,
    config: ConfigLike | None = None,
    generator: PathLike | ImageSource | None = None,
    classes: str | int | Iterable[int | str] | None = None,
    seeds: str | int | Iterable[int] = DEFAULT_SEEDS,
    psi: str | float | Sequence[float] = DEFAULT_PSI,
    cutoff: int | None = None,
    centre: str | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Samples:
    """Render images from seeds, ordered by class, then by seed, then by ψ.

    A diffusion model draws each integer once, and the referee names its likeliest class.

    Args:
        config: A preset's name, a TOML file, or a dict with the same keys. `mnist` by default.
        generator: As for `generate`, in place of the config's.
        classes: Class indices or names. By default all.
        seeds: The integers to render in each class, such as "0-9".
        psi: One or more truncation values in (0, 3].
        cutoff: Truncate only the layers below this one.
        centre: What truncation pulls toward: "global" (the default) or "class".
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.

    Returns:
        `images` (uint8, N×H×W or N×H×W×3) and, row for row, `classes`, `seeds` and `psi`.

    Example:
        >>> sevens = gen_testing.sample(classes=7, seeds="0-4", psi=0.7)
        >>> sevens.images.shape
        (5, 28, 28)
    """
    search = {"classes": classes, "seeds": seeds, "psi": psi, "cutoff": cutoff, "centre": centre}
    request = request_samples(config, generator, device, quiet=quiet, **search)
    return Samples(request.render(quiet=quiet))


def rerender(
    run: PathLike,
    ids: str | Iterable[str] | None = None,
    *,
    generator: PathLike | ImageSource | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Rerendered:
    """Render a run's candidates again from their recipes, to within one grey level.

    Args:
        run: The run folder.
        ids: Which candidates; by default all, in the order of candidates.csv.
        generator: The run's generator, if its file has moved, or the `ImageSource` object.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.

    Returns:
        As `sample`, with `ids`, `predicted`, `sources` and `inner` (the last images that were
        still classified correctly). Those two are black where `has_source` is False.

    Example:
        >>> rendered = gen_testing.rerender("runs/mnist")
        >>> source, image = rendered.sources[0], rendered.images[0]
    """
    return Rerendered(request_candidates(run, ids, generator, device).render(quiet=quiet))
