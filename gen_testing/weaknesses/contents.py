"""What is known of photos beyond their pixels: the words that fit them, and their table's cells."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Marks = NDArray[np.int8]  # 1 where it applies, −1 where it does not, and 0 where that is unknown

_MIN_PHOTOS = 10  # with one value, which no id and no free text reaches
_MAX_VALUES = 30  # of a column: the commonest
_MAX_COLUMNS = 30
_MAX_LENGTH = 60  # of a heading or a value
_MAX_CODES = 12  # a column with more distinct numbers is a measurement
_TAIL_SHARES = (0.1, 0.33)


class Content(NamedTuple):
    """A word or a cell's value, with the phrases for the photos that have it and for the others."""

    place: int  # its column of `Contents.marks`
    phrase: str  # such as "that are under water"
    other_phrase: str
    word: str | None = None
    column: str | None = None
    value: str | None = None
    mark: int = 1  # −1 for the photos that lack it

    def negate(self) -> "Content":
        return self._replace(phrase=self.other_phrase, other_phrase=self.phrase, mark=-self.mark)


@dataclass(frozen=True)
class Contents:
    items: Sequence[Content]
    marks: Marks  # photos × items

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Contents":
        return Contents(self.items, self.marks[rows])

    def join(self, other: "Contents") -> "Contents":
        """Add further items of the same photos."""
        added = [item._replace(place=item.place + len(self.items)) for item in other.items]
        return Contents([*self.items, *added], np.hstack([self.marks, other.marks]))


def mark_columns(rows: Sequence[Mapping[str, str]]) -> Contents:
    """Return the common values of each column, or the ends of a column of measurements."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for row, cells in enumerate(rows):
        for heading, cell in cells.items():
            if cell:
                columns[heading][row] = cell
    items: list[Content] = []
    marks = [np.zeros((len(rows), 0), np.int8)]
    for heading in filter(_can_be_shown, columns):
        cells_by_row = columns[heading]
        splits = list(_split_column(heading, list(cells_by_row.values())))
        if not splits:
            continue
        marked = np.zeros((len(rows), len(splits)), np.int8)
        for number, split in enumerate(splits):
            marked[list(cells_by_row), number] = np.where(split.is_inside, 1, -1)
            phrases = (split.phrase, split.other_phrase)
            items.append(Content(len(items), *phrases, column=heading, value=split.value))
        marks.append(marked)
        if len(marks) > _MAX_COLUMNS:
            break
    return Contents(items, np.hstack(marks))


class _Split(NamedTuple):
    value: str
    phrase: str
    other_phrase: str
    is_inside: NDArray[np.bool_]


def _split_column(heading: str, cells: Sequence[str]) -> Iterator[_Split]:
    counts = Counter(cells)
    numbers = np.array([_to_number(cell) for cell in cells])
    is_numeric = np.isfinite(numbers).all()
    if is_numeric and len(counts) > _MAX_CODES:
        is_id = len(counts) == len(cells) and (numbers == numbers.round()).all()
        if not is_id:
            yield from _split_numbers(heading, numbers)
    for value, count in counts.most_common(_MAX_VALUES):
        if _MIN_PHOTOS <= count < len(cells) and _can_be_shown(value):
            is_inside = np.array([cell == value for cell in cells])
            yield _Split(
                value, f'whose {heading} is "{value}"', f"with another {heading}", is_inside
            )


def _split_numbers(heading: str, numbers: NDArray[np.float64]) -> Iterator[_Split]:
    for sign, bound, others in ((1, "at most", "higher"), (-1, "at least", "lower")):
        signed = sign * numbers
        order = signed.argsort(kind="stable")
        for share in _TAIL_SHARES:
            last = order[int(share * len(order))]
            value = f"{bound} {numbers[last]:.12g}"
            phrase = f"whose {heading} is {value}"
            yield _Split(value, phrase, f"whose {heading} is {others}", signed <= signed[last])


def _to_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _can_be_shown(text: str) -> bool:
    return len(text) <= _MAX_LENGTH and text.isprintable()
