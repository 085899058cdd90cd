"""`gen-testing doctor`"""

from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import click

from gen_testing.cli import options
from gen_testing.errors import InputError
from gen_testing.reports import wording
from gen_testing.runs.request import Request

_PACKAGES = ("gen-testing", "torch", "onnxruntime", "keras", "timm", "transformers")


@click.command()
@options.config
@options.generator
@options.classifier
@options.referee
@options.data
@options.device
@options.as_json
def doctor(
    config: str | None,
    generator: str | None,
    classifier: str | None,
    referee: str | None,
    data: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Check the device, the kernels and the models, as `generate` does before a search.

    It exits with 2 where `generate` would stop.

    \b
    Example:
      gen-testing doctor --classifier model.onnx --data test-images
    """
    request = Request.read(config, generator, classifier, referee).with_data(data)

    from gen_testing.models.device import choose_device, kernels_on
    from gen_testing.runs.plan import make_plan

    plan = make_plan(request, None, None, device)
    assert plan.preflight is not None
    found: dict[str, Any] = {
        "ok": not plan.preflight.problems,
        "device": str(choose_device(device)),
        "kernels": kernels_on(choose_device(device)),
        "versions": {name: _version(name) for name in _PACKAGES},
        "models": plan.models,
        "class_names": plan.settings.names,
        "classifier": plan.settings.classifier.model_dump(mode="json"),
        "probes": plan.settings.search.probes,
        "preflight": asdict(plan.preflight),
    }
    if as_json:
        options.print_json(found)
    else:
        size, names = plan.settings.data.image_size, plan.settings.names
        software = (f"{k} {v or 'not installed'}" for k, v in found["versions"].items())
        lines = {
            "Software": ", ".join(software),
            "Device": found["device"],
            "Kernels": found["kernels"],
            "Generator": f"{plan.models['generator']['name']}: {len(names)} classes, {size}×{size}",
            "Classifier": f"{plan.models['classifier']['name']}: "
            + wording.fed(plan.settings.classifier),
            "Referee": plan.models.get("referee", {}).get("name", "none"),
            "Probes": wording.probes(plan.settings),
            "Preflight": f"it {wording.accuracies(found['preflight'])}",
        }
        for heading, text in [*lines.items(), *(("Warning", w) for w in plan.preflight.warnings)]:
            click.echo(f"{heading:<11}{text}")
        if found["ok"]:
            click.echo("Nothing stands in the way of `gen-testing generate`.")
    if not found["ok"]:
        raise InputError(f"The preflight failed. {' '.join(plan.preflight.problems)}")


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
