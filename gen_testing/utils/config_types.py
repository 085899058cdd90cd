"""The base of every config section, and the kinds of value that several share."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from gen_testing.utils.ranges import Ranges

MAX_PSI = 3


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _check_psi(value: float) -> float:
    if not 0 < value <= MAX_PSI:
        raise ValueError(f"is out of range: ψ must be in (0, {MAX_PSI}], such as 0.6 or 1.4")
    return value


def _as_list(value: object) -> object:
    """Let one value, or text with commas, stand for a list."""
    if isinstance(value, str):
        return value.replace(",", " ").replace(";", " ").split()
    return [value] if isinstance(value, int | float) else value


AsList = BeforeValidator(_as_list)
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Centre = Annotated[Literal["global", "class"], AnyCase]
Integers = Annotated[Ranges, PlainValidator(Ranges.parse), PlainSerializer(str)]
Psi = Annotated[float, AfterValidator(_check_psi)]
Share = Annotated[float, Field(ge=0, le=1)]
