"""`gen-testing sample`"""

from typing import Any

import click

from gen_testing.analysis.sampling.output import check_output_suffix, prepare_output, write_samples
from gen_testing.analysis.sampling.requests import request_candidates, request_samples
from gen_testing.cli import options
from gen_testing.cli.output import echo
from gen_testing.results import Samples
from gen_testing.utils.paths import as_path


@click.command()
@options.config
@options.generator
@options.classes
@options.listed("--seeds", metavar="0-9", help="Integers to draw in each class.  [default: 0-9]")
@options.listed(
    "--psi", metavar="1[,0.6...]", help="A list gives a strip for each seed.  [default: 1]"
)
@options.cutoff
@click.option("--centre", metavar="global|class", help="[default: global]")
@click.option("--run", metavar="RUN", help="Render this run's candidates from their recipes.")
@options.listed("--id", "ids", metavar="ID", help="With --run: only these candidates.")
@click.option(
    "--out",
    metavar="X.png|X.npz",
    default="samples.png",
    show_default=True,
    help="A grid, or the arrays.",
)
@options.device
@options.as_json
def sample(
    run: str | None, ids: str | None, out: str, device: str | None, as_json: bool, **rest: Any
) -> None:
    """Render images, as a sheet or as arrays.

    A diffusion model draws each integer once, and the referee names its class. With --run, "inner"
    is the last image on the way to the flip that was read right.

    \b
    Examples:
      gen-testing sample --classes 7 --seeds 0-4 --psi 1,0.8,0.6,0.4 --out strip.png
      gen-testing sample --seeds 0-99 --out samples.npz
      gen-testing sample --run runs/mnist --out pairs.png
    """
    given = {name: value for name, value in rest.items() if value is not None}
    if ids and run is None:
        raise click.UsageError("--id names a candidate of a run. Add --run RUN.")
    clashing = sorted(given.keys() - {"generator"})
    if run is not None and clashing:
        raise click.UsageError(f"With --run, the recipes decide. Leave out --{clashing[0]}.")
    path = as_path(out)
    check_output_suffix(path)

    sample_request = (
        request_samples(device=device, **given)
        if run is None
        else request_candidates(run, ids or None, device=device, **given)
    )
    prepare_output(sample_request, path)
    arrays = sample_request.render(quiet=False)
    write_samples(arrays, sample_request.names, path)
    if as_json:
        options.print_json({"file": str(path), "images": len(arrays["images"])})
    else:
        echo(f"Wrote {Samples(arrays).describe_images()} to {path}.")
