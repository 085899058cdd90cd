"""Reading the cells of a votes file. Each InputError here is the cause of one bad row."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gen_testing.errors import InputError, suggest
from gen_testing.runs.votes import FIRST_OTHER_LABEL, Item
from gen_testing.utils.csv_tables import normalize_cell
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.votes import ANSWER_WORDS, ORIGINS

_YES = ("yes", "true", "x")
_NO = ("no", "false")
_WHOLE = re.compile(r"([0-9]{1,15})(?:[.,]0+)?")  # a spreadsheet may turn 3 into 3.0 or 3,00
_ID = re.compile(r"[xq][0-9a-f]{15}(?![0-9a-f])")  # a candidate's id, or a blind id
_ANSWER_KEYS = ("choices", "value", "label", "labels")  # of Label Studio, Zooniverse and MTurk


class ImageFinder:
    """Finds the image whose id stands anywhere in a cell, such as a file name or an address."""

    def __init__(self, annotations: Annotations) -> None:
        self._items = {name: Item(image) for name, image in annotations.images_by_id.items()}
        blind = [*self._items.values(), *(Item(image, 0) for image in annotations.checks)]
        self._items |= {item.blind_id: item for item in blind}

    def find(self, cell: str) -> set[Item]:
        return {
            self._items[name] for name in _ID.findall(normalize_cell(cell)) if name in self._items
        }

    def read(self, cell: str) -> Item:
        if not cell:
            raise InputError("it has an answer but no id. Fill that in, or delete the row.")
        items = self.find(cell)
        shown = cell if len(cell) <= 80 else f"...{cell[-77:]}"
        if len(items) > 1:
            raise InputError(f"{shown!r} names several images. Give each a row of its own.")
        if not items:
            raise InputError(
                f"the id {shown!r} is no candidate of these runs. Name every run that the images "
                "came from."
            )
        return items.pop()


class AnswerReader:
    """Reads a name first, as written and then loosely; else none, unsure or an index.

    A name is that of a class, or one of `other_labels`: a model's labels outside the classes.
    A class is also known by its name in `data_names`, such as a WordNet id.
    """

    def __init__(
        self,
        names: tuple[str, ...],
        other_labels: Mapping[int, str] | None = None,
        data_names: Sequence[str] = (),
    ) -> None:
        self.other_labels = other_labels or {}
        self._names = names
        self._all_names = {**dict(enumerate(names)), **self.other_labels}
        spellings = dict.fromkeys([*self._all_names.items(), *enumerate(data_names)])
        self._exact = {name: label for label, name in spellings}
        self._loose: dict[str | int | None, list[int]] = defaultdict(list)
        self._spaced: dict[str, list[int]] = defaultdict(list)
        for label, name in spellings:
            for spelling in {normalize_cell(name), _parse_integer(name)} - {None}:
                self._loose[spelling].append(label)
            self._spaced[_strip_punctuation(name)].append(label)

    def read(self, cell: str) -> int:
        text = normalize_cell(cell)
        matches = self._classes_named(cell)
        if not matches and text not in ANSWER_WORDS and _parse_integer(text) is None:
            text = _strip_punctuation(cell)  # Appen turns "Ankle boot" into ankle_boot
            matches = self._spaced.get(text, []) if text else []
        if len(set(matches)) > 1:
            meant = " or ".join(repr(self._all_names[label]) for label in matches)
            raise InputError(f"the answer {cell!r} could be {meant}. Write it exactly.")
        if matches:
            return matches[0]
        if text in ANSWER_WORDS:
            return ANSWER_WORDS[text]
        index = _parse_integer(normalize_cell(cell))
        if index is not None and index < len(self._names):
            return index
        if index is not None:
            hint = f"The indices are 0-{len(self._names) - 1}."
        else:
            hint = suggest(text, [*list(self._exact)[:1000], "none", "unsure"])[:200]
        raise InputError(f"the answer {cell[:80]!r} is no class, index, none or unsure. {hint}")

    def read_short_list(self, cell: str) -> tuple[int, ...] | None:
        labels = []
        for word in cell.split():
            label = _parse_integer(word)
            if label is None or len(self._names) <= label < FIRST_OTHER_LABEL:
                raise InputError(
                    f"its short_list {cell[:80]!r} is no list of class indices. Restore or "
                    "empty it."
                )
            labels.append(label)
        return tuple(labels) or None

    def unwrap(self, cell: str) -> str:
        """Return the answer inside a cell of JSON, as platforms write, or else the cell."""
        if cell in self._exact or not cell.startswith(("[", "{")):
            return cell
        try:
            answers = list(_iter_answers(json.loads(cell)))
        except (ValueError, RecursionError):
            return cell
        if len(answers) > 1:
            listed = ", ".join(repr(answer[:40]) for answer in answers[:5])
            raise InputError(f"it has several answers: {listed}. Keep one.")
        return answers[0] if answers else ""

    def reads_most_of(self, cells: Sequence[str]) -> bool:
        """Whether a column with these cells could be the answer column."""
        commonest = Counter(cells).most_common(20)
        readable = sum(count for cell, count in commonest if self._is_readable(cell))
        return 2 * readable > sum(count for _, count in commonest)

    def is_index(self, cell: str) -> bool:
        """Whether a readable cell is a class index, and no class name."""
        return _parse_integer(normalize_cell(cell)) is not None and not self._classes_named(cell)

    def is_name_and_other_index(self, cell: str) -> bool:
        """Whether a readable cell is one class's name and another's index, as "1" may be."""
        number = _parse_integer(normalize_cell(cell))
        return number is not None and number < len(self._names) and number != self.read(cell)

    def _classes_named(self, cell: str) -> list[int]:
        if cell in self._exact:
            return [self._exact[cell]]
        text = normalize_cell(cell)
        return self._loose.get(text) or self._loose.get(_parse_integer(text)) or []

    def _is_readable(self, cell: str) -> bool:
        try:
            self.read(self.unwrap(cell))
        except InputError:
            return False
        return True


def parse_origin(cell: str) -> str:
    if normalize_cell(cell) not in ORIGINS:
        raise InputError(f"{cell[:80]!r} is no origin. {suggest(cell, ORIGINS)}")
    return normalize_cell(cell)


def parse_round(cell: str) -> int:
    number = _parse_integer(normalize_cell(cell))
    if number is None or number not in (1, 2):
        raise InputError(f"{cell[:80]!r} is no round. Write 1, or 2 for settling a dispute.")
    return number


def parse_excluded(cell: str) -> bool:
    word = normalize_cell(cell)
    if word in _YES or _parse_integer(word) == 1:
        return True
    if word in _NO or _parse_integer(word) == 0:
        return False
    raise InputError(f"excluded is {cell[:80]!r}. Write yes or no, or leave it empty.")


def _parse_integer(text: str) -> int | None:
    match = _WHOLE.fullmatch(text)
    return int(match[1]) if match else None


def _strip_punctuation(text: str) -> str:
    return " ".join(re.sub(r"[_/-]", " ", normalize_cell(text)).split())


def _iter_answers(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for element in value:
            yield from _iter_answers(element)
    elif isinstance(value, dict):
        keys = [key for key in _ANSWER_KEYS if key in value]
        if keys:
            yield from _iter_answers(value[keys[0]])
        elif all(isinstance(is_ticked, bool) for is_ticked in value.values()):
            yield from (name for name, is_ticked in value.items() if is_ticked)
        else:
            yield from _iter_answers(list(value.values()))
    elif value not in (None, ""):
        yield str(value).strip()
