"""`gen-testing generate`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.feed_options import feed_options
from gen_testing.cli.output import echo
from gen_testing.commands import generate as command
from gen_testing.commands.report import describe_search, read_figures
from gen_testing.probes.registry import PROBES


@click.command()
@options.config
@options.generator
@options.classifier
@feed_options()
@options.referee
@options.data
@options.listed(
    "--probe",
    "probes",
    metavar="NAME",
    help=f"{', '.join(PROBES)}, or file.py:name. Repeat it for several.  [default: "
    "first-flip, style-mix and, with a referee, guided; for a diffusion model, guided]",
)
@options.listed(
    "--schedule",
    "schedules",
    metavar="fixed|adaptive",
    help="Repeat it for both.  [default: adaptive, or fixed with --psi]",
)
@options.listed("--psi", metavar="0.6[,0.8...]", help="The fixed ψ, in (0, 3]. A list is a sweep.")
@options.cutoff
@click.option(
    "--centre",
    metavar="global|class",
    help="What truncation pulls toward.  [default: class for style-mix, guided and "
    "frontier, else global]",
)
@options.classes
@options.listed(
    "--seeds",
    metavar="0-99",
    help="Integers to try in each class. For a diffusion model, each is one image.  "
    "[default: 0-29, or for a diffusion model about five minutes' worth]",
)
@click.option(
    "--target",
    type=int,
    metavar="N",
    help="Stop at N candidates, or at the end of --seeds (then 0-999 unless given).",
)
@click.option(
    "--screen",
    metavar="ssim|referee|none",
    help="What a flip of first-flip, style-mix or frontier must pass.  [default: ssim; for a "
    "diffusion model, referee]",
)
@click.option(
    "--target-class", metavar="CLASS", help="The wrong answer that guided is to bring about."
)
@click.option(
    "--stress",
    type=int,
    metavar="N",
    help="The size of the stress sample; 0 for none.  [default: up to 12000, if guided runs on "
    "StyleGAN]",
)
@click.option("--out", metavar="RUN", help="The run folder.  [default: runs/<config>]")
@options.override_preflight
@options.device
@options.engine
@options.as_json
def generate(as_json: bool, **arguments: Any) -> None:
    """Search for images that the classifier gets wrong.

    The same command again resumes, and more seeds extend a run. A diffusion model draws freely,
    or varies the images of --data.

    \b
    Examples:
      gen-testing generate
      gen-testing generate --classifier model.onnx --target 20 --out runs/mine
      gen-testing generate --config cifar10-diffusion
      gen-testing generate --probe guided --classes 3 --target-class 8 --out runs/3-as-8
      gen-testing generate --probe first-flip --psi 0.8,0.6 --out runs/sweep
      gen-testing generate --probe first-flip --seeds 0-99999 --workers 2 --out runs/million
    """
    folder = command.generate(**arguments)
    if as_json:
        options.print_json(read_figures(folder))
    else:
        echo(describe_search(folder))
