"""Images with their ids and labels, each decoded only when it is needed."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.data.archives import Entry
from gen_testing.data.classes import choose_per_class
from gen_testing.data.dataset import Cells
from gen_testing.data.framing import Frame, frame_image
from gen_testing.data.image_files import ImageConverter, UnreadableError, open_image, upright_size
from gen_testing.data.large_arrays import allocate
from gen_testing.data.options import DEFAULT_OPTIONS
from gen_testing.data.python_images import LazyImage
from gen_testing.errors import InputError
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.utils.log import warn

REFEREE_ORIGINS = ("referee", "unchecked")  # of exported labels that no person gave
_EXPORTED_NAME = re.compile(rf"_[0-9a-f]{{12}}_({'|'.join(REFEREE_ORIGINS)})\.\w+$")
_MAX_NAMED = 10  # unreadable files, in the terminal
_CHECKED_HEADERS = 5000  # of more files, only those that are reached are checked
_FINGERPRINT_SIDE = 256


class Item(NamedTuple):
    """One image, not yet decoded."""

    name: str  # the file below the data's folder, or "row 7"
    label: int | None
    content: Entry | Pixels | LazyImage
    columns: Cells = ()  # its table row, without the path and the label

    @property
    def id(self) -> str:
        """The file's name, or the row's number."""
        return self.name if isinstance(self.content, Entry) else self.name.removeprefix("row ")

    @property
    def has_referees_label(self) -> bool:
        """Whether `export --for-training` wrote it, with a label that only the referee gave.

        Its table says so or, once the file is among other photos, its name.
        """
        cells = dict(self.columns)
        if "source_file" in cells and "origin" in cells:
            return cells["origin"] in REFEREE_ORIGINS
        return _EXPORTED_NAME.search(self.name) is not None

    def hash_content(self) -> str | None:
        """Return the SHA-256 of the file or the pixels, or None if they cannot be read."""
        try:
            content = _load(self)
        except UnreadableError:
            return None
        if not isinstance(content, Entry):
            return hashlib.sha256(content.tobytes()).hexdigest()
        try:
            with content.open() as file:
                return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
        except Exception:  # each kind of archive raises its own
            return None


@dataclass(frozen=True)
class ImageCollection:
    """Images in an order. `open_collection` makes one from a path or a Python data set.

    Attributes:
        name: What messages call it.
        class_names: None if the images have no labels.
        training: The training split, if the images are the test split of data that has both.
        feed: What a data set's transform says of the classifier's input, as keys of `[classifier]`.
        unreadable: The reason for each file that could not be read so far. Selections share it.
    """

    name: str
    items: Sequence[Item]
    class_names: tuple[str, ...] | None
    converter: ImageConverter
    training: Sequence[Item] = ()
    feed: Mapping[str, Any] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    _fingerprints: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def from_pixels(
        cls,
        name: str,
        pixels: Pixels,
        labels: Iterable[int] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> "ImageCollection":
        names = None if class_names is None else tuple(class_names)
        return cls(name, list_items(pixels, labels), names, ImageConverter((), DEFAULT_OPTIONS))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def ids(self) -> list[str]:
        return [item.id for item in self.items]

    @cached_property
    def labels(self) -> NDArray[np.int64] | None:
        if any(item.label is None for item in self.items):
            return None
        return np.array([item.label for item in self.items], np.int64)

    @property
    def units(self) -> NDArray[np.int64]:
        """For each image, the first row among its duplicates and its burst."""
        from gen_testing.data.duplicates import find_identical, find_units  # imports torch

        fingerprints = [self.fingerprint(item) for item in self.items]
        if self.converter.options.duplicates == "identical":
            return find_identical(fingerprints)
        return find_units(fingerprints, self.labels)

    def hash_listing(self) -> str:
        """Return a hash of the names and labels, in whatever order they stand."""
        lines = sorted({f"{item.name}\t{item.label}" for item in self.items})
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def with_items(self, items: Iterable[Item]) -> "ImageCollection":
        return replace(self, items=list(items))

    def select(self, is_wanted: Callable[[Item], bool]) -> "ImageCollection":
        return self.with_items(filter(is_wanted, self.items))

    def without_labels(self) -> "ImageCollection":
        items = [item._replace(label=None) for item in self.items]
        return replace(self, items=items, class_names=None, training=())

    def shuffled(self) -> "ImageCollection":
        """Return a random order that depends only on the names and the labels.

        Every image has the same chance of being among the first N, and the classes keep their
        proportions there. A file that is listed twice stands once.
        """
        by_class = defaultdict(list)
        for item in {item.name: item for item in self.items}.values():
            by_class[item.label].append((_hash_to_share(item.name), item))
        placed = []
        for members in by_class.values():
            members.sort(key=lambda member: member[0])
            start = _hash_to_share(repr(members[0][0]))
            for rank, (_, item) in enumerate(members):
                placed.append(((start + rank) / len(members), item))
        placed.sort(key=lambda pair: pair[0])
        return self.with_items(item for _, item in placed)

    def take_per_class(self, count: int) -> "ImageCollection":
        """Return the first `count` images of each class."""
        rows = choose_per_class((item.label for item in self.items), count)
        return self.with_items(self.items[row] for row in rows)

    def read(self, frame: Frame) -> Iterator[tuple[Item, Pixels]]:
        """Yield the images that can be read, with their pixels."""
        for item in self.items:
            framed = self.read_item(item, [frame])
            if framed is not None:
                yield item, framed[0]

    def read_item(self, item: Item, frames: Sequence[Frame]) -> list[Pixels] | None:
        """Return one image in each frame, or None if it cannot be read."""
        decoded = {}
        for detail in {frame.detail for frame in frames}:
            image = self.decode(item, detail)
            if image is None:
                return None
            decoded[detail] = image
        return [frame_image(decoded[frame.detail], frame) for frame in frames]

    def load(self, frame: Frame) -> tuple["ImageCollection", Pixels]:
        """Return the images that can be read, and their pixels as one array."""
        pixels = allocate((len(self), *frame.shape))
        readable: list[Item] = []
        for item, image in self.read(frame):
            pixels[len(readable)] = image
            readable.append(item)
        self.converter.note_transparency()
        return self.with_items(readable), pixels[: len(readable)]

    def decode(self, item: Item, detail: int | None) -> Image.Image | None:
        """Return an image upright and in 8 bits, or None if it cannot be read."""
        if item.name not in self.unreadable:
            with self._skipping(item), _open(item) as image:
                decoded = self.converter.decode(image, item.name, detail)
                decoded.load()
                return decoded
        return None

    def read_sizes(self) -> list[tuple[int, int]]:
        """Return the heights and widths from the files' headers, and note those without one."""
        sizes = []
        for item in self.items:
            with self._skipping(item), _open(item) as image:
                width, height = upright_size(image)
                sizes.append((height, width))
        return sizes

    def check_headers(self) -> None:
        """Stop if most of the first files cannot be read. The rest would not stand for them."""
        first = self.with_items(self.items[:_CHECKED_HEADERS])
        first = first.select(lambda item: not isinstance(item.content, LazyImage))  # no headers
        readable = len(first.read_sizes())
        if 2 * readable < len(first):
            name, reason = next(iter(self.unreadable.items()))
            raise InputError(
                f"Only {readable:,} of {len(first):,} images in {self.name} can be read; {name} "
                f"cannot ({reason}). Check their paths, or convert them to JPEG or PNG."
            )

    def count_readable(self) -> int:
        """Return the number of images that have not turned out to be unreadable so far."""
        return sum(item.name not in self.unreadable for item in self.items)

    def is_readable(self, item: Item) -> bool:
        return bool(self.fingerprint(item))

    def fingerprint(self, item: Item) -> bytes:
        """Return what duplicates are recognised by, or nothing for an unreadable file."""
        from gen_testing.data.duplicates import fingerprint  # imports torch

        if item.name not in self._fingerprints:
            image = self.decode(item, _FINGERPRINT_SIDE)
            self._fingerprints[item.name] = b"" if image is None else fingerprint(image)
        return self._fingerprints[item.name]

    @contextmanager
    def _skipping(self, item: Item) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            if item.name not in self.unreadable and len(self.unreadable) < _MAX_NAMED:
                warn(f"{item.name} is unreadable, and is left out ({error}).")
            self.unreadable[item.name] = str(error)


def list_items(
    images: Pixels | Sequence[Entry | LazyImage], labels: Iterable[int] | None, prefix: str = ""
) -> list[Item]:
    """Name each image. `prefix` keeps the rows of two arrays apart."""
    numbers = [None] * len(images) if labels is None else list(map(int, labels))
    items = []
    for row, (image, label) in enumerate(zip(images, numbers, strict=True)):
        name = image.name if isinstance(image, Entry) else f"{prefix}row {row}"
        name = name.encode(errors="backslashreplace").decode()  # SQLite takes only valid text
        items.append(Item(name, label, image))
    return items


def _load(item: Item) -> Entry | Pixels | Image.Image:
    return item.content.load() if isinstance(item.content, LazyImage) else item.content


@contextmanager
def _open(item: Item) -> Iterator[Image.Image]:
    content = _load(item)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(without_grey_axis(content))
    if isinstance(content, Image.Image):
        yield content
        return
    try:
        with open_image(content) as image:
            yield image
    except InputError as error:  # one file that is too large, or on another scale than the rest
        raise UnreadableError(str(error)) from error


def _hash_to_share(text: str) -> float:
    """Return a number from 0 to 1 that is random for all purposes, and always the same."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48
