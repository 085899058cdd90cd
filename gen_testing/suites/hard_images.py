"""Write and read the images of a suite that are no faults: the hard ones, and the controls.

Generated hard images stand in hard.npz. A scan's stand in photos.zip as untouched photos, each with
the conditions that a replay puts it under. Those photos also serve as controls for their classes.
"""

import hashlib
import io
import math
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field, TypeAdapter, field_validator

from gen_testing.data.npz import list_npz
from gen_testing.errors import InputError
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.runs.examples import read_examples
from gen_testing.runs.run import Run
from gen_testing.runs.sample_queries import HardImage, read_hard_images
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.suites.manifest import CONTROLS, HardImages, Manifest
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.paths import is_file
from stylegan2_ada.atomic import write_atomically

_MAX_CONTROL_BYTES = 4_800_000  # before compression, so that the file stays under 5 MB
_MAX_PHOTO_BYTES = 14_000_000  # so that a suite with its faults stays under 25 MB
_MAX_UNPACKED_BYTES = 2**26
_INDEX = "photos.json"


class Copy(BaseModel):
    """A changed copy of a photo, and whether the suite's model read it wrongly."""

    condition: str
    severity: float = Field(gt=0, le=1)
    wrong: bool

    @field_validator("condition")
    @classmethod
    def _check_condition(cls, name: str) -> str:
        if name not in CONDITIONS:
            raise ValueError("is no built-in condition")
        return name


class _Photo(BaseModel):
    label: int
    unit: int
    copies: list[Copy] = Field(max_length=100)


class HardSet(NamedTuple):
    pixels: Pixels
    labels: NDArray[np.int64]
    units: NDArray[np.int64]
    copies: Sequence[Sequence[Copy]]  # of each photo; empty for generated images


_PHOTOS = TypeAdapter(list[_Photo])


def pack_hard_images(run: Run) -> tuple[HardImages, bytes] | None:
    """Return the manifest's entry for a run's hard images, and their file's content."""
    rows = read_hard_images(run.store)
    if not rows:
        return None
    are_photos = any(row.copies is not None for row in rows)
    if are_photos:
        rows, content = pack_photos(run, rows)
        sha256 = hashlib.sha256(content).hexdigest()
    else:
        images = np.stack([run.pixels(row.image) for row in rows])
        content = _pack_arrays(images, [row.label for row in rows])
        sha256 = _hash_pixels(images)
    classifier = run.models["classifier"]
    entry = HardImages(
        file="photos.zip" if are_photos else "hard.npz",
        images=len(rows),
        units=len({row.unit for row in rows}) if are_photos else None,
        sha256=sha256,
        classifier=classifier["name"],
        classifier_sha256=classifier["sha256"],
        wrong=[number for number, row in enumerate(rows) if row.predicted != row.label],
    )
    return entry, content


def read_hard_set(folder: Path, suite: Manifest) -> HardSet | None:
    return read_image_set(folder, suite.hard_images, suite) if suite.hard_images else None


def read_image_set(folder: Path, entry: HardImages, suite: Manifest) -> HardSet:
    """Read the hard images or the field photos."""
    path = folder / entry.file
    hard = None
    if is_file(path):
        hard = _read_photos(path, entry, suite) if entry.are_photos else _read_arrays(path, entry)
    if hard is None:
        raise InputError(
            f"{path} is missing or has changed. Restore it (under Git LFS, with `git lfs pull`), "
            "or export the run into a new folder."
        )
    return hard


def write_controls(folder: Path, run: Run, covered: Collection[int]) -> None:
    """Write plain images for the preprocessing check: all, or an even choice of those that fit.

    The classes in `covered` need none, since the suite has hard photos of them.
    """
    examples = [
        row for row in read_examples(run.store, "example", "check") if row.label not in covered
    ]
    examples.sort(key=lambda row: row.label)
    count = min(len(examples), _MAX_CONTROL_BYTES // (math.prod(run.domain.shape) + 8))
    if count:
        chosen = [examples[n * len(examples) // count] for n in range(count)]
        images = np.stack([run.pixels(row.image) for row in chosen])
        write_atomically(folder / CONTROLS, _pack_arrays(images, [row.label for row in chosen]))


def read_controls(folder: Path, suite: Manifest) -> tuple[Pixels, NDArray[np.int64]] | None:
    """Return the plain images and their classes, if the suite has any."""
    parts = []
    hard = read_hard_set(folder, suite) if suite.has_hard_photos else None
    if hard:
        parts.append((hard.pixels, hard.labels))
    if is_file(folder / CONTROLS):
        parts.append(_read_control_file(folder / CONTROLS, suite))
    if not parts:
        return None
    pixels, labels = zip(*parts, strict=True)
    return np.concatenate(pixels), np.concatenate(labels)


def _read_control_file(path: Path, suite: Manifest) -> tuple[Pixels, NDArray[np.int64]]:
    images, labels, *_ = next(iter(list_npz(path).values()))
    are_classes = all(n.isdecimal() and int(n) < len(suite.class_names) for n in labels)
    if np.asarray(images).shape[1:] != suite.image_shape or not are_classes:
        raise InputError(f"{path} does not belong to the suite. Restore or delete it.")
    return np.asarray(images), np.array(labels, np.int64)


def _pack_arrays(images: Pixels, classes: Sequence[int]) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, images=images, classes=classes)
    return content.getvalue()


def _read_arrays(path: Path, entry: HardImages) -> HardSet | None:
    images, labels, *_ = next(iter(list_npz(path).values()))
    pixels = np.asarray(images)
    if _hash_pixels(pixels) != entry.sha256:
        return None
    return HardSet(pixels, np.array(labels, np.int64), np.arange(len(pixels)), [()] * len(pixels))


def _hash_pixels(images: Pixels) -> str:
    return hashlib.sha256(repr(images.shape).encode() + images.tobytes()).hexdigest()


def pack_photos(run: Run, rows: Sequence[HardImage]) -> tuple[list[HardImage], bytes]:
    """Pack the first photos that fit, as lossless WebP. They stand in a random order."""
    content = io.BytesIO()
    packed: list[HardImage] = []
    with zipfile.ZipFile(content, "w") as archive:
        for row in rows:
            file = io.BytesIO()
            image = Image.fromarray(without_grey_axis(run.pixels(row.image)))
            image.save(file, "WEBP", lossless=True, quality=20, method=2)
            if packed and content.tell() + file.tell() > _MAX_PHOTO_BYTES:
                break
            archive.writestr(zipfile.ZipInfo(f"{len(packed)}.webp"), file.getvalue())
            packed.append(row)
        photos = [_describe_photo(row) for row in packed]
        archive.writestr(zipfile.ZipInfo(_INDEX), _PHOTOS.dump_json(photos), zipfile.ZIP_DEFLATED)
    return packed, content.getvalue()


def _describe_photo(row: HardImage) -> _Photo:
    copies = [
        Copy(condition=condition, severity=severity, wrong=predicted != row.label)
        for condition, severity, predicted, _ in row.copies or ()
    ]
    return _Photo(label=row.label, unit=row.unit, copies=copies)


def _read_photos(path: Path, entry: HardImages, suite: Manifest) -> HardSet | None:
    if path.stat().st_size > _MAX_UNPACKED_BYTES or sha256_of(path) != entry.sha256:
        return None
    height, width, channels = suite.image_shape
    images = []
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > _MAX_UNPACKED_BYTES:
                return None
            photos = _PHOTOS.validate_json(archive.read(_INDEX))
            for number in range(len(photos)):
                with Image.open(archive.open(f"{number}.webp"), formats=["WEBP"]) as image:
                    if image.size != (width, height):
                        return None
                    images.append(np.asarray(image.convert("RGB"))[..., :channels])
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        return None
    labels = np.array([photo.label for photo in photos])
    units = np.array([photo.unit for photo in photos])
    return HardSet(np.stack(images), labels, units, [photo.copies for photo in photos])
