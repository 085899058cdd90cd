"""Read tables that give a label for each image file, and find those files.

A row's split comes from its `split` cell, the table's name or the image's folder. If several files
fit a row, the one in the table's split is taken, or else the one in the training split.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gen_testing.data import columns
from gen_testing.data.archives import Entry, missing_entry
from gen_testing.data.columns import NoLabelsError, Row
from gen_testing.data.dataset import Cells
from gen_testing.data.image_files import is_image_file
from gen_testing.data.options import ReadOptions, option_name
from gen_testing.data.splits import TRAIN, note_left_out, split_of_path, words_of
from gen_testing.data.table_files import LabelTable, table_with_header, table_without_header
from gen_testing.errors import InputError
from gen_testing.utils.csv_tables import normalize_cell
from gen_testing.utils.log import note

Find = Callable[[str, str | None, str], Entry | None]  # from a path, a split and a label

_TRIED_ROWS = 20  # to tell whether a column names files
_TOTALS = ("total", "totals", "sum", "grandtotal")
_MASK_WORDS = {"annotations", "mask", "masks", "segmentation", "segmentations", "trimaps"}


class TableRow(NamedTuple):
    number: int
    split: str | None  # if the table has a column for it
    entry: Entry
    label: str
    cells: Cells  # the others


class TableLabels(NamedTuple):
    name: Path
    rows: list[TableRow]
    classes: list[str]  # in the order of one-hot columns; otherwise empty


def read_path_table(name: Path, text: str, find: Find, options: ReadOptions) -> TableLabels:
    table = find_path_table(name, text, find, options)
    rows, path_at = read_rows(table, find, options)
    labels, classes, label_places = _read_labels(table, rows, path_at, options)
    headings = columns.name_other_columns(table, {path_at, *label_places})
    labelled = []
    unlabelled = []
    for (number, cells), label, split in zip(
        rows, labels, columns.read_splits(table, rows), strict=True
    ):
        path = cells[path_at].replace("\\", "/")
        if path and not label and classes:
            unlabelled.append(path)
            continue
        if not path or not label:
            lacking = "label" if path else "path"
            raise InputError(f"{name}, row {number}: it has no {lacking}. Add one.")
        try:
            entry = find(path, split, label) or missing_entry(path)
        except InputError as error:
            raise InputError(f"{name}, row {number}: {error}") from None
        others = columns.keep_cells((heading, cells[at]) for at, heading in headings.items())
        labelled.append(TableRow(number, split, entry, label, others))
    note_left_out(unlabelled, f"{name.name} marks no class for them")
    return TableLabels(name, labelled, classes)


def read_rows(table: LabelTable, find: Find, options: ReadOptions) -> tuple[list[Row], int]:
    """Return the rows that stand for images, and the index of the column of paths."""
    rows = list(table.rows())
    if not rows:
        raise NoLabelsError(f"{table.name} has no rows. Add one for each image.")
    path_at = _choose_path_column(table, rows, find, options)
    last_path = rows[-1][1][path_at]
    if len(rows) > 1 and columns.column_key(last_path) in _TOTALS and not find(last_path, None, ""):
        rows.pop()  # or a spreadsheet's sum of the labels would become a class
    return rows, path_at


def drop_duplicates(tables: Sequence[TableLabels]) -> list[TableLabels]:
    """Keep each image's first row, and refuse an image that has two labels."""
    first: dict[str, tuple[Path, TableRow]] = {}
    for table in tables:
        for row in table.rows:
            name, earlier = first.setdefault(row.entry.name, (table.name, row))
            if earlier.label != row.label:
                where = "further up" if name == table.name else f"in {name}"
                raise InputError(
                    f"{table.name}, row {row.number}: {row.entry.name} is {row.label!r} here, and "
                    f"{earlier.label!r} {where}. Give each image one label."
                )
    return [t._replace(rows=[r for r in t.rows if first[r.entry.name][1] is r]) for t in tables]


def find_path_table(name: Path, text: str, find: Find, options: ReadOptions) -> LabelTable:
    def has(cells: list[str], stated: str | None, usual: Sequence[str]) -> bool:
        wanted = [columns.column_key(stated)] if stated else usual
        return len(cells) > 1 and not set(map(columns.column_key, cells)).isdisjoint(wanted)

    def has_paths(cells: list[str]) -> bool:
        return has(cells, options.path_column, columns.PATH_COLUMNS)

    def has_labels(cells: list[str]) -> bool:
        return has(cells, options.label_column, columns.LABEL_COLUMNS)

    def is_row(cells: list[str]) -> bool:
        return any(map(is_image_file, cells)) or _names_a_file(cells[0], find)

    is_json = name.suffix.lower() == ".jsonl"
    table = (
        (None if is_json else table_without_header(name, text, is_row))
        or table_with_header(name, text, lambda cells: has_paths(cells) and has_labels(cells))
        or table_with_header(name, text, has_paths)
        or table_with_header(name, text, lambda cells: sum(map(bool, cells)) > 1)
    )
    if table is None:
        raise NoLabelsError(
            f"{name} has no header row with the columns path, label. Add one at its top."
        )
    return table


def _names_a_file(cell: str, find: Find) -> bool:
    with suppress(InputError):
        return bool(cell and find(cell.replace("\\", "/"), None, ""))
    return True  # several files


def _choose_path_column(
    table: LabelTable, rows: list[Row], find: Find, options: ReadOptions
) -> int:
    if options.path_column:
        return columns.find_named_column(table, options.path_column, "path_column")
    if not table.has_header:
        return next((at for at, cell in enumerate(rows[0][1]) if is_image_file(cell)), 0)
    places = columns.find_columns(table, columns.PATH_COLUMNS)
    if not places:
        raise columns.missing_column_error(table, "path", "path_column")
    # A row number called "id" gives way to a column of file names.
    places.sort(key=lambda at: not is_image_file(rows[0][1][at]))
    tried = rows[:: max(len(rows) // _TRIED_ROWS, 1)]
    naming = (at for at in places if any(_names_a_file(cells[at], find) for _, cells in tried))
    return next(naming, places[0])


def _read_labels(
    table: LabelTable, rows: list[Row], path_at: int, options: ReadOptions
) -> tuple[list[str], list[str], list[int]]:
    """Return each row's label, the classes in order if each has a column, and the columns read."""
    at: int | None
    if options.label_column:
        at = columns.find_named_column(table, options.label_column, "label_column")
    elif table.has_header:
        at = columns.choose_label_column(table, rows)
    else:
        is_path_last = 0 < path_at == len(table.header) - 1
        at = 0 if is_path_last else path_at + 1
        if len(table.header) > 2:
            note(
                f"Note: {table.name} has no header, so column {at + 1} was taken for the label. "
                f"If it is another, give its number as {option_name('label_column')}."
            )
    if at is not None:
        labels = columns.clean_labels([cells[at] for _, cells in rows])
        if not any(labels):
            raise NoLabelsError(f"{table.name} has no label in its column {table.header[at]!r}.")
        return labels, [], columns.find_label_copies(table, rows, at)
    one_hot = columns.read_one_hot(table, rows)
    if one_hot:
        labels, classes = one_hot
        marked = set(classes)
        return labels, classes, [at for at, name in enumerate(table.header) if name in marked]
    raise columns.missing_column_error(table, "label", "label_column")


class FileLookup:
    """Finds images by full path, path from another machine, file name, or name without ending."""

    def __init__(self, entries: list[Entry]) -> None:
        self._by_name = {entry.name: entry for entry in entries}
        self.guessed_training_folder: str | None = None

    @cached_property
    def _by_tail(self) -> dict[str, list[Entry]]:
        """The images, indexed by every suffix of their path, with and without the ending."""
        index = defaultdict(list)
        for entry in self._by_name.values():
            if is_image_file(entry.name):
                parts = normalize_cell(entry.name).split("/")
                for start in range(len(parts)):
                    tail = "/".join(parts[start:])
                    index[tail].append(entry)
                    index[tail.rpartition(".")[0]].append(entry)
        return index

    def find(self, name: str, folder: str, split: str | None, label: str) -> Entry | None:
        """Return the named file. The table's `folder`, `split` and `label` resolve ambiguity."""
        name = re.sub(r"^(\./)+", "", name)
        if folder + name in self._by_name:
            return self._by_name[folder + name]
        files = self._by_tail.get(normalize_cell(name)) or self._find_by_suffix(name, folder)
        if len(files) > 1:
            files = self._by_tail.get(normalize_cell(f"{label}/{name}")) or files
        if len(files) > 1 and any("images" in words_of(entry.folder) for entry in files):
            files = _prefer(files, lambda entry: not _MASK_WORDS & set(words_of(entry.folder)))
        files = _prefer(files, lambda entry: entry.name.startswith(folder))
        if split:
            files = _prefer(files, lambda entry: split_of_path(entry.folder) == split)
        if split is None or split in TRAIN:
            chosen = _prefer(files, lambda entry: split_of_path(entry.folder) in TRAIN)
            if split is None and len(chosen) < len(files):
                self.guessed_training_folder = chosen[0].folder
            files = chosen
        # Kaggle ships some sets twice, in folders that differ only in case.
        if len({normalize_cell(entry.name) for entry in files}) > 1:
            raise InputError(
                f"{name!r} could be {files[0].name} or {files[-1].name}. Write its folder and its "
                "ending into the table, or move the table into the folder that it is for."
            )
        return files[0] if files else None

    def _find_by_suffix(self, name: str, folder: str) -> list[Entry]:
        """Match "/content/data/cat/1.png" to "cat/1.png", but never to "dog/1.png"."""
        parts = normalize_cell(name).split("/")
        for start in range(1, min(len(parts), 64)):
            tail = "/".join(parts[start:])
            for path in (normalize_cell(folder) + tail, tail):
                if path in self._by_normalized_name:
                    return [self._by_normalized_name[path]]
        return []

    @cached_property
    def _by_normalized_name(self) -> dict[str, Entry]:
        return {
            normalize_cell(name): entry
            for name, entry in self._by_name.items()
            if is_image_file(name)
        }


def _prefer(entries: list[Entry], is_likely: Callable[[Entry], bool]) -> list[Entry]:
    return entries if len(entries) < 2 else list(filter(is_likely, entries)) or entries
