"""Whether a stored run may go on with the models and the settings at hand."""

from pathlib import Path
from typing import Any

from gen_testing.classifiers.specs import is_file_spec
from gen_testing.config.merging import describe_differences
from gen_testing.config.result_settings import result_settings
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.search.request import require_file
from gen_testing.utils.model_files import is_local, locate
from gen_testing.utils.paths import is_file


def check_present(stored: Settings, wanted: Settings, folder: Path, *, live: bool) -> None:
    """A run's models must still be where it says, unless they are named again."""
    if wanted.classifier.file is None and not live:
        raise InputError(
            f"{folder} was searched with a live model. Pass the same one to gen_testing.generate, "
            "or name it with --classifier file.py:attribute."
        )
    for model in ("generator",) if live else ("generator", "classifier"):
        file = require_file(wanted, model)
        is_path = is_local(file) and (model == "generator" or is_file_spec(file))
        if is_path and file == getattr(stored, model).file and not is_file(locate(file)):
            raise InputError(
                f"The {model} of {folder}, {file}, does not exist any more. Name its new place "
                f"with `gen-testing generate --{model} FILE`, or with --config."
            )


def check_model(
    model: str, models: dict[str, Any], stored: dict[str, Any], folder: Path | None
) -> None:
    if stored and stored[model]["sha256"] != models[model]["sha256"]:
        before, now = (
            f"{m[model]['name']} (SHA-256 {m[model]['sha256'][:8]})" for m in (stored, models)
        )
        raise InputError(
            f"{folder} holds a run with another model: the {model} is {before} there, not {now}. "
            f"Use another --out, or name the run's own with --{model}."
        )


def check_same(stored: Settings, wanted: Settings, folder: Path) -> None:
    if found := describe_differences(result_settings(stored), result_settings(wanted)):
        raise refusal(folder, found)


def refusal(folder: Path, found: list[str]) -> InputError:
    return InputError(
        f"{folder} holds a run with other settings: {'; '.join(found)}. "
        "Use another --out, or leave those settings out to resume it."
    )
