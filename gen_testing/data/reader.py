"""Recognise the labelled images at a path, and decode them into square arrays."""

import os
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from gen_testing.data import cifar, idx, layouts, named_datasets
from gen_testing.data.archives import Entry, is_archive, open_tree
from gen_testing.data.classes import choose_per_class, match_labels, match_names, sort_class_names
from gen_testing.data.dataset import Dataset, Listing, Listings, Split, describe_counts
from gen_testing.data.decompression import DAMAGE
from gen_testing.data.deep_colour import deep_colour_kind, read_deep_colour
from gen_testing.data.framing import Frame
from gen_testing.data.image_files import (
    ImageConverter,
    UnreadableError,
    is_grey,
    is_image_file,
    open_image,
    upright_size,
)
from gen_testing.data.large_arrays import allocate, release_pages
from gen_testing.data.npz import list_npy_files, list_npz
from gen_testing.data.nvidia import list_nvidia
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions, option_name
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.utils.log import note, warn
from gen_testing.utils.paths import PathLike, is_file
from gen_testing.utils.progress import progress

_KINDS = (
    "Name class folders, a zip or tar archive of them, IDX files, CIFAR's binary batches, an .npz, "
    f"a CSV of paths and labels, or one of {', '.join(named_datasets.NAMES)}."
)
TABLE_FILES = (*layouts.TABLE_ENDINGS, ".txt", ".xlsx", ".xls")  # workbooks get a message
_MAX_OWN_SIZE = 256
_MIXED_SIZES = (16, 64)  # the least and the most that images of several sizes are brought to
_COLOUR_SAMPLE = 200  # images whose pixels decide between grey and colour
_DARK = 32


@dataclass(frozen=True)
class DataReader:
    """The splits of some labelled data. `open_data` makes one."""

    path: Path
    listings: Listings
    names: tuple[str, ...]
    options: ReadOptions = DEFAULT_OPTIONS

    @cached_property
    def converter(self) -> ImageConverter:
        splits = [listing.images for listing in self.listings.values()]
        files = [entry for each in splits if not isinstance(each, np.ndarray) for entry in each]
        return ImageConverter(files, self.options)

    def read_labels(self, split: Split) -> list[int]:
        """Return each image's class, as an index into `names`."""
        listing = self.listings[split]
        labels = set(listing.labels)
        name_of = {str(number): name for number, name in enumerate(listing.names or ())}
        if not labels <= name_of.keys():
            index = match_labels(labels, self.names, self.path)
        elif self._takes_classes_by_position:
            index = {label: int(label) for label in labels}
        else:
            by_name = match_labels({name_of[label] for label in labels}, self.names, self.path)
            index = {label: by_name[name_of[label]] for label in labels}
        return [index[label] for label in listing.labels]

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
        counts = Counter(self.read_labels(self.main_split))
        return describe_counts(self.names, [counts[label] for label in range(len(self.names))])

    def shape(self, size: int | None = None, channels: int | None = None) -> tuple[int, int]:
        """Return `size` and `channels`, or in their place what suits the images."""
        if size and channels:
            return size, channels
        own_size, own_channels = _choose_shape(self.listings[self.main_split])
        return size or own_size, channels or own_channels

    def read(
        self,
        split: Split,
        size: int,
        channels: int,
        fit: str = "crop",
        per_class: int | None = None,
    ) -> Dataset:
        """Decode a split or, with `per_class`, the first images of each class."""
        labels = self.read_labels(split)
        rows = list(range(len(labels)))
        if per_class is not None:
            rows = choose_per_class(labels, per_class)
        images, rows = self.decode(split, rows, Frame(size, size, channels, fit))
        return Dataset(images, np.array(labels, np.int64)[rows], self.names)

    def decode(self, split: Split, rows: list[int], frame: Frame) -> tuple[Pixels, list[int]]:
        """Return the images of `rows`, and the rows that could be read. Log the others."""
        source = self.listings[split].images
        if isinstance(source, np.ndarray) and source.shape[1:] == frame.shape:
            images = source if len(rows) == len(source) else source[rows]
            warn_if_dark(images)
            return images, rows

        converter = self.converter  # making it checks that the files' format can be read
        images = allocate((len(rows), *frame.shape))
        readable: list[int] = []
        with progress("images", len(rows), show=len(rows) >= 2000) as show:
            for done, row in enumerate(rows, 1):
                with suppress(UnreadableError):
                    images[len(readable)] = _convert(converter, source[row], row, frame)
                    readable.append(row)
                if done % 256 == 0:
                    release_pages(images)
                    release_pages(source)
                show(done, "reading")
        converter.note_transparency()
        if len(readable) < len(rows):
            left_out = len(rows) - len(readable)
            note(f"{left_out:,} of {len(rows):,} files cannot be read and are left out.")
        if len(readable) < len(rows) / 2:
            raise InputError(
                f"Only {len(readable):,} of {len(rows):,} images can be read; the others are "
                "listed above. Check their paths, or convert them to PNG or JPEG. If a table is "
                "not beside its images, name the folder that holds both."
            )
        warn_if_dark(images[: len(readable)])
        return images[: len(readable)], readable


@contextmanager
def open_data(
    path: PathLike, names: Sequence[str] | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[DataReader]:
    """`names` fixes the classes and their order. Without them the data does."""
    text = os.fspath(path)
    place = Path(text)
    if text.startswith(named_datasets.DOWNLOAD):
        place = named_datasets.fetch(text.removeprefix(named_datasets.DOWNLOAD))
    with _listed(place, options) as listings:
        if not listings:
            raise InputError(f"{place} holds no labelled images. {_KINDS}")
        own = next(iter(listings.values())).names
        if not own:
            own = sort_class_names({label for each in listings.values() for label in each.labels})
        yield DataReader(place, listings, tuple(names or own), options)


@contextmanager
def _listed(path: Path, options: ReadOptions) -> Iterator[Listings]:
    name = path.name.lower()
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises for an overlong name)
        raise InputError(f"{path} does not exist. {_KINDS}")
    if is_file(path) and name.endswith(".npz"):
        yield list_npz(path, options)
    elif is_file(path) and name.endswith(TABLE_FILES):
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
            listings = reader(root, entries)
            if listings:
                return listings
        if not any(is_image_file(entry.name) for entry in entries):
            if any(entry.base.endswith(".parquet") for entry in entries):
                raise _parquet_error(root)
            listings = list_npy_files(root, entries, options)
            if listings:
                return listings
        return layouts.list_tree(root, entries, options)
    except DAMAGE as error:
        raise InputError(f"{root} cannot be read ({one_line(error)}). Copy it again.") from error


def _parquet_error(path: Path) -> InputError:
    return InputError(
        f"{path} is in the Parquet format, which is not read. Save its images into one folder per "
        "class, or as an .npz."
    )


def _convert(converter: ImageConverter, content: Pixels | Entry, row: int, frame: Frame) -> Pixels:
    if isinstance(content, np.ndarray):
        return converter.convert(Image.fromarray(without_grey_axis(content)), f"row {row}", frame)
    try:
        with open_image(content) as image:
            return converter.convert(image, content.name, frame)
    except UnreadableError as error:
        note(f"Unreadable: {content.name} ({error})")
        raise


def _choose_shape(listing: Listing) -> tuple[int, int]:
    """Return the size and channels to use where the config states none."""
    if isinstance(listing.images, np.ndarray):
        sizes = [listing.images.shape[1:3]]
        has_colour = listing.images.shape[3] > 1
    else:
        sizes = []
        coloured = []
        for entry in listing.images:
            with suppress(UnreadableError), open_image(entry) as image:
                sizes.append(upright_size(image))
                if not is_grey(image):
                    coloured.append(entry)
        has_colour = any(map(_has_colour, coloured[:: max(len(coloured) // _COLOUR_SAMPLE, 1)]))
    side = int(statistics.median(map(min, sizes or [(1, 1)])))
    if set(sizes) != {(side, side)} or side > _MAX_OWN_SIZE:
        side = min(max(1 << (side.bit_length() - 1), _MIXED_SIZES[0]), _MIXED_SIZES[1])
    return side, 3 if has_colour else 1


def _has_colour(entry: Entry) -> bool:
    """Look at the pixels, since grey images are often saved as RGB."""
    with suppress(UnreadableError), open_image(entry) as image:
        if deep_colour_kind(image):  # its range may be one that the user has to state
            return bool(np.ptp(read_deep_colour(image)[0], axis=2).any())
        pixels = ImageConverter((), DEFAULT_OPTIONS).convert(image, entry.name, Frame(32, 32, 3))
        return bool(np.ptp(pixels, axis=2).any())
    return False


def warn_if_dark(images: Pixels) -> None:
    brightest = int(images[:: max(len(images) // 64, 1)].max(initial=0))
    if brightest < _DARK:
        warn(
            f"the images are nearly black, with no pixel above {brightest} of 255. If "
            "they hold a smaller range, such as 0-16, scale them to the full one. For arrays and "
            f"images of over 8 bits, you can instead set {option_name('pixel_range')}."
        )
