"""Arrays in .npz and .npy files, under the names that NumPy, Keras and MedMNIST users give them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gen_testing.data.archives import Entry, file_entry
from gen_testing.data.dataset import Listing, Listings, Split
from gen_testing.data.decompression import DAMAGE, as_damage, check_unpacked, open_zip, open_zipped
from gen_testing.data.large_arrays import allocate, iter_chunks, read_into
from gen_testing.data.options import DEFAULT_OPTIONS, ReadOptions
from gen_testing.data.pixel_range import guess_range, to_8_bits
from gen_testing.errors import InputError, one_line

_IMAGES = ("images", "image", "imgs", "x", "data", "arr_0")
_LABELS = ("labels", "label", "classes", "y", "target", "targets", "arr_1")
_CLASS_NAMES = ("class_names", "classes", "label_names", "target_names")
_FORMS: dict[Split, tuple[str, ...]] = {
    "train": ("{}_train", "train_{}", "{}train", "train{}", "{}"),
    "test": ("{}_test", "test_{}", "{}test", "test{}", "{}_val", "val_{}", "{}_valid", "valid_{}"),
}

Arrays = dict[str, Callable[[], NDArray[Any]]]  # a reader for each, by its name in lower case


@contextmanager
def _open_arrays(path: Path) -> Iterator[Arrays]:
    with _report_read_errors(path):
        if path.suffix.lower() == ".npy":
            yield _make_readers(path, [file_entry(path)])
            return
        with open_zip(path) as archive:
            members = archive.infolist()
            entries = [Entry(m.filename, partial(open_zipped, archive, m)) for m in members]
            yield {
                entry.name.lower().removesuffix(".npy"): partial(_read, path, entry)
                for entry in entries
            }


@contextmanager
def _report_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*DAMAGE, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read ({one_line(error)}). Save it again.") from error


def _make_readers(path: Path, entries: list[Entry]) -> Arrays:
    return {entry.base.removesuffix(".npy"): partial(_read, path, entry) for entry in entries}


def list_npz(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> Listings:
    with _open_arrays(path) as arrays:
        return _list_arrays(path, arrays, options)


def list_npy_files(root: Path, entries: list[Entry], options: ReadOptions) -> Listings:
    """Read x_train.npy, y_train.npy and the like as the arrays of one .npz."""
    files = [entry for entry in entries if entry.base.endswith(".npy")]
    if len({entry.folder for entry in files}) != 1:
        return {}
    with _report_read_errors(root):
        return _list_arrays(root, _make_readers(root, files), options)


def _list_arrays(path: Path, arrays: Arrays, options: ReadOptions) -> Listings:
    def keys_for(names: Sequence[str], forms: Sequence[str]) -> list[str]:
        keys = [form.format(name) for form in forms for name in names]
        return [key for key in keys if key in arrays]

    names_key, names = _read_class_names(arrays)
    images = {}
    labels = {}
    for split, forms in _FORMS.items():
        # A test split's labels must not be paired with the images of a validation split.
        for family in (forms[:4], forms[4:], forms[:5] if split == "train" else ()):
            image_keys = keys_for(_IMAGES, family)
            label_keys = keys_for(_LABELS, family)
            label_keys.sort(key=lambda key: key == names_key)
            if image_keys and label_keys and split not in images:
                images[split] = arrays[image_keys[0]]()
                labels[split] = _parse_labels(path, arrays[label_keys[0]](), images[split])
    if not images:
        raise InputError(
            f"{path} holds the arrays {', '.join(list(arrays)[:10]) or 'none'}. Save it with "
            "numpy.savez(file, images=..., labels=...)."
        )
    indices = set(map(str, range(len(names))))
    are_indices = all(indices.issuperset(each) for each in labels.values())
    pixels = to_pixels(path, list(images.values()), options)
    return {
        split: Listing(each, labels[split], names if are_indices else None)
        for split, each in zip(images, pixels, strict=True)
    }


def _read_class_names(arrays: Arrays) -> tuple[str | None, tuple[str, ...]]:
    """Return the key and content of an array that lists each class once, if there is one."""
    for key in _CLASS_NAMES:
        if key in arrays and arrays.keys() & {*_LABELS, "y_train", "train_labels"} - {key}:
            with suppress(InputError):  # an array of Python objects is not loaded
                array = arrays[key]()
                if array.ndim == 1 and len(np.unique(array)) == len(array):
                    is_text = array.dtype.kind in "US"
                    return key, tuple(_as_text(array)) if is_text else ()
    return None, ()


def unlabelled_images(
    path: Path, options: ReadOptions, *, regardless: bool
) -> NDArray[np.uint8] | None:
    """Return the file's images, or None if it also has labels and `regardless` is False."""
    with _open_arrays(path) as arrays:
        keys = list(arrays) if len(arrays) == 1 else [n for n in _IMAGES if n in arrays]
        if keys and (regardless or not arrays.keys() & set(_LABELS) - set(keys)):
            return to_pixels(path, [_as_batch(arrays[keys[0]]())], options)[0]
    return None


def list_all_arrays(path: Path, options: ReadOptions) -> dict[str, Listing]:
    """Return every array of images by its name, with "" for each label that is missing or NaN."""
    with _open_arrays(path) as arrays:
        names_key, names = _read_class_names(arrays)
        forms = [form for each in _FORMS.values() for form in each]
        images = {}
        labels = {}
        for form in forms:
            image_keys = [key for key in map(form.format, _IMAGES) if key in arrays]
            label_keys = [key for key in map(form.format, _LABELS) if key in arrays]
            label_keys.sort(key=lambda key: key == names_key)
            if image_keys and label_keys:
                key = image_keys[0]
                images[key] = arrays[key]()
                values = arrays[label_keys[0]]()
                values = np.nan_to_num(values, nan=-1) if values.dtype.kind == "f" else values
                labels[key] = _parse_labels(path, values, images[key])
            elif image_keys:
                images[image_keys[0]] = _as_batch(arrays[image_keys[0]]())
        if not images and len(arrays) == 1:
            images = {key: _as_batch(read()) for key, read in arrays.items()}
        if not images:
            raise InputError(
                f"{path} holds the arrays {', '.join(list(arrays)[:10]) or 'none'}. Save it with "
                "numpy.savez(file, images=...)."
            )
        pixels = to_pixels(path, list(images.values()), options)
    return {
        key: Listing(each, labels.get(key, [""] * len(each)), names or None)
        for key, each in zip(images, pixels, strict=True)
    }


def _as_batch(array: NDArray[Any]) -> NDArray[Any]:
    """One H×W×3 image would pass for H images that are three pixels wide."""
    is_one = array.ndim == 3 and array.shape[2] in (1, 3)
    is_one |= array.ndim == 2 and math.isqrt(array.shape[1]) ** 2 != array.shape[1]
    return array[None] if is_one else array


def as_listing(
    path: Path | str,
    images: NDArray[Any],
    labels: NDArray[Any],
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Listing:
    """Build a listing from arrays. `path` names them in error messages."""
    return Listing(to_pixels(path, [images], options)[0], _parse_labels(path, labels, images))


def _read(path: Path, entry: Entry) -> NDArray[Any]:
    with entry.open() as file, as_damage():
        is_old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, dtype = header(file)
        if dtype.kind not in "biufUS" or not shape or min(shape) < 1:
            raise InputError(
                f"{path}: {entry.name} is empty or holds Python objects, which are not "
                "loaded. Save a plain array of numbers or text."
            )
        stored = (path / entry.name if path.is_dir() else path).stat().st_size
        check_unpacked(path, stored, math.prod(shape) * dtype.itemsize)
        array = allocate(shape[::-1] if is_fortran else shape, dtype)
        if not read_into(array, file):
            raise EOFError(f"{entry.name} is truncated")
    return array.T if is_fortran else array


def to_pixels(
    path: Path | str, arrays: Sequence[NDArray[Any]], options: ReadOptions
) -> list[NDArray[np.uint8]]:
    """Bring the splits of one data set to N×H×W×C and 8 bits, all on the same scale."""
    arrays = [_to_channels_last(path, array) for array in arrays]
    ends = np.array([(a[r].min(), a[r].max()) for a in arrays for r in iter_chunks(a)], np.float64)
    if not np.isfinite(ends).all():
        raise InputError(f"{path} has pixels that are NaN or infinite. Replace them with numbers.")
    is_integer = all(array.dtype.kind != "f" for array in arrays)
    pixel_range = options.pixel_range or guess_range(
        path, ends.min(), ends.max(), is_integer=is_integer
    )
    converted = []
    for array in arrays:
        pixels = array
        if array.dtype != np.uint8 or tuple(pixel_range) != (0, 255):
            pixels = allocate(array.shape)
            for rows in iter_chunks(array, pixels):
                pixels[rows] = to_8_bits(array[rows], pixel_range)
        converted.append(pixels)
    return converted


def _to_channels_last(path: Path | str, array: NDArray[Any]) -> NDArray[Any]:
    shape = array.shape
    if array.ndim == 2 and math.isqrt(shape[1]) ** 2 == shape[1]:
        side = math.isqrt(shape[1])
        array = array.reshape(-1, side, side)
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and shape[1] in (1, 3, 4) and shape[3] not in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] not in (1, 3, 4) or not _has_numbers(array):
        raise InputError(
            f"{path} has images of shape {list(shape)} and type {array.dtype}. Save numbers as "
            "N×H×W, N×H×W×C or N×C×H×W, with 1, 3 or 4 channels."
        )
    return array


def _has_numbers(array: NDArray[Any]) -> bool:
    return array.size > 0 and array.dtype.kind in "biuf"


def _as_text(array: NDArray[Any]) -> list[str]:
    values = array.tolist()
    return [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]


def _parse_labels(path: Path | str, labels: NDArray[Any], images: NDArray[Any]) -> list[str]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind not in "US" and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    is_text = labels.dtype.kind in "US"
    if labels.shape != images.shape[:1] or not (
        is_text or (_has_numbers(labels) and not np.mod(labels, 1).any())
    ):
        raise InputError(
            f"{path} has {len(images):,} images, and labels of shape {list(labels.shape)} and "
            f"type {labels.dtype}. Give each image one whole number or one name."
        )
    return _as_text(labels) if is_text else list(map(str, labels.astype(np.int64).tolist()))
