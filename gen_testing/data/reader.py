"""Telling what a path holds, and reading it."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gen_testing.data import cifar, idx, layouts, named_datasets
from gen_testing.data.archives import Entry, is_archive, open_tree
from gen_testing.data.classes import match_labels, match_names, sort_class_names
from gen_testing.data.dataset import Dataset, Listings, Split, describe_counts
from gen_testing.data.decoding import decode, natural_shape, warn_if_dark
from gen_testing.data.decompression import DAMAGE
from gen_testing.data.image_files import ImageConverter, is_image_file
from gen_testing.data.npz import list_npy_files, list_npz
from gen_testing.data.nvidia import list_nvidia
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.errors import InputError, one_line
from gen_testing.utils.log import note
from gen_testing.utils.paths import PathLike, is_file

_KINDS = (
    "Name class folders, a zip or tar archive of them, IDX files, CIFAR's binary batches, an .npz, "
    f"a CSV of paths and labels, or one of {', '.join(named_datasets.NAMES)}."
)
_TABLE_FILES = (*layouts.TABLE_ENDINGS, ".txt", ".xlsx", ".xls")  # workbooks get a message


@dataclass(frozen=True)
class DataReader:
    path: Path
    listings: Listings
    names: tuple[str, ...]
    options: ReadOptions = DEFAULT_OPTIONS

    @cached_property
    def converter(self) -> ImageConverter:
        splits = [listing.images for listing in self.listings.values()]
        files = [entry for each in splits if not isinstance(each, np.ndarray) for entry in each]
        return ImageConverter(files, self.options)

    def class_indices(self, split: Split) -> dict[str, int]:
        """The index in `names` of each label of the split."""
        listing = self.listings[split]
        labels, own = set(listing.labels), listing.names
        name_of = {str(number): name for number, name in enumerate(own or ())}
        if not labels <= name_of.keys():
            return match_labels(labels, self.names, self.path)
        if self._takes_classes_by_position:
            return {label: int(label) for label in labels}
        index = match_labels({name_of[label] for label in labels}, self.names, self.path)
        return {label: index[name_of[label]] for label in labels}

    @cached_property
    def _takes_classes_by_position(self) -> bool:
        """Whether `names` are other words for the classes that the format lists in order."""
        own = self.listings[self.main_split].names or ()
        if own == self.names:
            return True
        if len(own) != len(self.names) or match_names(own, self.names):
            return False
        note(
            f"Note: {self.path} has other class names than data.class_names, so they were matched "
            f"by position: {own[0]!r} is {self.names[0]!r}, and so on."
        )
        return True

    @property
    def main_split(self) -> Split:
        return "train" if "train" in self.listings else "test"

    @property
    def held_out_split(self) -> Split:
        return "test" if "test" in self.listings else "train"

    def describe_counts(self) -> str:
        labels = self.listings[self.main_split].labels
        number, counts = self.class_indices(self.main_split), Counter[int]()
        counts.update(number[label] for label in labels)
        return describe_counts(self.names, [counts[index] for index in range(len(self.names))])

    def shape(self, size: int | None = None, channels: int | None = None) -> tuple[int, int]:
        """`size` and `channels`, or in their place what suits the images."""
        if size and channels:
            return size, channels
        natural = natural_shape(self.listings[self.main_split])
        return size or natural[0], channels or natural[1]

    def read(
        self,
        split: Split,
        size: int,
        channels: int,
        fit: str = "crop",
        per_class: int | None = None,
        *,
        classes: Collection[int] | None = None,
        quiet: bool = False,
    ) -> Dataset:
        """Decode a split or, with `per_class`, the first images of each of `classes`.

        `quiet` leaves out the warnings, for images that were read before.
        """
        listing = self.listings[split]
        number = self.class_indices(split)
        rows: Sequence[int] = range(len(listing.labels))
        if per_class is not None:
            seen, rows = Counter[str](), []
            wanted = set(number.values() if classes is None else classes)
            for row, label in enumerate(listing.labels):
                seen[label] += 1
                rows += [row] if seen[label] <= per_class and number[label] in wanted else []
        images, rows = decode(listing, rows, size, channels, fit, self.converter, quiet=quiet)
        if not quiet:
            warn_if_dark(images)
        labels = np.array([number[listing.labels[row]] for row in rows], dtype=np.int64)
        return Dataset(images, labels, self.names)


@contextmanager
def open_data(
    path: PathLike, names: Sequence[str] | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[DataReader]:
    """`names` fixes the classes and their order. Without them the data does."""
    text = os.fspath(path)
    is_named = text.startswith(named_datasets.DOWNLOAD)
    place = (
        named_datasets.fetch(text.removeprefix(named_datasets.DOWNLOAD)) if is_named else Path(text)
    )
    with _listed(place, options) as listings:
        if not listings:
            raise InputError(f"{place} holds no labelled images. {_KINDS}")
        first = next(iter(listings.values()))
        own = first.names or sort_class_names(
            {label for s in listings.values() for label in s.labels}
        )
        yield DataReader(place, listings, tuple(names or own), options)


@contextmanager
def _listed(path: Path, options: ReadOptions) -> Iterator[Listings]:
    name = path.name.lower()
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises for an overlong name)
        raise InputError(f"{path} does not exist. {_KINDS}")
    if is_file(path) and name.endswith(".npz"):
        yield list_npz(path, options)
    elif is_file(path) and name.endswith(_TABLE_FILES):
        yield layouts.list_table(path, options)
    elif path.is_dir() or (is_file(path) and is_archive(path)):
        with open_tree(path, options.encoding) as entries:
            yield _in_tree(path, entries, options)
    elif idx.NAME.fullmatch(name) or cifar.NAME.fullmatch(name) or name.endswith(".npy"):
        raise InputError(f"{path} is one file of a set. Name its folder, {path.parent}.")
    elif name.endswith(".parquet"):
        raise _parquet_error(path)
    else:
        raise InputError(f"{path} is truncated, or no data set that is known here. {_KINDS}")


def _in_tree(root: Path, entries: list[Entry], options: ReadOptions) -> Listings:
    try:
        for reader in (idx.list_idx, cifar.list_cifar, list_nvidia):
            if found := reader(root, entries):
                return found
        if not any(is_image_file(entry.name) for entry in entries):
            if any(entry.base.endswith(".parquet") for entry in entries):
                raise _parquet_error(root)
            if found := list_npy_files(root, entries, options):
                return found
        return layouts.list_tree(root, entries, options)
    except DAMAGE as error:
        raise InputError(f"{root} cannot be read ({one_line(error)}). Copy it again.") from error


def _parquet_error(path: Path) -> InputError:
    return InputError(
        f"{path} is in the Parquet format, which is not read. Save its images into one folder per "
        "class, or as an .npz."
    )
