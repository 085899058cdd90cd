"""What `rank`, `explain` and `crosscheck` leave in a run, for the report and the panel."""

import json
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field

from gen_testing.errors import InputError, newer_format_error, writing_to
from gen_testing.utils.log import note
from gen_testing.utils.paths import is_file, prepare_file
from gen_testing.utils.text_files import read_text
from stylegan2_ada.atomic import write_atomically

FOLDER = "analysis"
VERSION = 1
MAX_MIB = 256
Picture = Annotated[str, Field(pattern=r"^data:image/png;base64,[A-Za-z0-9+/=]*$")]


class Stored(BaseModel):
    version: int = VERSION


class Ranked(BaseModel):
    id: str
    image: str
    predicted: int
    predicted_name: str | None = None  # older files have none
    score: float
    instability: float | None
    margin: float


class Ranking(Stored):
    method: str
    selection: str | None
    checkpoints: list[str]
    notes: list[str]
    metrics: dict[str, float | int | None] | None
    ranking: list[Ranked]


class Side(BaseModel):
    """Why one image got its label."""

    label: int
    name: str | None = None  # of that label; older files have none
    measure: str
    pixels: int  # in the minimal set
    size: float
    deletion: float | None
    pruned: float
    warnings: list[str]
    image: Picture
    heat: Picture
    minimal: Picture


class Explanation(Stored):
    id: str
    settings: dict[str, str | int | None]
    candidate: Side
    source: Side | None


class Finding(BaseModel):
    runtime: str
    kind: Literal["inconsistency", "nan", "crash", "hang"]
    against: str | None
    layer: str | None = None
    operator: str | None = None
    alone: bool = False  # that layer diverges by itself, too
    detail: str
    images: int
    example: str  # an image's id
    difference: float | None = None
    d_mad: float | None = None
    d_class: int | None = None
    mutations: list[str] = []
    script: str = ""


class RuntimeRow(BaseModel):
    name: str
    status: Literal["ok", "skipped", "crash", "hang"]
    detail: str = ""
    misread: int | None = None
    nan: int | None = None


class PairRow(BaseModel):
    first: str
    second: str
    difference: float
    d_mad: float
    d_class: int
    inconsistent: int


class SometimesMisread(BaseModel):
    id: str
    runtimes: list[str]


class Mutants(BaseModel):
    made: int
    amplifying: int
    original_acc: float
    best_acc: float
    rules: dict[str, tuple[int, int]]  # uses, and how many amplified


class Crosscheck(Stored):
    ok: bool
    classifier: str
    images: int
    always_misread: int
    sometimes_misread: list[SometimesMisread]
    runtimes: list[RuntimeRow]
    pairs: list[PairRow]
    findings: list[Finding]
    mutants: Mutants | None


_Result = TypeVar("_Result", bound=Stored)
_PLACES: dict[type[Stored], str] = {
    Ranking: "rank",
    Crosscheck: "crosscheck",
    Explanation: "explain",
}


def place(run: Path, kind: type[Stored], key: str = "result") -> Path:
    return run / FOLDER / _PLACES[kind] / f"{key}.json"


def can_store(run: Path, kind: type[Stored], *, has_out: bool) -> bool:
    """Whether the run can keep the result. If not, that is an error unless --out takes it."""
    try:
        prepare_file(place(run, kind))
    except InputError as error:
        if not has_out:
            raise InputError(f"{error} To write the result elsewhere, pass --out.") from error
        note(f"Note: {run} cannot be written to, so its report will not show this result.")
        return False
    return True


def write(path: Path, result: Stored) -> None:
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, result.model_dump_json().encode(), durable=False)


def read(path: Path, kind: type[_Result]) -> _Result | None:
    if not is_file(path):
        return None
    text = read_text(path, MAX_MIB)
    try:
        values = json.loads(text)
        version = values["version"]
        if version <= VERSION:
            return kind.model_validate(values)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged. Delete it; `gen-testing {_PLACES[kind]}` writes it again."
        ) from error
    raise newer_format_error(path, version, VERSION)


def unreadable(run: Path) -> list[str]:
    """Return an error message for each stored result that cannot be read."""
    messages = []
    for kind in _PLACES:
        for path in sorted(place(run, kind).parent.glob("*.json")):
            try:
                read(path, kind)
            except InputError as error:
                messages.append(str(error))
    return messages


def explained(run: Path) -> set[str]:
    """The ids of the candidates that have an explanation."""
    return {path.stem for path in place(run, Explanation).parent.glob("x*.json")}
