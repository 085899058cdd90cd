"""`gen-testing doctor`"""

from pathlib import Path
from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.feed_options import feed_options, take_feed
from gen_testing.cli.output import echo
from gen_testing.commands import doctor as command
from gen_testing.config.request import Request
from gen_testing.errors import InputError
from gen_testing.referees.options import is_none_spec
from gen_testing.reports import wording
from gen_testing.runs.derived_files import PAGE
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.utils.paths import as_path


@click.command()
@click.argument("run", required=False)
@click.option("--recover", metavar="DIR", help="Copy what is readable of a damaged RUN to here.")
@options.config
@options.generator
@options.classifier
@feed_options()
@options.referee
@options.data
@click.option(
    "--scan",
    is_flag=True,
    default=None,
    help="Check a scan of --data.  [default: unless there is a generator of its classes]",
)
@click.option("--unlabelled", is_flag=True, default=None, help="As for `scan`.")
@options.device
@options.as_json
def doctor(run: str | None, recover: str | None, as_json: bool, **setup: Any) -> None:
    """Check the device, the kernels and the models; or check a RUN and rebuild its files.

    It exits with 2 where `generate` or `scan` would stop, or if the run is damaged.

    \b
    Examples:
      gen-testing doctor --classifier digits.onnx
      gen-testing doctor --classifier model.onnx --data photos
      gen-testing doctor runs/mnist
    """
    given = [name for name, value in setup.items() if value is not None]
    if run is None:
        if recover is not None:
            raise click.UsageError("Name the run that --recover is to read.")
        feed = take_feed(setup)
        _print_setup_check(as_json, feed, **setup)
    elif given:
        raise click.UsageError(f"A run is checked without its models. Leave out --{given[0]}.")
    else:
        _print_run_check(as_path(run), None if recover is None else as_path(recover), as_json)


def _print_setup_check(
    as_json: bool,
    feed: dict[str, Any],
    data: str | None,
    device: str | None,
    referee: str | None,
    scan: bool | None,
    unlabelled: bool | None,
    **models: Any,
) -> None:
    has_no_referee = is_none_spec(referee)
    request = Request.read(**models, referee=None if has_no_referee else referee)
    request = request.with_data(data).with_feed(feed)
    use_referee = False if has_no_referee else None
    request = request.with_keys("scan", unlabelled=unlabelled, use_referee=use_referee)
    is_scan = bool(scan or unlabelled or has_no_referee)
    if is_scan and models["generator"] is not None:
        raise click.UsageError("A scan takes no --generator. Leave it out.")
    settings, result = command.check_setup(request, device, is_scan=is_scan)
    if as_json:
        options.print_json(result)
    else:
        size = settings.data.image_size
        names = {role: model["name"] for role, model in result["models"].items()}
        software = (f"{k} {v or 'not installed'}" for k, v in result["versions"].items())
        images = "Generator" if settings.generator.file else "Photos"
        accuracies = wording.describe_accuracies(result["preflight"])
        lines = {
            "Software": ", ".join(software),
            "Device": result["device"],
            "Kernels": result["kernels"],
            images: f"{names['generator']}: {len(settings.names)} classes, {size}×{size}",
            "Classifier": f"{names['classifier']}: "
            f"{wording.describe_preprocessing(settings.classifier)}",
            "Referee": names.get("referee", "none"),
            "Probes": wording.describe_probes(settings),
            "Preflight": "there are no labels" if settings.scan.unlabelled else f"it {accuracies}",
        }
        _print_lines(lines, result["preflight"]["warnings"])
        if result["ok"]:
            echo(f"Nothing stands in the way of `gen-testing {result['command']}`.")
    if not result["ok"]:
        raise InputError(f"The preflight failed. {' '.join(result['preflight']['problems'])}")


def _print_run_check(folder: Path, recover: Path | None, as_json: bool) -> None:
    result = command.check_run(folder, recover)
    if as_json:
        options.print_json(result)
        return
    source = f", with what could be read of {folder}" if recover else ""
    searched = "Photos" if result["command"] == "scan" else "Seeds"
    lines = {
        "Record": f"{result['run']} is sound, in format {result['version']}{source}",
        searched: "{seeds_searched:,} of {seeds_planned:,} are searched".format(**result),
        "Candidates": f"{result['candidates']:,}",
        "Votes": f"{result['votes']:,}, counting attention checks and undone answers",
    }
    if "page" in result:
        lines["Rebuilt"] = f"{PAGE}, and {format_count(result['files_rebuilt'], 'other file')}"
    _print_lines(lines, result["warnings"])
    has_enough = result["target"] and result["candidates"] >= result["target"]
    if result["seeds_searched"] < result["seeds_planned"] and not has_enough:
        echo(f"Next: gen-testing {result['command']} --out {quote_path(result['run'])}")


def _print_lines(lines: dict[str, str], warnings: list[str]) -> None:
    for heading, text in [*lines.items(), *(("Warning", warning) for warning in warnings)]:
        echo(f"{heading:<11}{text}")
