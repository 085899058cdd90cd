"""Telling what a path holds, and reading it."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gen_testing.data import cifar, idx, layouts, standard
from gen_testing.data.classes import in_order, numbered
from gen_testing.data.dataset import Dataset, Listings, Split, describe_counts
from gen_testing.data.decoding import decode, natural_shape
from gen_testing.data.npz import list_npz
from gen_testing.data.pictures import is_picture
from gen_testing.data.trees import Entry, file_entry, is_archive, open_tree
from gen_testing.data.unpacking import DAMAGE
from gen_testing.errors import InputError, one_line
from gen_testing.paths import PathLike, is_file
from gen_testing.progress import note

_DARK = 32
_TABLES = (".csv", ".tsv")
_KINDS = (
    "Name class folders, a zip or tar archive of them, IDX files, CIFAR's binary batches, an .npz, "
    f"a CSV of paths and labels, or one of {', '.join(standard.NAMES)}."
)


@dataclass(frozen=True)
class Source:
    place: Path
    listings: Listings
    names: tuple[str, ...]

    @property
    def main_split(self) -> Split:
        return "train" if "train" in self.listings else "test"

    @property
    def held_out_split(self) -> Split:
        return "test" if "test" in self.listings else "train"

    def counts(self) -> str:
        labels = self.listings[self.main_split].labels
        number, counts = numbered(set(labels), self.names, self.place), Counter[int]()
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
    ) -> Dataset:
        listing = self.listings[split]
        number = numbered(set(listing.labels), self.names, self.place)
        rows: Sequence[int] = range(len(listing.labels))
        if per_class is not None:
            seen, rows = Counter[str](), []
            for row, label in enumerate(listing.labels):
                seen[label] += 1
                rows += [row] if seen[label] <= per_class else []
        images, rows = decode(listing, rows, size, channels, fit)
        if (brightest := int(images[:: max(len(images) // 64, 1)].max(initial=0))) < _DARK:
            note(
                f"Warning: the images are nearly black, with no pixel above {brightest} of 255. If "
                "they hold a smaller range, such as 0-16 or 12 bits, scale them to the full one."
            )
        labels = np.array([number[listing.labels[row]] for row in rows], dtype=np.int64)
        return Dataset(images, labels, self.names)


@contextmanager
def open_data(path: PathLike, names: Sequence[str] | None = None) -> Iterator[Source]:
    """`names` fixes the classes and their order. Without them the data does."""
    text = os.fspath(path)
    is_named = text.startswith(standard.DOWNLOAD)
    place = standard.fetch(text.removeprefix(standard.DOWNLOAD)) if is_named else Path(text)
    with _listed(place) as listings:
        if not listings:
            raise InputError(f"{place} holds no labelled images. {_KINDS}")
        first = next(iter(listings.values()))
        own = first.names or in_order({label for s in listings.values() for label in s.labels})
        yield Source(place, listings, tuple(names or own))


@contextmanager
def _listed(path: Path) -> Iterator[Listings]:
    name = path.name.lower()
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises for an overlong name)
        raise InputError(f"{path} does not exist. {_KINDS}")
    if is_file(path) and name.endswith(".npz"):
        yield list_npz(path)
    elif is_file(path) and name.endswith((*_TABLES, ".txt")):
        yield _loose_table(path)
    elif path.is_dir() or (is_file(path) and is_archive(path)):
        with open_tree(path) as entries:
            yield _in_tree(path, entries)
    elif idx.NAME.fullmatch(name) or cifar.NAME.fullmatch(name):
        raise InputError(f"{path} is one file of a set. Name its folder, {path.parent}.")
    else:
        raise InputError(f"{path} is truncated, or no data set that is known here. {_KINDS}")


def _in_tree(root: Path, entries: list[Entry]) -> Listings:
    try:
        for reader in (idx.list_idx, cifar.list_cifar, layouts.list_nvidia):
            if found := reader(root, entries):
                return found
        tables = [entry for entry in entries if entry.base.endswith(_TABLES)]
        folders = {entry.name.rpartition("/")[0] for entry in entries if is_picture(entry.name)}
        if len(folders) == 1 or (folders and all(map(layouts.names_a_split, folders))):
            if len(tables) == 1:
                return _table_in_tree(root, tables[0], entries)
            raise InputError(
                f"The images of {root} are not in class folders. Put them in one folder per "
                "class, or name a CSV file with the columns path and label."
            )
        return layouts.list_folders(entries)
    except DAMAGE as error:
        raise InputError(f"{root} cannot be read ({one_line(error)}). Copy it again.") from error


def _table_in_tree(root: Path, table: Entry, entries: list[Entry]) -> Listings:
    find = layouts.finder(entries, table.name[: -len(table.base)])
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, table.parts[-1])
        with table.open() as content, copy.open("wb") as file:
            shutil.copyfileobj(content, file)
        return layouts.list_table(copy, find, root / table.name)


def _loose_table(table: Path) -> Listings:
    """Paths count from the table's folder or the working one. Failing both, there is a search."""

    @cache
    def search() -> Callable[[str], Entry]:
        with open_tree(table.parent) as entries:
            return layouts.finder(entries)

    def find(name: str) -> Entry:
        if is_file(table.parent / name):
            return file_entry(table.parent / name, os.path.normpath(name))
        if is_file(Path(name)):
            return file_entry(Path(name), name)
        return search()(name)

    return layouts.list_table(table, find)
