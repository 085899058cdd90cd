"""Images that need not have labels: one file, a folder, an archive or an array."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.classes import numbered
from gen_testing.data.dataset import Listing
from gen_testing.data.decoding import decode, natural_shape
from gen_testing.data.npz import unlabelled_images
from gen_testing.data.pictures import is_picture
from gen_testing.data.source import open_data
from gen_testing.data.standard import DOWNLOAD
from gen_testing.data.trees import Entry, file_entry, is_archive, open_tree
from gen_testing.errors import InputError
from gen_testing.paths import is_file, is_folder


class Loose(NamedTuple):
    ids: list[str]  # file names, or row numbers
    images: NDArray[np.uint8]
    labels: NDArray[np.int64] | None
    names: tuple[str, ...] | None


class Wanted(NamedTuple):
    """None stands for what suits the images."""

    names: Sequence[str] | None
    size: int | None
    channels: int | None
    fit: str


def read_loose(place: str, wanted: Wanted, *, unlabelled: bool = False) -> Loose:
    """Of labelled data with several splits, the test images."""
    path = Path(place)
    if is_file(path) and is_picture(path.name):
        return _read([file_entry(path)], wanted)
    if is_file(path) and path.suffix.lower() == ".npz":
        if (images := unlabelled_images(path, regardless=unlabelled)) is not None:
            return _read(images, wanted)
    elif not place.startswith(DOWNLOAD) and (
        is_archive(path) if is_file(path) else is_folder(path)
    ):
        with open_tree(path) as entries:
            pictures = [entry for entry in entries if is_picture(entry.name)]
            folders = {entry.name.rpartition("/")[0] for entry in pictures}
            has_table = any(e.base.endswith((".csv", ".tsv", "dataset.json")) for e in entries)
            if pictures and (unlabelled or (len(folders) == 1 and not has_table)):
                return _read(pictures, wanted)
    try:
        with open_data(place, wanted.names) as source:
            listing = source.listings[source.held_out_split]
            number = numbered(set(listing.labels), source.names, source.place)
            labels = np.array([number[label] for label in listing.labels], dtype=np.int64)
            found = _read(listing.images, wanted, None if unlabelled else labels)
            return found._replace(names=None if unlabelled else source.names)
    except InputError as error:
        if unlabelled or not is_folder(path):
            raise
        raise InputError(f"{error} If the images have no labels, pass --unlabelled.") from error


def _read(
    images: NDArray[np.uint8] | Sequence[Entry],
    wanted: Wanted,
    labels: NDArray[np.int64] | None = None,
) -> Loose:
    listing, size, channels = Listing(images, ()), wanted.size, wanted.channels
    if not (size and channels):
        natural = natural_shape(listing)
        size, channels = size or natural[0], channels or natural[1]
    pixels, rows = decode(listing, range(len(images)), size, channels, wanted.fit)
    ids = [str(row) if isinstance(images, np.ndarray) else images[row].name for row in rows]
    return Loose(ids, pixels, None if labels is None else labels[rows], None)
