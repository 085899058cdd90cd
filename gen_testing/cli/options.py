"""Options that several commands take."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from gen_testing.cli.output import echo
from gen_testing.utils.result import Result
from gen_testing.utils.watchdog import DEFAULT_TIMEOUT
from gen_testing.validation.votes import ORIGINS


def listed(*names: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that holds a list. Repeating it adds to the list."""
    return click.option(
        *names,
        multiple=True,
        callback=lambda _, __, given: ",".join(given) if given else None,
        **attributes,
    )


config = click.option(
    "--config", metavar="NAME|FILE", help="A preset or a TOML file.  [default: mnist]"
)
generator = click.option(
    "--generator",
    metavar="SPEC",
    help="Our .safetensors checkpoint, an NVIDIA .pkl, a diffusers pipeline as hf:OWNER/NAME or a "
    "folder, or a source as file.py:name.",
)
classifier = click.option(
    "--classifier",
    metavar="SPEC",
    help="An ONNX, torch.export, TorchScript or Keras file; timm:NAME; hf:OWNER/NAME; or "
    "module:attribute or file.py:attribute.",
)
referee = click.option(
    "--referee",
    metavar="FILE|text",
    help="A file of `train referee`, file.py:name, or text[:MODEL] to judge by the classes' names."
    "  [default: the preset's]",
)
field = click.option(
    "--field", metavar="PATH", help="Photos from where the model is used. They need no labels."
)
describe = click.option(
    "--describe",
    metavar="CLASS=TEXT",
    multiple=True,
    help="Tell the text referee what a class looks like. Repeat it for each class.",
)
data = click.option(
    "--data",
    metavar="PATH|NAME",
    help="Labelled images: class folders, an archive, a CSV, an .npz, IDX or CIFAR files, or one "
    "of mnist, fashion-mnist and cifar10 to download.",
)
size = click.option(
    "--size", type=int, metavar="N", help="Bring the images to N×N.  [default: by the images]"
)
classes = listed(
    "--classes", metavar="0-9|NAME,...", help="Class indices or names.  [default: all]"
)
cutoff = click.option(
    "--cutoff", type=int, metavar="N", help="Truncate only the layers below N.  [default: all]"
)
device = click.option(
    "--device", metavar="NAME", help="cpu, cuda or cuda:N.  [default: the best one present]"
)
runs = click.argument("runs", metavar="RUN...", nargs=-1, required=True)
validators = click.option(
    "--validators",
    type=int,
    metavar="N",
    help="How many see each image.  [default: 2, or as before]",
)
sample = click.option(
    "--sample",
    type=int,
    metavar="N",
    help="Judge only N random candidates, spread over the probes. Field photos are drawn whether "
    "or not they are candidates, which tells the accuracy.",
)
alexnet = click.option(
    "--alexnet",
    metavar="FILE",
    envvar="GEN_TESTING_ALEXNET",
    show_envvar=True,
    help="torchvision's AlexNet weights for LPIPS, in place of a download.",
)
offline = click.option(
    "--offline",
    is_flag=True,
    envvar="GEN_TESTING_OFFLINE",
    show_envvar=True,
    help="Download nothing.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")


override_preflight = click.option(
    "--override-preflight", is_flag=True, help="Go on although the preflight fails."
)
timeout = click.option(
    "--timeout",
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help=f"For the classifier, on one batch; 0 for none.  [default: {DEFAULT_TIMEOUT:g}]",
)


def engine(command: Callable[..., None]) -> Callable[..., None]:
    workers = click.option(
        "--workers", type=int, metavar="N", help="Search in N processes, spread over the GPUs."
    )
    ray = click.option(
        "--ray", metavar="ADDRESS|local", help="Search on a Ray cluster, or start one here."
    )
    return workers(ray(timeout(command)))


def origin(help: str, default: str | None = None) -> Callable[[Any], Any]:
    kind = click.Choice(ORIGINS, case_sensitive=False)
    return click.option("--origin", type=kind, default=default, help=help)


def print_result(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        echo(str(result))


def print_json(value: Mapping[str, object]) -> None:
    echo(json.dumps(value, indent=2, allow_nan=False))
