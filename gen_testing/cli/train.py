"""`gen-testing train`"""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.output import echo
from gen_testing.config.files import find_config, read_config
from gen_testing.config.merging import validate_layer
from gen_testing.data.named_datasets import NAMES, resolve_data_spec
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.model_files import make_absolute
from gen_testing.utils.paths import as_path

if TYPE_CHECKING:
    from gen_testing.training.job import Job


@click.group()
def train() -> None:
    """Train a generator, a classifier or a referee on labelled images.

    The same command again resumes.

    \b
    Example:
      gen-testing train generator --data mnist --out training/mnist
    """


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        read_options,
        options.as_json,
        options.device,
        click.option("--out", metavar="DIR", help="[default: training/<config or data>]"),
        click.option("--seed", type=int, help="Seeds the weights and the order of the images."),
        click.option("--batch", type=int, help="Images a step, over all processes."),
        options.size,
        options.data,
        click.option(
            "--config", metavar="NAME|FILE", help="A preset or a TOML file.  [default: cpu or gpu]"
        ),
    ):
        command = option(command)
    return command


@contextmanager
def _prepared(
    network: str,
    config: str | None,
    data: str | None,
    size: int | None,
    out: str | None,
    device: str | None,
    read_keys: dict[str, Any],
    start_from: str | None = None,
    **recipe: Any,
) -> Iterator[tuple["Job", Path]]:
    path = None if data is None else resolve_data_spec(data)
    data_keys = {"path": path, "image_size": size, **read_keys}
    flags = validate_layer({"data": data_keys, "train": {network: recipe}})
    given = [read_config(config), flags] if config else [flags]
    name = find_config(config).stem if config else Path(data or "data").name.split(".")[0]
    folder = Path("training", name) if out is None else as_path(out)

    from gen_testing.training.job import Job
    from gen_testing.utils.device import choose_device
    from stylegan2_ada import distributed

    with ExitStack() as stack:
        own = stack.enter_context(distributed.joined(choose_device(device)))
        if distributed.rank():  # the first process speaks for all
            stack.enter_context(
                redirect_stdout(stack.enter_context(redirect_stderr(io.StringIO())))
            )
        usual = data if data in NAMES else "gpu" if own.type == "cuda" else "cpu"
        defaults = {} if config else read_config(usual)
        start = None if start_from is None else make_absolute(start_from)
        yield Job.prepare(network, folder, defaults, given, own, start), folder


@train.command()
@_shared_options
@click.option("--kimg", type=float, help="Thousands of real images to show.")
@click.option("--from", "start_from", metavar="FILE", help="Fine-tune this checkpoint or .pkl.")
def generator(as_json: bool, **arguments: Any) -> None:
    """Train a class-conditional StyleGAN2-ADA.

    Writes generator.safetensors, sample grids and each class's quality as it goes. The same
    command again resumes, and a larger --kimg trains on.

    \b
    Examples:
      gen-testing train generator --data photos --kimg 250 --out training/photos
      torchrun --nproc-per-node 2 -m gen_testing train generator --config mine.toml
    """
    with _prepared("generator", **arguments) as (job, folder):
        from gen_testing.training.generator import train_generator

        result = train_generator(job, folder)
        if as_json:
            options.print_json(result)
        elif result:
            echo(f"Wrote {result['generator']}. Look at {result['samples']}.")


@train.command()
@_shared_options
@click.option("--epochs", type=int, help="Passes over the images.")
@click.option(
    "--checkpoints",
    type=click.IntRange(0, 10_000),
    default=40,
    show_default=True,
    metavar="N",
    help="Keep so many for `rank`.",
)
def classifier(as_json: bool, checkpoints: int, **arguments: Any) -> None:
    """Train a small classifier and write classifier.onnx.

    \b
    Example:
      gen-testing train classifier --data mnist --out training/mnist
    """
    with _prepared("classifier", **arguments) as (job, folder):
        from gen_testing.training.classifier import train_classifier

        _announce("classifier", train_classifier(job, folder, checkpoints), as_json)


@train.command()
@_shared_options
@click.option("--epochs", type=int, help="Passes over the images.")
def referee(as_json: bool, **arguments: Any) -> None:
    """Train a referee, which the guided probe needs, and write referee.safetensors.

    \b
    Example:
      gen-testing train referee --data photos --out training/photos
    """
    with _prepared("referee", **arguments) as (job, folder):
        from gen_testing.training.referee import train_referee

        result = train_referee(job, folder)
        _announce("referee", result, as_json)
        if not as_json:
            echo(
                f"Next: pass --referee {quote_path(str(result['referee']))} to `gen-testing "
                f"generate`, "
                "or set referee.file in its config."
            )


def _announce(network: str, result: dict[str, object], as_json: bool) -> None:
    accuracy = result["test_accuracy"]
    measured = "There are no test images" if accuracy is None else f"Test accuracy {accuracy:.2%}"
    if as_json:
        options.print_json(result)
    else:
        echo(f"Wrote {result[network]}. {measured}.")
