"""Open field photos, of which all, some or none have labels."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, cast

from gen_testing.data.archives import Entry, file_entry, is_archive, open_tree
from gen_testing.data.classes import match_some_names, sort_class_names
from gen_testing.data.collection import ImageCollection, Item, list_items
from gen_testing.data.columns import keep_cells
from gen_testing.data.dataset import Cells, Listing
from gen_testing.data.field_labels import (
    ClassFolders,
    TableReading,
    find_class_folders,
    name_classes,
    read_table_labels,
    says_unlabelled,
)
from gen_testing.data.field_tables import FieldTable, read_field_table, read_tables_beside
from gen_testing.data.image_files import ImageConverter, is_image_file
from gen_testing.data.layouts import NearbyFiles, may_hold_labels
from gen_testing.data.named_datasets import DOWNLOAD
from gen_testing.data.npz import list_all_arrays
from gen_testing.data.opening import DataLike, is_path
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.data.path_tables import FileLookup
from gen_testing.data.pixel_tables import find_pixel_table
from gen_testing.data.python_datasets import (
    DatasetListing,
    IndexedDataSet,
    is_image_folder,
    list_dataset,
    name_dataset,
)
from gen_testing.data.python_images import MissingKeyError
from gen_testing.data.reader import TABLE_FILES, open_data
from gen_testing.data.table_files import read_table_text
from gen_testing.errors import InputError
from gen_testing.utils.formatting import list_some
from gen_testing.utils.log import note, warn
from gen_testing.utils.paths import is_file, is_folder

FOLDER_COLUMN = "folder"
_KINDS = "Name a folder or an archive of photos, a table of their paths, or an .npz."


@dataclass(frozen=True)
class FieldCollection(ImageCollection):
    """Field photos, with all that may label them once the classes are known.

    Attributes:
        folders: The folders above each photo, by its name, without outer ones that hold them all.
        may_have_class_folders: False if the user named a table, which then gives all labels.
        written: The labels of an array or a Python data set, by the photo's name.
        own_names: The classes in order, if that array or data set lists them.
    """

    tables: Sequence[FieldTable] = ()
    folders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    may_have_class_folders: bool = True
    written: Mapping[str, str] = field(default_factory=dict)
    own_names: tuple[str, ...] = ()


class _Row(NamedTuple):
    label: str
    cells: Cells


@contextmanager
def open_field(data: DataLike, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[ImageCollection]:
    """List all the photos, of every split, without labels. `label_field` adds those."""
    with ExitStack() as stack:
        if is_path(data, "field"):
            photos = _open_path(os.fspath(data), options, stack)
        else:
            photos = _open_dataset(cast(IndexedDataSet, data), options)
        rows = _read_tables(photos, [TableReading.of_nothing(table) for table in photos.tables])
        yield photos.with_items(_add_columns(photos, rows, {}))


def label_field(
    photos: ImageCollection,
    class_names: Sequence[str] | None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> ImageCollection:
    """Give a label to the photos that have one. A table's label comes before a folder's.

    Args:
        photos: From `open_field`, or from an earlier call of this function.
        class_names: The classes. With None, they are those that the photos' labels name.

    Raises:
        InputError: A written label names none of the classes.
    """
    assert isinstance(photos, FieldCollection)
    readings = [read_table_labels(table, class_names, options) for table in photos.tables]
    rows = _read_tables(photos, readings)
    labels = _read_written(photos, class_names)
    labels |= {name: row.label for name, row in rows.items() if row.label}
    has_own_classes = class_names is None and bool(labels)
    known = sorted(set(labels.values())) if has_own_classes else class_names
    class_folders: ClassFolders = {}
    if photos.may_have_class_folders:
        class_folders = find_class_folders(photos.folders.values(), known)
    for name, folders in photos.folders.items():
        classes = [class_folders[place] for place in enumerate(folders) if place in class_folders]
        if classes:
            labels.setdefault(name, classes[-1])
    items = _add_columns(photos, rows, class_folders)
    own_names = photos.own_names or sort_class_names(set(labels.values()))
    guessed = {item.name for item in items if item.has_referees_label}
    labels = {name: label for name, label in labels.items() if name not in guessed}

    if class_names is None:
        class_names = own_names
    elif guessed:
        note(f"{len(guessed):,} field photos count as unlabelled, since the referee labelled them.")
    else:
        _note_labels(photos, labels, class_names, class_folders, options)
    index = match_some_names(set(labels.values()), class_names)
    items = [item._replace(label=index.get(labels.get(item.name, ""))) for item in items]
    return replace(photos, items=items, class_names=tuple(class_names) or None)


def _open_path(place: str, options: ReadOptions, stack: ExitStack) -> FieldCollection:
    path = Path(place)
    name = path.name.lower()
    if place.startswith(DOWNLOAD):
        return _open_labelled(place, options, stack)
    if not is_file(path) and not is_folder(path):
        raise InputError(f"{path} does not exist. {_KINDS}")
    if is_file(path) and is_image_file(name):
        return _collect_files(place, [file_entry(path)], [], options)
    if is_file(path) and name.endswith((".npz", ".npy")):
        return _collect_listings(place, list_all_arrays(path, options), ImageConverter((), options))
    if is_file(path) and name.endswith(TABLE_FILES):
        text = read_table_text(path.parent, file_entry(path), options)
        if not find_pixel_table(path, text):
            nearby = NearbyFiles(path)
            table = read_field_table(path, text, nearby.find, options)
            nearby.note_guesses()
            files = {file.name: file for file in table.files}
            photos = _collect_files(place, list(files.values()), [table], options)
            return replace(photos, may_have_class_folders=False)
    elif is_folder(path) or is_archive(path):
        entries = stack.enter_context(open_tree(path, options.encoding))
        pictures = [entry for entry in entries if is_image_file(entry.name)]
        if not entries:
            raise InputError(f"{path} holds no files. {_KINDS}")
        if pictures and not any(entry.base == "dataset.json" for entry in entries):
            beside = list(filter(may_hold_labels, entries))
            tables = read_tables_beside(path, beside, FileLookup(entries), options)
            return _collect_files(place, pictures, tables, options)
    return _open_labelled(place, options, stack)


def _collect_files(
    place: str, files: list[Entry], tables: list[FieldTable], options: ReadOptions
) -> FieldCollection:
    items = list_items(files, None)
    folders = {item.name: tuple(item.name.split("/")[:-1]) for item in items}
    distinct = set(folders.values())
    while all(distinct) and len({parts[0] for parts in distinct}) == 1 < max(map(len, distinct)):
        folders = {name: parts[1:] for name, parts in folders.items()}
        distinct = set(folders.values())
    converter = ImageConverter(files, options)
    return FieldCollection(place, items, None, converter, tables=tables, folders=folders)


def _open_labelled(place: str, options: ReadOptions, stack: ExitStack) -> FieldCollection:
    """Open a format in which every image has a label, such as IDX files."""
    reader = stack.enter_context(open_data(place, None, options))
    listings = {str(split): listing for split, listing in reader.listings.items()}
    return _collect_listings(place, listings, reader.converter)


def _collect_listings(
    place: str, listings: Mapping[str, Listing], converter: ImageConverter
) -> FieldCollection:
    """Join the splits. Their keys keep their rows apart."""
    items: list[Item] = []
    labels: list[str] = []
    for key, listing in listings.items():
        items += list_items(listing.images, None, f"{key} " if len(listings) > 1 else "")
        labels += listing.labels
    names = next(filter(None, (listing.names for listing in listings.values())), None)
    return _with_written(FieldCollection(place, items, None, converter), labels, names)


def _open_dataset(data: IndexedDataSet, options: ReadOptions) -> FieldCollection:
    rows = _list_rows(data, options)
    items = list_items(rows.images, None)
    files = [item.content for item in items if isinstance(item.content, Entry)]
    converter = ImageConverter(files, options)
    photos = FieldCollection(name_dataset(data), items, None, converter, feed=rows.feed)
    photos = _with_written(photos, rows.labels, rows.names)
    if not is_image_folder(data):
        return photos
    # An ImageFolder calls every folder a class, also a date or a site.
    folders = {name: (folder,) for name, folder in photos.written.items()}
    return replace(photos, folders=folders, written={}, own_names=())


def _list_rows(data: IndexedDataSet, options: ReadOptions) -> DatasetListing:
    """A stated column that the rows lack is meant for the labelled data."""
    try:
        return list_dataset(data, options, with_labels=True)
    except MissingKeyError as error:
        if getattr(options, error.option) is None:
            raise
        others = options.model_copy(update={error.option: None})
        rows = _list_rows(data, others)
        if error.option == "path_column":
            return rows
        return rows._replace(labels=[None] * len(rows.images), names=None)


def _with_written(
    photos: FieldCollection, labels: Sequence[str | None], names: tuple[str, ...] | None
) -> FieldCollection:
    name_of = {str(number): name for number, name in enumerate(names or ())}
    pairs = zip(photos.items, labels, strict=True)
    written = {item.name: name_of.get(label, label) for item, label in pairs if label}
    return replace(photos, written=written, own_names=names or ())


def _read_written(photos: FieldCollection, names: Sequence[str] | None) -> dict[str, str]:
    labels = name_classes(list(photos.written.values()), names, photos.name)
    return {photo: label for photo, label in zip(photos.written, labels, strict=True) if label}


def _read_tables(photos: FieldCollection, readings: Sequence[TableReading]) -> dict[str, _Row]:
    """Return what the tables say of each photo, by its name."""
    rows: dict[str, _Row] = {}
    for table, (labels, places) in zip(photos.tables, readings, strict=True):
        cells = table.list_cells(without=places)
        for (number, _), file, label, others in zip(
            table.rows, table.files, labels, cells, strict=True
        ):
            earlier = rows.get(file.name, _Row("", ()))
            if label and earlier.label and label != earlier.label:
                raise InputError(
                    f"{table.table.name}, row {number}: {file.name} is {label!r} here, and "
                    f"{earlier.label!r} in another row. Give each photo one label."
                )
            rows[file.name] = _Row(label or earlier.label, earlier.cells + others)
    return rows


def _add_columns(
    photos: FieldCollection, rows: Mapping[str, _Row], class_folders: ClassFolders
) -> list[Item]:
    """Give each photo its table's cells, and its folder unless the table has such a column."""
    folder_of = {}
    for name, folders in photos.folders.items():
        others = [part for depth, part in enumerate(folders) if (depth, part) not in class_folders]
        folder_of[name] = "/".join(others)
    has_subfolders = len(set(folder_of.values())) > 1
    items = []
    for item in photos.items:
        cells = keep_cells(rows[item.name].cells) if item.name in rows else ()
        if has_subfolders and FOLDER_COLUMN not in dict(cells):
            cells += keep_cells([(FOLDER_COLUMN, folder_of[item.name])])
        items.append(item._replace(columns=cells))
    return items


def _note_labels(
    photos: FieldCollection,
    labels: Mapping[str, str],
    class_names: Sequence[str],
    class_folders: ClassFolders,
    options: ReadOptions,
) -> None:
    """Say how many photos have labels, and which folders beside class folders are no classes."""
    unlabelled = [item.name for item in photos.items if item.name not in labels]
    if labels:
        note(f"{len(photos) - len(unlabelled):,} of {len(photos):,} field photos have labels.")
    elif options.label_column and photos.tables:
        note(f"The field photos have no labels in a column {options.label_column!r}.")
    depths = {depth for depth, _ in class_folders}
    others = Counter(
        folder
        for name in unlabelled
        for depth, folder in enumerate(photos.folders.get(name, ()))
        if depth in depths and not says_unlabelled(folder)
    )
    if photos.may_have_class_folders and not labels:
        folders = {folder for parts in photos.folders.values() for folder in parts}
        alike = sorted(match_some_names(folders, class_names))
        if alike:
            note(
                f"Note: folders such as {alike[0]!r} are not taken for classes, since they may "
                "as well be cameras or sites. To label the photos, name a table with labels."
            )
    if others:
        warn(
            f"the field photos in {list_some(sorted(others), 3)} count as unlabelled, since no "
            "class has such a name. If they show none of the classes, move them away."
        )
