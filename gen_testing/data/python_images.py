"""Read one image and one label at a time from a map-style Python data set."""

import io
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.data.archives import Entry, file_entry
from gen_testing.data.image_files import UnreadableError
from gen_testing.data.options import ReadOptions
from gen_testing.data.pixel_range import ROUNDING, PixelRange, to_8_bits
from gen_testing.errors import InputError, describe_error
from gen_testing.images import without_grey_axis

_IMAGE_KEYS = ("image", "img", "images", "pixel_values", "x", "input", "data", "jpg", "png", "path")
_LABEL_KEYS = (
    "label",
    "labels",
    "target",
    "targets",
    "class",
    "y",
    "fine_label",
    "cls",
    "category",
)
_SAMPLE = 24  # rows that show the range of the pixels, and whether they are random
_DARK = 32

Label = int | str | None


class MissingKeyError(InputError):
    """The rows lack the key that an option names."""

    option: str


class Row(NamedTuple):
    image: Image.Image | NDArray[Any] | Entry
    label: Label


class RowReader:
    """Reads some rows of a data set, and stops if a row's image changes between two readings."""

    def __init__(
        self, data: Any, rows: Sequence[int], options: ReadOptions, *, with_labels: bool
    ) -> None:
        self._with_labels = with_labels
        self._data = data
        self._options = options
        self._sampled = rows[:: math.ceil(len(rows) / _SAMPLE)]
        self._checksums: dict[int, int] = {}
        self._ranges: dict[np.dtype[Any], PixelRange] = {}

    @cached_property
    def sample(self) -> dict[int, Row]:
        """The readable ones among a few rows from all over the data set."""
        rows = {}
        errors = []
        for number in self._sampled:
            try:
                rows[number] = self.read(number)
            except UnreadableError as error:
                errors.append(error)
        if len(errors) > len(rows):
            raise InputError(
                f"Most rows of the data set cannot be read ({errors[0]}). Check that data[0] works."
            ) from errors[0]
        return rows

    def check(self) -> None:
        """Stop unless the sample's images are the same each time, and of a known range."""
        for number, row in self.sample.items():
            if not isinstance(row.image, Entry):
                self.to_image(row.image)
                self.read(number)

    def read(self, number: int) -> Row:
        try:
            value, label = _split(self._data[number], self._options)
            row = Row(_parse_image(value), parse_label(label) if self._with_labels else None)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the data set is the user's code
            raise UnreadableError(describe_error(error)) from error
        if not isinstance(row.image, Entry):
            checksum = zlib.crc32(row.image.tobytes())
            if self._checksums.setdefault(number, checksum) != checksum:
                raise InputError(
                    "The data set gives another image each time that a row is read, as random "
                    "augmentation does. Pass one that does not augment, or the images' folder."
                )
        return row

    def to_image(self, image: Image.Image | NDArray[Any]) -> Image.Image:
        """Return an image in 8 bits."""
        if isinstance(image, Image.Image):
            return image
        black, white = self._options.pixel_range or self._find_range(image)
        if image.dtype != np.uint8 or (black, white) != (0, 255):
            image = to_8_bits(image, (black, white))
        return Image.fromarray(without_grey_axis(image))

    def _find_range(self, image: NDArray[Any]) -> PixelRange:
        """Return the values of black and white. One image cannot tell, since it may be dark."""
        if image.dtype not in self._ranges:
            arrays = [
                row.image for row in self.sample.values() if isinstance(row.image, np.ndarray)
            ]
            arrays = [array for array in [image, *arrays] if array.dtype == image.dtype]
            least = min(float(array.min()) for array in arrays)
            most = max(float(array.max()) for array in arrays)
            self._ranges[image.dtype] = _choose_range(least, most, image.dtype)
        black, white = self._ranges[image.dtype]
        if not _is_within(float(image.min()), float(image.max()), black, white):
            raise _range_error(float(image.min()), float(image.max()))
        return black, white


class LazyImage(NamedTuple):
    """A row of a Python data set, and the label that it was listed with."""

    reader: RowReader
    number: int
    label: Label

    def load(self) -> Image.Image | Entry:
        image, label = self.reader.read(self.number)
        if label != self.label:
            raise InputError(
                f"The data set gives its row {self.number} the label {label!r}, but listed it as "
                f"{self.label!r}. Make its `targets` or `labels` agree with its rows."
            )
        return image if isinstance(image, Entry) else self.reader.to_image(image)


def _choose_range(least: float, most: float, dtype: np.dtype[Any]) -> PixelRange:
    """Choose among the usual ranges. Any other is likely to come from a normalisation."""
    if dtype == np.uint8:
        return (0, 1) if most == 1 else (0, 255)
    if _is_within(least, most, 0, 1):
        return 0, 1
    if _is_within(least, most, -1, 1) and least <= -0.9:
        return -1, 1
    if _is_within(least, most, 0, 255) and most >= _DARK:
        return 0, 255
    if dtype == np.uint16 and most > 4095:
        return 0, 65535
    raise _range_error(least, most)


def _is_within(least: float, most: float, black: float, white: float) -> bool:
    slack = ROUNDING * (white - black)
    return black - slack <= least and most <= white + slack


def _range_error(least: float, most: float) -> InputError:
    return InputError(
        f"The data set has pixels from {least:.3g} to {most:.3g}, so it seems to be normalised. "
        "Pass one with pixels of 0 to 1 or 0 to 255, and give the normalisation as mean= and std=. "
        "If it is not normalised, give its values of black and white, as in pixel_range=(0, 16)."
    )


def find_keys(keys: Sequence[Any], options: ReadOptions) -> tuple[Any, Any]:
    """Return the key of the image, and that of the label or None."""
    by_name = {str(key).lower(): key for key in keys}
    listed = ", ".join(map(repr, keys[:12]))
    for option in ("path_column", "label_column"):
        stated = getattr(options, option)
        if stated and stated not in keys:
            error = MissingKeyError(f"The data set has no key {stated!r}. Choose from: {listed}.")
            error.option = option
            raise error
    images = [by_name[name] for name in _IMAGE_KEYS if name in by_name]
    labels = [by_name[name] for name in _LABEL_KEYS if name in by_name]
    image_key = options.path_column or next(iter(images), None)
    if image_key is None:
        raise InputError(
            f"The data set's rows have the keys {listed}. Name the image's key with path_column=, "
            "and the label's with label_column=."
        )
    return image_key, options.label_column or next(iter(labels), None)


def _split(item: Any, options: ReadOptions) -> tuple[Any, Any]:
    """Return a row's image and its label, which is None if it has none."""
    if isinstance(item, Mapping):
        image_key, label_key = find_keys(list(item), options)
        return item[image_key], item.get(label_key)
    if isinstance(item, tuple | list) and item:
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _parse_image(value: Any) -> Image.Image | NDArray[Any] | Entry:
    if isinstance(value, Mapping) and value.keys() == {
        "bytes",
        "path",
    }:  # not decoded by `datasets`
        value = value["bytes"] or value["path"]
    if isinstance(value, str | os.PathLike):
        return file_entry(Path(value), Path(value).as_posix())
    if isinstance(value, bytes):
        return Entry("", lambda: io.BytesIO(value))
    if isinstance(value, Image.Image) and not value.mode.startswith(("I", "F")):
        return value.copy()  # decoding would change it
    array = _to_array(value)
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:  # a batch of one, as image processors return it
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3):
        array = array.transpose(1, 2, 0)
    is_image = array.ndim == 3 and array.shape[2] in (1, 3, 4) and min(array.shape[:2]) > 1
    if not is_image or array.dtype.kind not in "biuf":
        what = (
            f"an array of shape {list(shape)}"
            if shape
            else f"a value of type {type(value).__name__}"
        )
        raise InputError(
            f"The data set has {what} where an image belongs. Each row must be an (image, label) "
            "pair, as in list(zip(images, labels)), with a PIL image, a file's path, or an array "
            "or tensor of H×W, H×W×C or C×H×W."
        )
    return array


def parse_label(value: Any) -> Label:
    """Return a class's number or name, or None for no label."""
    if value is None or type(value) in (int, str):
        return None if value == "" else value
    array = _to_array(value).ravel()
    is_numeric = array.dtype.kind in "biuf"
    if is_numeric and array.size > 1 and np.count_nonzero(array) == 1 and array.sum() == 1:
        return int(array.argmax())  # one-hot
    if array.size == 1 and array.dtype.kind in "US":
        return str(array.astype(str)[0]) or None
    if array.size == 1 and is_numeric:
        number = float(array[0])
        if math.isnan(number):
            return None
        if number.is_integer():
            return int(number)
    raise InputError(
        f"The data set has the label {' '.join(repr(value).split())[:60]}. Give each image one "
        "class, as a whole number or a name."
    )


def _to_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a tensor
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:  # its parts differ in length
        return np.array(None)
