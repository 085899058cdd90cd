"""Read tables about field photos. Unlike a table of labelled data, they need only the paths."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gen_testing.data import columns
from gen_testing.data.archives import Entry, is_missing, missing_entry
from gen_testing.data.columns import NoLabelsError
from gen_testing.data.dataset import Cells
from gen_testing.data.image_files import is_image_file
from gen_testing.data.options import ReadOptions
from gen_testing.data.path_tables import FileLookup, Find, find_path_table, read_rows
from gen_testing.data.splits import note_left_out, split_named
from gen_testing.data.table_files import LabelTable, read_table_text, table_with_header
from gen_testing.errors import InputError
from gen_testing.utils.log import note, warn

_TITLE_LINES = 20


class FieldTable(NamedTuple):
    """A table's rows, without the column of paths."""

    table: LabelTable
    rows: list[columns.Row]
    files: list[Entry]  # one for each row
    stated_at: int | None  # the column that `label_column` names, if the table has it

    def list_cells(self, without: Collection[int] = ()) -> Iterator[Cells]:
        """Yield each row's cells, apart from those in these columns."""
        headings = columns.name_other_columns(self.table, without)
        for _, cells in self.rows:
            yield columns.keep_cells((heading, cells[at]) for at, heading in headings.items())


def read_field_table(name: Path, text: str, find: Find, options: ReadOptions) -> FieldTable:
    table = _find_single_column(name, text) or find_path_table(name, text, find, options)
    if options.path_column and _find_column(table, options.path_column) is None:
        options = options.model_copy(update={"path_column": None})  # it is meant for other data
    rows, path_at = read_rows(table, find, options)
    stated_at = _find_column(table, options.label_column)
    label_places = [stated_at] if stated_at is not None else []
    label_places += columns.find_columns(table, columns.LABEL_COLUMNS)
    split_places = columns.find_columns(table, ["split"])

    files = []
    for number, cells in rows:
        path = cells[path_at].replace("\\", "/")
        if not path:
            raise InputError(f"{name}, row {number}: it has no path. Add one.")
        split = split_named(cells[split_places[0]]) if split_places else None
        label = cells[label_places[0]] if label_places else ""
        try:
            files.append(find(path, split, label) or missing_entry(path))
        except InputError as error:
            raise InputError(f"{name}, row {number}: {error}") from None

    # A column without a heading is never kept, and the others keep their numbers.
    header = list(table.header)
    header[path_at] = ""
    table = replace(table, header=header)
    return FieldTable(table, rows, files, None if stated_at == path_at else stated_at)


def read_tables_beside(
    root: Path, files: list[Entry], lookup: FileLookup, options: ReadOptions
) -> list[FieldTable]:
    """Return those of a folder's or an archive's tables that name some of its photos."""
    tables = []
    for entry in files:
        is_list = entry.base.endswith(".txt")  # these may hold anything
        try:
            table = _read_beside(root, entry, lookup, options)
        except NoLabelsError as error:
            if not is_list:
                warn(f"a table beside the field photos is not used. {error}")
            continue
        missing = [file.name for file in table.files if is_missing(file)]
        if len(missing) < len(table.files):
            note(f"{entry.name} is read with the field photos.")
            note_left_out(missing, f"{entry.name} names them and they do not exist")
            tables.append(table)
        elif not is_list:
            warn(f"{table.table.name} names none of the photos, such as {missing[0]!r}.")
    return tables


def read_cells_beside(
    root: Path, files: list[Entry], lookup: FileLookup, options: ReadOptions
) -> dict[str, Cells]:
    """Return what tables without labels say of the images in class folders, by their names."""
    cells: dict[str, Cells] = {}
    for entry in files:
        with suppress(InputError):  # the user has been told that they give no labels
            table = _read_beside(root, entry, lookup, options)
            cells |= zip((file.name for file in table.files), table.list_cells(), strict=True)
    return cells


def _read_beside(root: Path, entry: Entry, lookup: FileLookup, options: ReadOptions) -> FieldTable:
    def find(name: str, split: str | None, label: str) -> Entry | None:
        return lookup.find(name, entry.folder, split or split_named(entry.parts[-1]), label)

    text = read_table_text(root, entry, options)
    return read_field_table(root / entry.name, text, find, options)


def _find_column(table: LabelTable, name: str | None) -> int | None:
    if name is None:
        return None
    try:
        return columns.find_named_column(table, name, "label_column")
    except NoLabelsError:
        return None


def _find_single_column(name: Path, text: str) -> LabelTable | None:
    """Return the table if it holds nothing but paths, with or without a heading."""
    if name.suffix.lower() == ".jsonl":
        return table_with_header(name, text, bool)
    lines = [(number, line.strip().strip('"')) for number, line in enumerate(text.split("\n"), 1)]
    rows = [(number, [line]) for number, line in lines if line and not line.startswith("```")]
    start = [line for _, (line,) in rows[:_TITLE_LINES]]
    first = next((at for at, line in enumerate(start) if is_image_file(line)), None)
    if first is not None and any(separator in start[first] for separator in ",;\t|"):
        return None
    for at, line in enumerate(start[:first]):
        if columns.column_key(line) in columns.PATH_COLUMNS:
            return LabelTable(name, [line], partial(iter, rows[at + 1 :]), len(rows))
    if first == 0 and is_image_file(rows[-1][1][0]):
        return LabelTable(name, ["1"], partial(iter, rows), len(rows), has_header=False)
    return None
