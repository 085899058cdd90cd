"""`gen-testing train`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gen_testing.cli import options
from gen_testing.config.files import DEFAULT_PRESET, find_config, read_config
from gen_testing.config.layers import checked
from gen_testing.models.files import anchored
from gen_testing.paths import as_path

if TYPE_CHECKING:
    from gen_testing.training.job import Job


@click.group()
def train() -> None:
    """Train a generator or a classifier on labelled images.

    The same command again resumes.

    \b
    Example:
      gen-testing train generator --data data/mnist --out training/mnist
    """


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.as_json,
        options.device,
        click.option("--out", metavar="DIR", help="[default: training/<config>]"),
        click.option("--seed", type=int, help="Seeds the weights and the order of the images."),
        click.option("--batch", type=int, help="Images a step."),
        click.option("--data", metavar="DIR", help="A folder of IDX files, as MNIST comes."),
        options.config,
    ):
        command = option(command)
    return command


def _prepare(
    network: str,
    config: str | None,
    data: str | None,
    out: str | None,
    device: str | None,
    **recipe: Any,
) -> tuple["Job", Path]:
    flags = checked(
        {"data": {"path": None if data is None else anchored(data)}, "train": {network: recipe}}
    )
    given = [read_config(config), flags] if config else [flags]
    # Unless it is named, the preset lends its recipe but does not dictate the classes.
    defaults = {} if config else {"train": read_config(DEFAULT_PRESET).get("train", {})}
    folder = (
        Path("training", find_config(config or DEFAULT_PRESET).stem)
        if out is None
        else as_path(out)
    )

    from gen_testing.training.job import Job

    return Job.prepare(network, folder, defaults, given, device), folder


@train.command()
@_shared_options
@click.option("--kimg", type=float, help="Thousands of real images to show.")
def generator(as_json: bool, **arguments: Any) -> None:
    """Train a class-conditional StyleGAN2-ADA.

    Writes generator.safetensors and sample grids as it goes. The same command again resumes,
    and a larger --kimg trains on.

    \b
    Example:
      gen-testing train generator --data data/mnist --kimg 250 --out training/mnist
    """
    job, folder = _prepare("generator", **arguments)

    from gen_testing.training.generator import train_generator

    result = train_generator(job, folder)
    if as_json:
        options.print_json(result)
    else:
        click.echo(f"Wrote {result['generator']}. Look at {result['samples']}.")


@train.command()
@_shared_options
@click.option("--epochs", type=int, help="Passes over the images.")
def classifier(as_json: bool, **arguments: Any) -> None:
    """Train a LeNet-style classifier and write classifier.onnx.

    \b
    Example:
      gen-testing train classifier --data data/mnist --out training/mnist
    """
    job, folder = _prepare("classifier", **arguments)

    from gen_testing.training.classifier import train_classifier

    result = train_classifier(job, folder)
    if as_json:
        options.print_json(result)
        return
    accuracy = result["test_accuracy"]
    measured = (
        "The folder has no test images" if accuracy is None else f"Test accuracy {accuracy:.2%}"
    )
    click.echo(f"Wrote {result['classifier']}. {measured}.")
