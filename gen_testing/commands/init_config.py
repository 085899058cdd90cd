"""The commented config that `init` writes."""

import json
import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gen_testing.config.schema import CONFIG_VERSION

if TYPE_CHECKING:
    from gen_testing.commands.init_detection import Survey

# Each key with an example, for where it is not set, and what it means.
_CLASSIFIER_KEYS = {
    "channels": ("rgb", '"grey", "rgb" or "bgr", if not as the images are'),
    "resize": ((224, 224), "height and width, if not data.image_size"),
    "range": ((0, 1), "the values of black and of white"),
    "mean": ((0.485, 0.456, 0.406), "taken off after that"),
    "std": ((0.229, 0.224, 0.225), "and divided by"),
    "layout": ("nhwc", "only if it cannot be worked out"),
}


def config_text(
    found: "Survey",
    base: str,
    data: str,
    read_keys: dict[str, Any],
    generator: Path,
    classifier: str | None,
    folder: Path,
) -> str:
    """`read_keys` are the keys of [data] that the user gave as flags."""
    names = textwrap.indent("".join(f"{_toml(name)},\n" for name in found.names), "    ")
    lines = [
        "# A gen-testing config. Paths count from this file's folder.",
        f"version = {CONFIG_VERSION}",
        f'base = "{base}"  # the recipe for training: "cpu" or "gpu"',
        "\n[data]",
        f"path = {_toml(_relative(data, folder))}",
        *(f"{key} = {_toml(value)}" for key, value in read_keys.items()),
        f"image_size = {found.size}  # of what the generator draws and validators see",
        f"channels = {found.channels}  # 1 for grey, 3 for RGB",
        f'{"# " * (found.fit == "crop")}fit = "{found.fit}"'
        '  # "crop", "stretch" or "pad", for images that are not square',
        f"class_names = [  # in the order of the generator's classes\n{names}]",
        "\n[generator]",
        f"file = {_toml(_relative(str(generator), folder))}  # `train generator` writes it",
        "\n[classifier]",
        *(f"# {line}" for line in textwrap.wrap(found.finding, 96)),
        f"file = {_toml(_relative(classifier or '', folder))}"
        if classifier
        else '# file = "model.onnx"',
    ]
    for key, (example, meaning) in _CLASSIFIER_KEYS.items():
        line = f"{key} = {_toml(found.keys.get(key, example))}  # {meaning}"
        lines.append(line if key in found.keys else f"# {line}")
    if labels := found.keys.get("labels"):
        lines.append(f"labels = {_toml(labels)}  # the class of each of the model's labels")
    else:
        table = ", ".join(f"{_toml(name)} = [{n}]" for n, name in enumerate(found.names[:3]))
        lines.append(f"# labels = {{ {table} }}  # the model's labels for each class")
    lines += [
        "\n[referee]  # scores the candidates, and leads the guided probe",
        f"# file = {_toml(_relative(str(generator.with_stem('referee')), folder))}"
        "  # `train referee` writes it",
        "\n[train.generator]",
        "# kimg = 300  # thousands of images to show; more gives better images",
        "# mirror = true  # if a mirrored image still shows its class",
        "\n[search]",
        '# seeds = "0-29"  # the integers to try in each class',
        "# target = 50  # stop at this many candidates",
    ]
    return "\n".join(lines) + "\n"


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _relative(name: str, folder: Path) -> str:
    """Files near the config move with it."""
    if not Path(name).is_absolute():
        return name
    try:
        relative = Path(os.path.relpath(name, folder)).as_posix()
    except ValueError:  # on another drive
        return name
    return name if relative.startswith("../../../") else relative
