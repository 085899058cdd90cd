"""`gen-testing doctor`"""

from pathlib import Path
from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.output import echo
from gen_testing.commands import doctor_run, doctor_setup
from gen_testing.errors import InputError
from gen_testing.reports import wording
from gen_testing.reports.reporting import report
from gen_testing.search.request import Request
from gen_testing.store import recovery
from gen_testing.store.derived_files import PAGE
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.utils.paths import as_path


@click.command()
@click.argument("run", required=False)
@click.option("--recover", metavar="DIR", help="Copy what is readable of a damaged RUN to here.")
@options.config
@options.generator
@options.classifier
@options.referee
@options.data
@options.device
@options.as_json
def doctor(run: str | None, recover: str | None, as_json: bool, **setup: Any) -> None:
    """Check the device, the kernels and the models; or check a RUN and rebuild its files.

    It exits with 2 where `generate` would stop, or if the run is damaged.

    \b
    Examples:
      gen-testing doctor --classifier model.onnx --data test-images
      gen-testing doctor runs/mnist
    """
    if run is None:
        if recover is not None:
            raise click.UsageError("Name the run that --recover is to read.")
        _of_setup(as_json, **setup)
    elif given := [name for name, value in setup.items() if value is not None]:
        raise click.UsageError(f"A run is checked without its models. Leave out --{given[0]}.")
    else:
        _of_run(as_path(run), None if recover is None else as_path(recover), as_json)


def _of_setup(as_json: bool, data: str | None, device: str | None, **models: Any) -> None:
    settings, found = doctor_setup.check_setup(Request.read(**models).with_data(data), device)
    if as_json:
        options.print_json(found)
    else:
        size, names = settings.data.image_size, {k: m["name"] for k, m in found["models"].items()}
        software = (f"{k} {v or 'not installed'}" for k, v in found["versions"].items())
        lines = {
            "Software": ", ".join(software),
            "Device": found["device"],
            "Kernels": found["kernels"],
            "Generator": f"{names['generator']}: {len(settings.names)} classes, {size}×{size}",
            "Classifier": f"{names['classifier']}: "
            f"{wording.describe_preprocessing(settings.classifier)}",
            "Referee": names.get("referee", "none"),
            "Probes": wording.describe_probes(settings),
            "Preflight": f"it {wording.describe_accuracies(found['preflight'])}",
        }
        _show(lines, found["preflight"]["warnings"])
        if found["ok"]:
            echo("Nothing stands in the way of `gen-testing generate`.")
    if not found["ok"]:
        raise InputError(f"The preflight failed. {' '.join(found['preflight']['problems'])}")


def _of_run(folder: Path, recover: Path | None, as_json: bool) -> None:
    lost = recovery.recover(folder, recover) if recover else []
    source = f", with what could be read of {folder}" if recover else ""
    folder = recover or folder
    found = doctor_run.check_run(folder)
    found["warnings"] += lost
    if found["files_rebuilt"] is not None:
        try:
            found["page"] = report(folder, offline=True)["page"]
        except InputError as error:
            found["warnings"].append(f"{PAGE} was not rebuilt. {error}")
    if as_json:
        options.print_json(found)
        return
    lines = {
        "Record": f"{folder} is sound, in format {found['version']}{source}",
        "Seeds": "{seeds_searched:,} of {seeds_planned:,} are searched".format(**found),
        "Candidates": f"{found['candidates']:,}",
        "Votes": f"{found['votes']:,}, counting attention checks and undone answers",
    }
    if "page" in found:
        lines["Rebuilt"] = f"{PAGE}, and {format_count(found['files_rebuilt'], 'other file')}"
    _show(lines, found["warnings"])
    has_enough = found["target"] and found["candidates"] >= found["target"]
    if found["seeds_searched"] < found["seeds_planned"] and not has_enough:
        echo(f"Next: gen-testing generate --out {quote_path(folder)}")


def _show(lines: dict[str, str], warnings: list[str]) -> None:
    for heading, text in [*lines.items(), *(("Warning", warning) for warning in warnings)]:
        echo(f"{heading:<11}{text}")
