"""The `[referee]` section of a config."""

import os
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.utils.config_types import Section, Share

DEFAULT_TEXT_MODEL = "google/siglip-base-patch16-224"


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
    min_score: Share = 0.8  # from which a candidate is estimated valid

    @property
    def is_named(self) -> bool:
        return bool(self.file or self.members)

    def accepts(self, score: float | None) -> bool:
        return score is not None and score >= self.min_score
