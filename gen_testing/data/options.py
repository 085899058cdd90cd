"""The keys of `[data]` that say how to read files whose content leaves a choice."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from gen_testing.utils.config_types import AnyCase, AsList, Section


def _check_range(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) != 2 or values[0] == values[1]:
        raise ValueError("must be the values of black and of white, such as [0, 4095]")
    return values


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("is not a text encoding; name one such as utf-8 or cp1251") from None
    return name


_Column = Annotated[
    str,
    StringConstraints(min_length=1, max_length=200),
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
]


class ReadOptions(Section):
    """A key that is None is detected from the files."""

    path_column: _Column | None = None  # a name, or a number counted from 1
    label_column: _Column | None = None
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    pixel_range: Annotated[tuple[float, ...], AsList, AfterValidator(_check_range)] | None = None
    background: Annotated[Literal["white", "black"], AnyCase] | None = None


DEFAULT_OPTIONS = ReadOptions()


def option_name(key: str) -> str:
    """Name a key in a message, with the flag that some commands have for it."""
    flag = key.replace("_", "-")
    return f"data.{key} in a config (--{flag} for scan, init, train and referee score)"
