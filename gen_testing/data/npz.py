"""Arrays in an .npz file, under the names that NumPy, Keras and MedMNIST users give them."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gen_testing.data.dataset import Listing, Listings, Split, allocate, fill, pieces
from gen_testing.data.unpacking import DAMAGE, as_damage, check_unpacked, open_zip, open_zipped
from gen_testing.errors import InputError, one_line

_IMAGES = ("images", "image", "imgs", "x", "data", "arr_0")
_LABELS = ("labels", "label", "classes", "y", "target", "targets", "arr_1")
_FORMS: dict[Split, tuple[str, ...]] = {
    "train": ("{}_train", "train_{}", "{}"),
    "test": ("{}_test", "test_{}", "{}_val", "val_{}"),
}


@contextmanager
def _arrays(path: Path) -> Iterator[dict[str, Callable[[], NDArray[Any]]]]:
    """A reader for each array, by its name in lower case."""
    try:
        with open_zip(path) as archive:
            yield {
                member.filename.lower().removesuffix(".npy"): partial(_read, path, archive, member)
                for member in archive.infolist()
            }
    except InputError:
        raise
    except (*DAMAGE, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read ({one_line(error)}). Save it again.") from error


def list_npz(path: Path) -> Listings:
    found: Listings = {}
    with _arrays(path) as members:
        for split, forms in _FORMS.items():
            keys = [
                next((f.format(n) for f in forms for n in names if f.format(n) in members), "")
                for names in (_IMAGES, _LABELS)
            ]
            if all(keys):
                found[split] = as_listing(path, *(members[key]() for key in keys))
    if not found:
        raise InputError(
            f"{path} holds the arrays {', '.join(list(members)[:10]) or 'none'}. Save it with "
            "numpy.savez(file, images=..., labels=...)."
        )
    return found


def unlabelled_images(path: Path, *, regardless: bool) -> NDArray[np.uint8] | None:
    """None if the file has labels too, unless those are not wanted."""
    with _arrays(path) as members:
        keys = list(members) if len(members) == 1 else [n for n in _IMAGES if n in members]
        if keys and (regardless or not members.keys() & set(_LABELS) - set(keys)):
            return _pixels(path, members[keys[0]]())
    return None


def as_listing(path: Path | str, images: NDArray[Any], labels: NDArray[Any]) -> Listing:
    """`path` is what the messages call the arrays."""
    return Listing(_pixels(path, images), _labels(path, labels, images))


def _read(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with open_zipped(archive, member) as file, as_damage():
        is_old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        shape, is_fortran, dtype = header(file)
        if dtype.kind not in "biufUS" or not shape or min(shape) < 1:
            raise InputError(
                f"{path}: {member.filename} is empty or holds Python objects, which are not "
                "loaded. Save a plain array of numbers or text."
            )
        check_unpacked(path, path.stat().st_size, math.prod(shape) * dtype.itemsize)
        array = allocate(shape[::-1] if is_fortran else shape, dtype)
        if not fill(array, file):
            raise EOFError(f"{member.filename} is truncated")
    return array.T if is_fortran else array


def _pixels(path: Path | str, array: NDArray[Any]) -> NDArray[np.uint8]:
    shape = array.shape
    if array.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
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
    ends = np.array([(array[rows].min(), array[rows].max()) for rows in pieces(array)], np.float64)
    low, high = _range(path, ends.min(), ends.max(), array.dtype)
    if array.dtype == np.uint8 and high == 255:
        return array
    pixels = allocate(array.shape)
    for rows in pieces(array, pixels):
        pixels[rows] = np.rint((array[rows].astype(np.float32) - low) * (255 / (high - low)))
    return pixels


def _has_numbers(array: NDArray[Any]) -> bool:
    return array.size > 0 and array.dtype.kind in "biuf"


def _range(path: Path | str, least: float, most: float, dtype: np.dtype[Any]) -> tuple[int, int]:
    for low, high in [(0, 1), (-1, 1), (0, 255)] + [(0, 65535)] * (dtype.kind in "iu"):
        if low <= least and most <= high:
            return low, high
    raise InputError(
        f"{path} has pixels from {least:g} to {most:g}. Undo any normalisation, and save them "
        "as 0 to 255, 0 to 1 or -1 to 1."
    )


def _labels(path: Path | str, labels: NDArray[Any], images: NDArray[Any]) -> list[str]:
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
    return [str(label) for label in labels.astype(str if is_text else np.int64).tolist()]
