"""The `[referee]` section of a config."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.errors import InputError
from gen_testing.utils.config_types import Section, Share
from gen_testing.utils.paths import as_path, is_folder
from gen_testing.utils.user_code import HUB, resolve_spec

FITTED_REFEREE = "photo_referee"  # the key of a run's `meta` that holds one
TEXT = "text"  # in place of a file
DEFAULT_TEXT_MODEL = "google/siglip-base-patch16-224"

Descriptions = Mapping[str, str] | str | Sequence[str]  # by class, or each as NAME=TEXT
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


def is_text_spec(spec: object) -> bool:
    """Whether it is `text` or `text:MODEL`."""
    return isinstance(spec, str) and spec.partition(":")[0].lower() == TEXT


def is_none_spec(spec: object) -> bool:
    """Whether it is `none`, which asks for a scan without a referee."""
    return isinstance(spec, str) and spec.lower() == "none"


def resolve_referee_spec(spec: str, folder: Path = Path()) -> str:
    return spec if is_text_spec(spec) else resolve_spec(spec, folder)


def resolve_text_model(name: str, folder: Path = Path()) -> str:
    """Return a name on Hugging Face as it is, and a folder's path from any working directory."""
    path = folder / as_path(name)
    is_path = is_folder(path) or name.startswith((".", "~")) or name.count("/") != 1
    return str(path.absolute()) if is_path else name.removeprefix(HUB)


def read_descriptions(given: Descriptions | None) -> dict[str, str] | None:
    if isinstance(given, Mapping):
        return dict(given)
    entries = [given] if isinstance(given, str) else list(given or ())
    for entry in entries:
        if "=" not in entry:
            raise InputError(
                f"--describe is {entry!r}. Give a class and its description, as in "
                '--describe "ng=a cracked tile".'
            )
    pairs = (entry.partition("=") for entry in entries)
    return {name.strip(): text for name, _, text in pairs} or None


def _as_members(value: Any) -> Any:
    """A member is a name, or a table like [classifier]."""
    items = value if isinstance(value, list | tuple) else [value]
    return [{"file": os.fspath(i)} if isinstance(i, str | os.PathLike) else i for i in items]


def _with_files(members: tuple[ClassifierOptions, ...]) -> tuple[ClassifierOptions, ...]:
    if not all(member.file for member in members):
        raise ValueError("must give each member a file")
    return members


class RefereeOptions(Section):
    file: str | None = None
    members: Annotated[
        tuple[ClassifierOptions, ...],
        Field(max_length=16),
        BeforeValidator(_as_members),
        AfterValidator(_with_files),
    ] = ()
    guide: str | None = None  # leads the guided probe, so that the referee only screens its finds
    min_score: Share = 0.8  # from which a candidate is estimated valid
    # Of the text referee:
    model: _Text = DEFAULT_TEXT_MODEL
    descriptions: dict[str, _Text] = Field(default={}, max_length=100_000)  # by class

    @model_validator(mode="before")
    @classmethod
    def _split_text_spec(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not is_text_spec(values.get("file")):
            return values
        _, _, model = values["file"].partition(":")
        return values | {"file": TEXT} | ({"model": model} if model else {})

    @property
    def is_text(self) -> bool:
        return self.file == TEXT

    @property
    def is_named(self) -> bool:
        return bool(self.file or self.members)

    def accepts(self, score: float | None) -> bool:
        return score is not None and score >= self.min_score


def require_names(names: Sequence[str], options: RefereeOptions, advice: str = "") -> None:
    """Refuse classes that the text referee can know nothing of, where no image has a label."""
    if list(names) == list(map(str, range(len(names)))) and not options.descriptions:
        raise InputError(
            "The classifier's labels are only numbers, and the text referee judges by names. Give "
            "them in the model's order with --labels, or say what each looks like with --describe."
            + advice
        )
