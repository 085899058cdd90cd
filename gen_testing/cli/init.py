"""`gen-testing init`"""

from pathlib import Path
from typing import Any

import click

from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.output import echo
from gen_testing.commands.init_config import format_config
from gen_testing.config.merging import merge_config, validate_layer
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.errors import InputError, writing_to
from gen_testing.utils.formatting import quote_path
from gen_testing.utils.paths import as_path, prepare_file


@click.command()
@options.data
@options.classifier
@options.size
@click.option("--out", metavar="FILE.toml", default="gen-testing.toml", show_default=True)
@options.device
@options.as_json
@read_options
def init(
    data: str | None,
    classifier: str | None,
    size: int | None,
    out: str,
    device: str | None,
    as_json: bool,
    read_keys: dict[str, Any],
) -> None:
    """Write a config for your own images and classifier.

    It tries the classifier on some of the images to find its preprocessing.

    \b
    Example:
      gen-testing init --data photos --classifier model.onnx --out photos.toml
    """
    if data is None:
        raise click.UsageError("Name your labelled images with --data.")
    file, data = as_path(out), resolve_data_spec(data)
    classifier = None if classifier is None else resolve_classifier_spec(classifier)
    validate_layer({"data": {"image_size": size}})
    stated = validate_layer({"data": read_keys})
    prepare_file(file)
    if file.exists():
        raise InputError(f"{file} exists already. Delete it, or use another --out.")

    from gen_testing.commands.init_detection import detect_settings
    from gen_testing.utils.device import choose_device

    chosen = choose_device(device)
    detected = detect_settings(data, merge_config(stated).data, classifier, size, chosen)
    generator = Path("training", file.stem, "generator.safetensors").absolute()
    base = "gpu" if chosen.type == "cuda" else "cpu"
    text = format_config(detected, base, data, stated["data"], generator, classifier, file.parent)
    with writing_to(file):
        file.write_text(text, encoding="utf-8", errors="replace")
    if as_json:
        options.print_json({"config": str(file), **vars(detected)})
        return
    if detected.finding:
        echo(detected.finding.replace("It", "The classifier", 1))
    for warning in detected.warnings:
        echo(f"Warning: {warning}")
    echo(f"Wrote {file}, for images of {detected.size}×{detected.size}. Read it through.")
    echo(f"Next: gen-testing train generator --config {quote_path(file)}")
