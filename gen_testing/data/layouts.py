"""Decide whether tables or folders label the images of a folder or an archive.

All tables are read, except those of predictions, such as a sample submission. They win over the
folders' names, unless they label few of the images.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gen_testing.data.archives import Entry, file_entry, is_missing, open_tree
from gen_testing.data.columns import NoLabelsError
from gen_testing.data.dataset import Cells, Listings
from gen_testing.data.field_tables import read_cells_beside
from gen_testing.data.folders import FolderLabels, label_by_folder, note_folder_reading
from gen_testing.data.image_files import is_image_file
from gen_testing.data.options import ReadOptions
from gen_testing.data.path_tables import FileLookup, TableLabels, drop_duplicates, read_path_table
from gen_testing.data.pixel_tables import find_pixel_table, list_pixel_table
from gen_testing.data.splits import (
    TEST,
    TRAIN,
    LabelledFile,
    apply_split_lists,
    group_by_split,
    note_left_out,
    split_named,
    split_of_path,
    words_of,
)
from gen_testing.data.table_files import read_table_text
from gen_testing.errors import InputError
from gen_testing.utils.formatting import list_some
from gen_testing.utils.log import note, warn
from gen_testing.utils.paths import is_file

TABLE_ENDINGS = (".csv", ".tsv", ".jsonl")
_LIST_WORDS = {"annotations", "groundtruth", "gt", "labels", *TRAIN, *TEST}
_OUTPUT_WORDS = {"submission", "prediction", "predictions", "preds"}  # these hold no true labels


def may_hold_labels(entry: Entry) -> bool:
    """Return whether the name is that of a table, or of a text file such as val_annotations.txt."""
    if not entry.base.endswith((*TABLE_ENDINGS, ".txt")):
        return False
    words = set(words_of(entry.parts[-1]))
    if entry.base.endswith(".txt") and (not words & _LIST_WORDS or any(map(str.isdecimal, words))):
        return False  # train_0001.txt belongs to one image
    return not words & _OUTPUT_WORDS


class NearbyFiles:
    """Finds the images of a table that the user named.

    Paths count from the table's folder or the working one. Failing both, the table's folder is
    searched.
    """

    def __init__(self, table: Path) -> None:
        self._folder = table.parent
        self._split = split_named(table.stem)
        self._lookup: FileLookup | None = None

    def find(self, name: str, split: str | None, label: str) -> Entry | None:
        if is_file(self._folder / name):
            return file_entry(self._folder / name, os.path.normpath(name))
        if is_file(Path(name)):
            return file_entry(Path(name), name)
        if self._lookup is None:
            with open_tree(self._folder) as entries:
                self._lookup = FileLookup(entries)
        return self._lookup.find(name, "", split or self._split, label)

    def note_guesses(self) -> None:
        if self._lookup:
            _note_guessed_folder(self._lookup)


def list_table(path: Path, options: ReadOptions) -> Listings:
    """Read a table that the user named."""
    text = read_table_text(path.parent, file_entry(path), options)
    pixels = find_pixel_table(path, text)
    if pixels:
        return list_pixel_table(pixels, options)
    files = NearbyFiles(path)
    (table,) = drop_duplicates([read_path_table(path, text, files.find, options)])
    files.note_guesses()
    rows = [LabelledFile(row.split or "train", row.entry, row.label) for row in table.rows]
    listings = group_by_split(rows, _find_class_order([table], rows))
    return _with_cells(listings, {row.entry.name: row.cells for row in table.rows})


def list_tree(root: Path, entries: list[Entry], options: ReadOptions) -> Listings:
    """Label the images by the tables among `entries`, or else by their folders."""
    pictures = [entry for entry in entries if is_image_file(entry.name)]
    files = list(filter(may_hold_labels, entries))
    if not pictures:
        return _list_pixel_tables(root, files, options)
    folders = label_by_folder(pictures)
    lookup = FileLookup(entries)
    try:
        read = _read_tables(root, files, lookup, options)
        cells = {row.entry.name: row.cells for _, table in read for row in table.rows}
        listings = _list_by_tables(root, entries, read, lookup, folders)
        if listings:
            return _with_cells(listings, cells)
    except InputError as error:
        if not folders.rows or options.label_column or options.path_column:
            raise
        if not isinstance(error, NoLabelsError):  # the table may overrule the folders
            raise InputError(
                f"{error} To take the classes from the folders, move the table out of {root}."
            ) from error
        warn(f"the classes are taken from the folders, not from a table. {error}")
        cells = read_cells_beside(root, files, lookup, options)
    if not folders.rows:
        raise InputError(
            f"The images of {root} are not in class folders. Put them in one folder per "
            "class, or name a CSV file with the columns path and label."
        )
    note_folder_reading(folders, entries)
    listings = group_by_split(apply_split_lists(root, entries, folders.rows, options))
    return _with_cells(listings, cells)


def _with_cells(listings: Listings, cells: Mapping[str, Cells]) -> Listings:
    return {split: listing._replace(cells=cells) for split, listing in listings.items()}


def _list_pixel_tables(root: Path, files: list[Entry], options: ReadOptions) -> Listings:
    splits: Listings = {}
    unlabelled = []
    for entry in files:
        table = find_pixel_table(root / entry.name, read_table_text(root, entry, options))
        if table:
            try:
                listings = list_pixel_table(table, options)
            except NoLabelsError as error:
                unlabelled.append(error)
                continue
            if splits.keys() & listings.keys():
                raise InputError(f"{root} holds several tables of pixels. Name one of them.")
            splits |= listings
    if unlabelled and not splits:
        raise unlabelled[0]
    return dict(sorted(splits.items(), reverse=True))  # the training split first


def _list_by_tables(
    root: Path,
    entries: list[Entry],
    read: list[tuple[Entry, TableLabels]],
    lookup: FileLookup,
    folders: FolderLabels,
) -> Listings:
    """List the images by their tables. Return {} if none applies, and raise if one is unusable."""
    if not read:
        return {}
    # Beside a table of the training split, one that names no split is about something else.
    splits = {table.name: _find_row_splits(table, entry) for entry, table in read}
    has_training = any(split in TRAIN for each in splits.values() for split in each or ())
    tables = [table for _, table in read if splits[table.name] or not has_training]
    split_of = {
        id(row): split
        for table in tables
        for row, split in zip(table.rows, splits[table.name] or (), strict=False)
    }
    tables = drop_duplicates(tables)
    rows = [
        LabelledFile(split_of.get(id(row), "train"), row.entry, row.label)
        for table in tables
        for row in table.rows
    ]
    rows, names = _name_numbers_by_folders(rows, folders)
    rows = _add_rows_of_folders(tables[0].name, rows, folders)
    if set(rows) == set(folders.rows) and not names:
        return {}  # the tables only repeat what the folders say

    used = [table.name.relative_to(root).as_posix() for table in tables]
    note(f"The labels are read from {list_some(used, 3)}.")
    kept = {table.name for table in tables}
    note_left_out([e.name for e, t in read if t.name not in kept], "tables that name no split")
    _note_guessed_folder(lookup)
    labelled = {row.entry.name for row in rows}
    note_left_out(
        [e.name for e in entries if is_image_file(e.name) and e.name not in labelled], "in no table"
    )
    return group_by_split(rows, names or _find_class_order(tables, rows))


def _read_tables(
    root: Path, files: list[Entry], lookup: FileLookup, options: ReadOptions
) -> list[tuple[Entry, TableLabels]]:
    """Return the tables that have labels and name some of the images.

    Raises:
        NoLabelsError: There are tables, but none seems to be meant as the images' labels.
        InputError: A table is broken, and it or another one seems to be.
    """
    read = []
    errors: list[NoLabelsError] = []
    broken: list[InputError] = []
    naming_images: set[str] = set()
    for entry in files:

        def find(name: str, split: str | None, label: str, entry: Entry = entry) -> Entry | None:
            image = lookup.find(name, entry.folder, split or _split_of_table(entry), label)
            if image:
                naming_images.add(entry.name)
            return image

        is_list = entry.base.endswith(".txt")  # these often hold class names, or only file names
        try:
            table = read_path_table(
                root / entry.name, read_table_text(root, entry, options), find, options
            )
        except NoLabelsError as error:
            if not is_list:
                errors.append(error)
            continue
        except InputError as error:
            is_named_so = not is_list and _LIST_WORDS & set(words_of(entry.parts[-1]))
            if is_named_so or entry.name in naming_images:
                raise
            broken.append(error)
            continue
        if not all(is_missing(row.entry) for row in table.rows):
            read.append((entry, table))
        elif table.rows and not is_list:
            errors.append(
                NoLabelsError(
                    f"{table.name} names none of the images, such as {table.rows[0].entry.name!r}. "
                    "Check its paths."
                )
            )
    if broken:
        raise broken[0] if read else NoLabelsError(str(broken[0]))
    if errors and not read:
        raise errors[0]
    return read


def _split_of_table(entry: Entry) -> str | None:
    return split_named(entry.parts[-1]) or split_of_path(entry.folder)


def _find_row_splits(table: TableLabels, entry: Entry) -> Sequence[str] | None:
    """Return each row's split, from its cell, the table's name, or its image's folder."""
    if table.rows[0].split:
        return [row.split or "train" for row in table.rows]
    split = _split_of_table(entry)
    if split:
        return [split] * len(table.rows)
    present = {row.entry.folder for row in table.rows if not is_missing(row.entry)}
    by_folder = {folder: split_of_path(folder) for folder in present}
    if all(by_folder.values()):
        return [by_folder.get(row.entry.folder) or "train" for row in table.rows]
    return None


def _name_numbers_by_folders(
    rows: list[LabelledFile], folders: FolderLabels
) -> tuple[list[LabelledFile], list[str] | None]:
    """Where the tables number the classes that the folders name, use those names in that order."""
    numbers = {row.label for row in rows}
    if not all(re.fullmatch("[0-9]{1,9}", label) for label in numbers):
        return rows, None
    folder_of = {row.entry.name: row.label for row in folders.rows}
    names: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if row.entry.name in folder_of:
            names[row.label].add(folder_of[row.entry.name])
    name_of = {number: min(each) for number, each in names.items() if len(each) == 1}
    if not len(numbers) == len(set(name_of.values())) == len(set(folder_of.values())):
        return rows, None
    ordered = [name_of[number] for number in sorted(numbers, key=int)]
    rows = [row._replace(label=name_of[row.label]) for row in rows]
    is_usual = ordered == sorted(ordered) or all(map(str.isdecimal, ordered))
    return rows, None if is_usual else ordered


def _add_rows_of_folders(
    table: Path, rows: list[LabelledFile], folders: FolderLabels
) -> list[LabelledFile]:
    """Add the images that only their folders label, if those are the tables' classes."""
    named = {row.entry.name for row in rows}
    rest = [row for row in folders.rows if row.entry.name not in named]
    labels = {row.label for row in rows}
    classes = {row.label for row in folders.rows}
    if labels <= classes:
        table_splits = {row.split for row in rows}
        is_subset = len(table_splits) > 1  # the tables choose the images of each split
        return rows + [row for row in rest if not (is_subset and row.split in table_splits)]
    touched = {row.label for row in folders.rows if row.entry.name in named}
    lacks_training = not any(row.split in TRAIN for row in rows)
    if sum(row.label in touched for row in rest) > len(rows) or (
        lacks_training and any(row.split in TRAIN for row in rest)
    ):
        raise NoLabelsError(
            f"{table} labels only {len(rows):,} of the images, and with other classes than the "
            "folders, such as "
            f"{min(labels - classes)!r}. To use that table, name it as the data."
        )
    return rows


def _find_class_order(tables: list[TableLabels], rows: list[LabelledFile]) -> list[str] | None:
    """Return the order of one-hot columns, without those that are never marked."""
    used = {row.label for row in rows}
    order = [name for name in dict.fromkeys(c for t in tables for c in t.classes) if name in used]
    return order if len(order) == len(used) else None


def _note_guessed_folder(lookup: FileLookup) -> None:
    folder = lookup.guessed_training_folder
    if folder:
        note(
            f"Note: several folders have files of the names in the table, and those in {folder} "
            "were taken. For others, write their folder into the table."
        )
