"""`gen-testing scan`"""

from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.data_options import read_options
from gen_testing.cli.feed_options import feed_options
from gen_testing.commands import scan as command
from gen_testing.sources.conditions import CONDITIONS, DONOR

_DEFAULT = [name for name, condition in CONDITIONS.items() if condition.is_default]


@click.command()
@options.classifier
@feed_options()
@click.option(
    "--data", metavar="PATH", help="Class folders, a table or an archive, or photos without labels."
)
@options.field
@click.option("--config", metavar="FILE", help="A TOML file with further settings.")
@options.listed(
    "--conditions",
    metavar="NAME[=CAP],...",
    help=f"By default {', '.join(_DEFAULT)} and {DONOR}; `default` stands for those. Also mirror, "
    "hue, or file.py:function. A cap from 0 to 1 limits the severity.",
)
@click.option(
    "--limit", type=int, metavar="N", help="Scan N photos of each kind.  [default: about 5 minutes]"
)
@options.classes
@click.option(
    "--unlabelled",
    is_flag=True,
    help="Take the model's answer on each untouched photo as its label.",
)
@click.option(
    "--referee",
    metavar="FILE|text|none",
    help="Or file.py:name, or text:MODEL.  [default: one on pretrained features; with --field, "
    "text]",
)
@options.describe
@options.listed(
    "--words", metavar="WORD,...", help="Your own words for what field photos may show."
)
@options.listed(
    "--probe",
    "probes",
    metavar="NAME",
    help="severity, combination, donor, field, or file.py:name.",
)
@click.option("--out", metavar="RUN", help="The run folder.  [default: runs/<model>-on-<data>]")
@options.override_preflight
@options.device
@options.engine
@options.as_json
@read_options
def scan(as_json: bool, read_keys: dict[str, Any], **arguments: Any) -> None:
    """Test a classifier on your photos: untouched, under conditions, and in the field.

    It needs no config and no training. The same command again resumes, and a larger --limit
    extends the run.

    \b
    Examples:
      gen-testing scan --classifier model.onnx --data photos
      gen-testing scan --classifier model.onnx --data photos --field new-photos
      gen-testing scan --classifier timm:resnet18.a1_in1k --data photos --unlabelled
      gen-testing scan --classifier model.onnx --data photos --conditions dim,jpeg,tilt=0.5
    """
    result = command.scan(**arguments, **read_keys)
    options.print_result(result, as_json)
