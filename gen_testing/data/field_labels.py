"""Decide which columns and folders label field photos, and which only describe them.

Numbered folders are classes only if every class has one, since cameras and months are numbered too.
One class's name among three or more folders is not a class either. A column with a doubtful
heading, or with none, holds labels only if it names classes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gen_testing.data import columns
from gen_testing.data.classes import are_numbers, match_names, match_some_names
from gen_testing.data.field_tables import FieldTable
from gen_testing.data.folders import is_only_a_split_name
from gen_testing.data.options import ReadOptions, option_name
from gen_testing.data.splits import words_of
from gen_testing.errors import InputError, suggest
from gen_testing.utils.log import note

# What people write for a photo that has no label yet, without case and punctuation.
_NO_LABEL = {
    *("", "na", "nan", "none", "null", "tbd", "todo", "unknown", "unsure", "unsorted"),
    *("unlabeled", "unlabelled", "unclassified", "nolabel", "new", "inbox"),
}
# Columns that hold labels in some data sets, and something else in others.
_BROAD_COLUMNS = ("category", "target")  # labels if they name or number a class
_DOUBTFUL_COLUMNS = ("level", "grade", "tag", "y")  # labels only if they name one
_SOURCE_WORDS = {
    *("batch", "cam", "camera", "day", "dcim", "device", "images", "line", "location", "photos"),
    *("run", "session", "shift", "site", "station", "week"),
}


ClassFolders = dict[tuple[int, str], str]  # from a folder's depth and name to its class


class TableReading(NamedTuple):
    labels: list[str]  # for each row a class's name, or ""
    places: list[int]  # the columns that hold them

    @classmethod
    def of_nothing(cls, field: FieldTable) -> "TableReading":
        return cls([""] * len(field.rows), [])


def read_table_labels(
    field: FieldTable, names: Sequence[str] | None, options: ReadOptions
) -> TableReading:
    """Return the labels in a table. With `names`, they are spelt as those are."""
    at = field.stated_at
    if at is None and options.label_column:
        return TableReading.of_nothing(field)
    if at is None:
        at = _choose_column(field, names)
    if at is None:
        return _read_one_hot(field, names)
    labels = name_classes(_read_column(field, at), names, field.table.name)
    places = columns.find_label_copies(field.table, field.rows, at)
    return TableReading(labels, places)


def name_classes(labels: Sequence[str], names: Sequence[str] | None, place: object) -> list[str]:
    """Return the class that each label names or numbers, or "" if it says that there is none."""
    written = set(labels)
    if names is None:
        is_signed = written == {"-1", "1"}  # some data sets number their two classes so
        return [label if is_signed or not _is_blank(label) else "" for label in labels]
    index = match_some_names(written - {""}, names)
    others = {label for label in written - index.keys() if not _is_blank(label)}
    if not index and are_numbers(others) and all(0 <= int(n) < len(names) for n in others):
        index = {label: int(label) for label in others}
    unknown = sorted(others - index.keys())
    if unknown:
        odd = max(unknown, key=lambda label: not label.isdecimal() or int(label[:18]) >= len(names))
        raise InputError(
            f"{place} has the label {odd[:100]!r}, which is none of the {len(names):,} classes. "
            "Correct it, leave it blank if the class is not known, or remove the photo if it "
            f"shows none of them. {suggest(odd, names[:30])}"
        )
    return [names[index[label]] if label in index else "" for label in labels]


def find_class_folders(
    folders: Iterable[tuple[str, ...]], names: Sequence[str] | None
) -> ClassFolders:
    """Return the class of each folder that stands for one."""
    levels = defaultdict(set)
    for parts in folders:
        for depth, part in enumerate(parts):
            levels[depth].add(part)
    classes: ClassFolders = {}
    for depth, level in sorted(levels.items()):
        splits = set(filter(is_only_a_split_name, level))
        if len(splits) > 1:  # a lone "train" may be a class
            level -= splits
        named = _guess_classes(level) if names is None else _match_folders(level, names)
        classes |= {(depth, folder): name for folder, name in named.items()}
        if classes and names is None:
            break
    return classes


def says_unlabelled(name: str) -> bool:
    return columns.column_key(name) in _NO_LABEL


def _is_blank(label: str) -> bool:
    return label == "-1" or says_unlabelled(label)


def _read_column(field: FieldTable, at: int) -> list[str]:
    return columns.clean_labels([cells[at] for _, cells in field.rows])


def _choose_column(field: FieldTable, names: Sequence[str] | None) -> int | None:
    """Return the column of labels. One with a doubtful heading, or none, must name a class."""
    table = field.table

    def names_a_class(at: int) -> bool:
        cells = set(_read_column(field, at))
        return names is not None and bool(match_some_names(cells - {""}, names))

    if not table.has_header:
        places = [at for at, heading in enumerate(table.header) if heading and names_a_class(at)]
        if len(places) > 1:
            raise InputError(
                f"{table.name} has no header, and several columns may hold the labels. Give the "
                f"number of one as {option_name('label_column')}."
            )
        return places[0] if places else None
    header = list(table.header)
    for at in columns.find_columns(table, _BROAD_COLUMNS + _DOUBTFUL_COLUMNS):
        is_broad = columns.column_key(header[at]) in _BROAD_COLUMNS
        has_numbers = are_numbers(set(_read_column(field, at)) - {""})
        if names_a_class(at) or (is_broad and (names is None or has_numbers)):
            continue
        if names is not None:
            note(
                f"Note: the column {header[at]!r} of {table.name} names no class, so it is not "
                f"read as labels. If it holds them, set {option_name('label_column')}."
            )
        header[at] = ""
    return columns.choose_label_column(replace(table, header=header), field.rows)


def _read_one_hot(field: FieldTable, names: Sequence[str] | None) -> TableReading:
    """Read the columns of 0 and 1 whose headings are classes, if there are any."""
    table = field.table
    index = match_some_names(set(table.header) - {""}, names) if names and table.has_header else {}
    header = [heading if heading in index else "" for heading in table.header]
    places = [at for at, heading in enumerate(header) if heading]
    marked = [
        (number, [cell or "0" for cell in cells])
        for number, cells in field.rows
        if any(columns.as_mark(cells[at]) for at in places)
    ]
    one_hot = columns.read_one_hot(replace(table, header=header), marked)
    if one_hot is None:
        return TableReading.of_nothing(field)
    label_of = {number: label for (number, _), label in zip(marked, one_hot[0], strict=True)}
    labels = [label_of.get(number, "") for number, _ in field.rows]
    return TableReading(name_classes(labels, names, table.name), places)


def _match_folders(level: set[str], names: Sequence[str]) -> dict[str, str]:
    """Match folders that stand side by side. One site among many may bear a class's name."""
    index = match_some_names(level, names)
    level = {folder for folder in level if folder in index or not says_unlabelled(folder)}
    if are_numbers(level):  # cameras and months are numbered too, so every class must be there
        numbers = match_names(level, names) or match_names(level, list(map(str, range(len(names)))))
        index = numbers if numbers and len(numbers) == len(names) else {}
    elif are_numbers(index) or (len(index) == 1 and len(level) > 2):
        index = {}
    return {folder: names[number] for folder, number in index.items()}


def _guess_classes(level: set[str]) -> dict[str, str]:
    """Take folders for classes, unless their names are those of dates, cameras or batches."""
    level = {folder for folder in level if not says_unlabelled(folder)}
    if len(level) < 2:
        return {}
    if are_numbers(level):
        is_classes = level == set(map(str, range(len(level))))
    else:
        stems = [re.sub(r"\d+", " ", folder) for folder in level]
        words = [set(words_of(stem)) for stem in stems]
        is_classes = len(set(stems)) > 1 and not all(not w or w & _SOURCE_WORDS for w in words)
    return {folder: folder for folder in level} if is_classes else {}
