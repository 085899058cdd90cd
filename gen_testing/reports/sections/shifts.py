"""The figures on how field photos differ from the labelled ones."""

from typing import Annotated

from pydantic import Field

from gen_testing.reports.figures import Figures
from gen_testing.reports.sections.base import THUMBNAILS
from gen_testing.runs.pooled_photos import PooledPhotos
from gen_testing.weaknesses.wording import describe_shift


class Shift(Figures):
    """How the field photos of a class differ from its labelled ones."""

    label: Annotated[int | None, Field(serialization_alias="class")]  # None for the whole
    class_name: str | None
    description: str
    words: list[str]  # as in the description, with "not" before those that fit fewer field photos
    photos: int
    labelled_photos: int
    examples: list[str]
    labelled_examples: list[str]


def list_shifts(pooled: PooledPhotos, *, is_trusted: bool) -> list[Shift]:
    """`is_trusted` is said of the referee."""
    found = pooled.find_shifts(is_trusted=is_trusted)
    shifts = []
    for shift in found:
        # The referee may have sorted a labelled photo into this class by mistake.
        labelled = [n for n in shift.labelled_rows if shift.label in (None, pooled.photos[n].label)]
        described = Shift(
            label=shift.label,
            class_name=None if shift.label is None else pooled.names[shift.label],
            description=describe_shift(shift, pooled.names, is_alone=len(found) == 1),
            words=shift.words,
            photos=len(shift.field_rows),
            labelled_photos=len(shift.labelled_rows),
            examples=pooled.list_images(shift.field_rows, THUMBNAILS),
            labelled_examples=pooled.list_images(labelled, THUMBNAILS),
        )
        shifts.append(described)
    return shifts
