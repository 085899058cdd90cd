"""Open a path or a Python data set as an `ImageCollection`."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.archives import Entry, file_entry, is_archive, open_tree
from gen_testing.data.classes import sort_class_names
from gen_testing.data.collection import ImageCollection, Item, list_items
from gen_testing.data.dataset import Listing, Listings, Split
from gen_testing.data.image_files import ImageConverter, is_image_file
from gen_testing.data.layouts import list_tree, may_hold_labels
from gen_testing.data.named_datasets import DOWNLOAD
from gen_testing.data.npz import unlabelled_images
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.data.python_datasets import (
    IndexedDataSet,
    check_dataset,
    list_dataset,
    name_dataset,
)
from gen_testing.data.reader import DataReader, open_data
from gen_testing.errors import InputError
from gen_testing.utils.log import note, warn
from gen_testing.utils.paths import PathLike, is_file, is_folder

DataLike = PathLike | IndexedDataSet


def is_path(data: object, argument: str = "data") -> TypeGuard[PathLike]:
    """Return whether `data` is a path and not a data set. Stop if it is neither."""
    if isinstance(data, str | os.PathLike):
        return True
    check_dataset(data, argument)
    return False


@contextmanager
def open_collection(
    data: DataLike,
    names: Sequence[str] | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    unlabelled: bool | None = None,
) -> Iterator[ImageCollection]:
    """List images with or without labels. Of data with several splits, these are the test ones.

    Args:
        names: The classes and their order. By default the data's own.
        unlabelled: The command's flag of that name, or None if it has none.
    """
    if not is_path(data):
        yield _collect_dataset(
            cast(IndexedDataSet, data), names, options, unlabelled=bool(unlabelled)
        )
        return
    place = os.fspath(data)
    with ExitStack() as stack:
        images = _list_unlabelled(place, options, stack, regardless=bool(unlabelled))
        if images is not None:
            files = () if isinstance(images, np.ndarray) else images
            yield ImageCollection(
                place, list_items(images, None), None, ImageConverter(files, options)
            )
            return
        try:
            reader = stack.enter_context(open_data(place, names, options))
            for split in reader.listings:
                reader.read_labels(split)
        except InputError as error:
            if unlabelled is not False or not is_folder(Path(place)):
                raise
            raise InputError(f"{error} If the images have no labels, pass --unlabelled.") from error
        collection = collect(reader)
        if unlabelled:
            yield collection.without_labels()
            return
        guessed = sum(item.has_referees_label for item in collection.items)
        if guessed:
            warn(
                f"The referee, not a person, gave {guessed:,} of the labels in {place}, so some "
                "may be wrong. They were exported for training: test on other photos."
            )
        yield collection


def collect(reader: DataReader) -> ImageCollection:
    """Return the held-out images of labelled data, with any training split beside them."""
    split = reader.held_out_split
    has_both = split == "test" and "train" in reader.listings
    training = _list_split(reader, "train", "training ") if has_both else []
    items = _list_split(reader, split, "")
    return ImageCollection(str(reader.path), items, reader.names, reader.converter, training)


def _collect_dataset(
    data: IndexedDataSet, names: Sequence[str] | None, options: ReadOptions, *, unlabelled: bool
) -> ImageCollection:
    """Return a data set's rows. If only some of them have labels, the others are left out."""
    name = name_dataset(data)
    rows = list_dataset(data, options, with_labels=not unlabelled)
    items = list_items(rows.images, None)
    converter = ImageConverter([i.content for i in items if isinstance(i.content, Entry)], options)
    collection = ImageCollection(name, items, None, converter, feed=rows.feed)
    labels = [label for label in rows.labels if label is not None]
    if not labels:
        return collection
    if len(labels) < len(items):
        note(
            f"Note: {len(items) - len(labels):,} of {len(items):,} rows have no label, and are "
            "left out. To use all the images without their labels, pass unlabelled=True."
        )
    names = tuple(names or rows.names or sort_class_names(set(labels)))
    listings: Listings = {"test": Listing([], labels, rows.names)}
    numbers = DataReader(Path(name), listings, names).read_labels("test")
    with_label = [item for item, label in zip(items, rows.labels, strict=True) if label is not None]
    pairs = zip(with_label, numbers, strict=True)
    labelled = [item._replace(label=number) for item, number in pairs]
    return replace(collection, items=labelled, class_names=names)


def _list_split(reader: DataReader, split: Split, prefix: str) -> list[Item]:
    listing = reader.listings[split]
    items = list_items(listing.images, reader.read_labels(split), prefix)
    return [item._replace(columns=listing.cells.get(item.name, ())) for item in items]


def _list_unlabelled(
    place: str, options: ReadOptions, stack: ExitStack, *, regardless: bool
) -> NDArray[np.uint8] | Sequence[Entry] | None:
    """Return the images if they have no labels or, with `regardless`, if they are plain files."""
    path = Path(place)
    if is_file(path) and is_image_file(path.name):
        return [file_entry(path)]
    if is_file(path) and path.suffix.lower() in (".npz", ".npy"):
        return unlabelled_images(path, options, regardless=regardless)
    is_tree = is_archive(path) if is_file(path) else is_folder(path)
    if place.startswith(DOWNLOAD) or not is_tree:
        return None
    with ExitStack() as opened:
        entries = opened.enter_context(open_tree(path, options.encoding))
        pictures = [entry for entry in entries if is_image_file(entry.name)]
        if not entries:
            raise InputError(f"{path} holds no files. Name the folder or archive with the images.")
        is_flat = len({entry.folder for entry in pictures}) == 1
        if not pictures:
            return None
        if not regardless and (not is_flat or _has_labels(path, entries, options)):
            return None
        stack.push(opened.pop_all())
        return pictures


def _has_labels(root: Path, entries: list[Entry], options: ReadOptions) -> bool:
    """A CSV file is meant to label the images. Other files may hold captions or class names."""
    files = [entry for entry in entries if may_hold_labels(entry)]
    if any(entry.base.endswith((".csv", ".tsv")) for entry in files):
        return True
    if any(entry.base == "dataset.json" for entry in entries):
        return True
    with suppress(InputError), redirect_stderr(io.StringIO()):  # they are read again, with notes
        return bool(files and list_tree(root, entries, options))
    return False
