"""Images that need not have labels: one file, a folder, an archive or an array."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.archives import Entry, file_entry, is_archive, open_tree
from gen_testing.data.dataset import Listing
from gen_testing.data.decoding import decode, natural_shape, warn_if_dark
from gen_testing.data.image_files import ImageConverter, is_image_file
from gen_testing.data.layouts import list_tree, may_hold_labels
from gen_testing.data.named_datasets import DOWNLOAD
from gen_testing.data.npz import unlabelled_images
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.data.reader import open_data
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


def load_images(place: str, wanted: ImageRequest, *, unlabelled: bool = False) -> LoadedImages:
    """Of labelled data with several splits, the test images."""
    path = Path(place)
    if is_file(path) and is_image_file(path.name):
        return _read([file_entry(path)], wanted)
    if is_file(path) and path.suffix.lower() in (".npz", ".npy"):
        if (images := unlabelled_images(path, wanted.options, regardless=unlabelled)) is not None:
            return _read(images, wanted)
    elif not place.startswith(DOWNLOAD) and (
        is_archive(path) if is_file(path) else is_folder(path)
    ):
        with open_tree(path, wanted.options.encoding) as entries:
            pictures = [entry for entry in entries if is_image_file(entry.name)]
            is_flat = len({entry.folder for entry in pictures}) == 1
            if pictures and (unlabelled or (is_flat and not _has_labels(path, entries, wanted))):
                return _read(pictures, wanted)
    try:
        with open_data(place, wanted.names, wanted.options) as source:
            listing = source.listings[source.held_out_split]
            number = source.class_indices(source.held_out_split)
            labels = np.array([number[label] for label in listing.labels], dtype=np.int64)
            found = _read(listing.images, wanted, None if unlabelled else labels, source.converter)
            return found._replace(names=None if unlabelled else source.names)
    except InputError as error:
        if unlabelled or not is_folder(path):
            raise
        raise InputError(f"{error} If the images have no labels, pass --unlabelled.") from error


def _has_labels(root: Path, entries: list[Entry], wanted: ImageRequest) -> bool:
    """A CSV file is meant to label the images. Other files may hold captions or class names."""
    files = [entry for entry in entries if may_hold_labels(entry)]
    if any(e.base.endswith((".csv", ".tsv")) for e in files) or any(
        entry.base == "dataset.json" for entry in entries
    ):
        return True
    with suppress(InputError), redirect_stderr(io.StringIO()):  # they are read again, with notes
        return bool(files and list_tree(root, entries, wanted.options))
    return False


def _read(
    images: NDArray[np.uint8] | Sequence[Entry],
    wanted: ImageRequest,
    labels: NDArray[np.int64] | None = None,
    converter: ImageConverter | None = None,
) -> LoadedImages:
    listing, size, channels = Listing(images, ()), wanted.size, wanted.channels
    if not (size and channels):
        natural = natural_shape(listing)
        size, channels = size or natural[0], channels or natural[1]
    files = () if isinstance(images, np.ndarray) else images
    converter = converter or ImageConverter(files, wanted.options)
    pixels, rows = decode(listing, range(len(images)), size, channels, wanted.fit, converter)
    warn_if_dark(pixels)
    ids = [str(row) if isinstance(images, np.ndarray) else images[row].name for row in rows]
    return LoadedImages(ids, pixels, None if labels is None else labels[rows], None)
