"""Images that need not have labels: one file, a folder, an archive or an array."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.archives import Entry, file_entry, is_archive, open_tree
from gen_testing.data.dataset import Listing, Split
from gen_testing.data.decoding import decode, natural_shape, warn_if_dark
from gen_testing.data.image_files import ImageConverter, is_image_file
from gen_testing.data.layouts import list_tree, may_hold_labels
from gen_testing.data.named_datasets import DOWNLOAD
from gen_testing.data.npz import unlabelled_images
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.data.reader import DataReader, open_data
from gen_testing.errors import InputError
from gen_testing.utils.paths import is_file, is_folder


class LoadedImages(NamedTuple):
    ids: list[str]  # file names, or row numbers
    images: NDArray[np.uint8]
    labels: NDArray[np.int64] | None
    names: tuple[str, ...] | None


class ImageRequest(NamedTuple):
    """None stands for what suits the images."""

    names: Sequence[str] | None
    size: int | None
    channels: int | None
    fit: str
    options: ReadOptions = DEFAULT_OPTIONS


class ImageList(NamedTuple):
    """Images that are not decoded yet."""

    images: NDArray[np.uint8] | Sequence[Entry]
    converter: ImageConverter
    labels: NDArray[np.int64] | None = None
    names: tuple[str, ...] | None = None
    training: "ImageList | None" = None  # if the images are the test split of data with both


def load_images(place: str, wanted: ImageRequest, *, unlabelled: bool = False) -> LoadedImages:
    """Decode the images of `open_images`."""
    with open_images(place, wanted.names, wanted.options, unlabelled=unlabelled) as listed:
        images, size, channels = listed.images, wanted.size, wanted.channels
        listing = Listing(images, ())
        if not (size and channels):
            natural = natural_shape(listing)
            size, channels = size or natural[0], channels or natural[1]
        every_row = range(len(images))
        pixels, rows = decode(listing, every_row, size, channels, wanted.fit, listed.converter)
    warn_if_dark(pixels)
    ids = [str(row) if isinstance(images, np.ndarray) else images[row].name for row in rows]
    labels = None if listed.labels is None else listed.labels[rows]
    return LoadedImages(ids, pixels, labels, listed.names)


@contextmanager
def open_images(
    place: str, names: Sequence[str] | None, options: ReadOptions, *, unlabelled: bool = False
) -> Iterator[ImageList]:
    """List images with or without labels. Of data with several splits, these are the test ones."""
    with ExitStack() as stack:
        images = _list_unlabelled(place, options, stack, regardless=unlabelled)
        if images is not None:
            files = () if isinstance(images, np.ndarray) else images
            yield ImageList(images, ImageConverter(files, options))
            return
        try:
            reader = stack.enter_context(open_data(place, names, options))
            splits = {split: _list_split(reader, split) for split in reader.listings}
        except InputError as error:
            if unlabelled or not is_folder(Path(place)):
                raise
            raise InputError(f"{error} If the images have no labels, pass --unlabelled.") from error
        listed = splits.pop(reader.held_out_split)
        yield (
            ImageList(*listed[:2]) if unlabelled else listed._replace(training=splits.get("train"))
        )


def _list_split(reader: DataReader, split: Split) -> ImageList:
    listing, index = reader.listings[split], reader.class_indices(split)
    labels = np.array([index[label] for label in listing.labels], dtype=np.int64)
    return ImageList(listing.images, reader.converter, labels, reader.names)


def _list_unlabelled(
    place: str, options: ReadOptions, stack: ExitStack, *, regardless: bool
) -> NDArray[np.uint8] | Sequence[Entry] | None:
    """Return the images if they have no labels or, with `regardless`, if they are plain files."""
    path = Path(place)
    if is_file(path) and is_image_file(path.name):
        return [file_entry(path)]
    if is_file(path) and path.suffix.lower() in (".npz", ".npy"):
        return unlabelled_images(path, options, regardless=regardless)
    if place.startswith(DOWNLOAD) or not (is_archive(path) if is_file(path) else is_folder(path)):
        return None
    with ExitStack() as opened:
        entries = opened.enter_context(open_tree(path, options.encoding))
        pictures = [entry for entry in entries if is_image_file(entry.name)]
        if not entries:
            raise InputError(f"{path} holds no files. Name the folder or archive with the images.")
        is_flat = len({entry.folder for entry in pictures}) == 1
        if not pictures or not (
            regardless or (is_flat and not _has_labels(path, entries, options))
        ):
            return None
        stack.push(opened.pop_all())
        return pictures


def _has_labels(root: Path, entries: list[Entry], options: ReadOptions) -> bool:
    """A CSV file is meant to label the images. Other files may hold captions or class names."""
    files = [entry for entry in entries if may_hold_labels(entry)]
    if any(e.base.endswith((".csv", ".tsv")) for e in files) or any(
        entry.base == "dataset.json" for entry in entries
    ):
        return True
    with suppress(InputError), redirect_stderr(io.StringIO()):  # they are read again, with notes
        return bool(files and list_tree(root, entries, options))
    return False
