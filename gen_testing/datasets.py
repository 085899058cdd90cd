"""Labelled images from IDX files, the format of MNIST."""

import gzip
import hashlib
import math
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gen_testing.errors import InputError

MAX_IDX_BYTES = 4 * 2**30
_CHUNK = 2**24
_SPLIT_WORDS = {"train": "train", "test": "t10k|test"}

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Dataset:
    images: NDArray[np.uint8]  # N×H×W×C, square
    labels: NDArray[np.int64]

    @property
    def class_counts(self) -> list[int]:
        return [int(count) for count in np.bincount(self.labels)]

    def sha256(self) -> str:
        digest = hashlib.sha256(self.images.data)
        digest.update(self.labels.data)
        return digest.hexdigest()


def read_dataset(folder: Path, split: Split = "train") -> Dataset:
    dataset = find_dataset(folder, split)
    if dataset is None:
        raise InputError(
            f"{folder} has no IDX files of {split} images. Name the folder that holds files such "
            "as train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz."
        )
    return dataset


def find_dataset(folder: Path, split: Split) -> Dataset | None:
    """The split's images and labels, or None if the folder has no images of that split."""
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {found}. Name the folder that holds the IDX files.")
    image_file, label_file = _find(folder, split, "images"), _find(folder, split, "labels")
    if image_file is None:
        return None
    if label_file is None:
        raise InputError(f"{image_file} has no labels beside it. Add the matching labels file.")

    images, labels = read_idx(image_file), read_idx(label_file)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[1] != images.shape[2] or images.shape[3] not in (1, 3):
        raise InputError(
            f"{image_file} has shape {list(images.shape)}. It must hold square grey or RGB images."
        )
    if labels.shape != images.shape[:1]:
        raise InputError(
            f"{image_file} has {len(images):,} images, but {label_file} has shape "
            f"{list(labels.shape)}. Use two files that belong together."
        )
    return Dataset(images, labels.astype(np.int64))


def _find(folder: Path, split: Split, part: str) -> Path | None:
    """Looks two folders deep, as torchvision and unpacked archives nest the files."""
    name = re.compile(rf"([^.].*)?({_SPLIT_WORDS[split]})[-_.]{part}[-_.]idx\d[-_.]ubyte(\.gz)?")
    for pattern in ("*", "*/*", "*/*/*"):
        files = [p for p in folder.glob(pattern) if name.fullmatch(p.name.lower()) and p.is_file()]
        # A packed file and its unpacked copy count as one.
        distinct = sorted({str(path).lower().removesuffix(".gz") for path in files})
        if len(distinct) > 1:
            raise InputError(
                f"{folder} holds several sets of {split} {part} ({distinct[0]}, {distinct[1]}). "
                "Name a folder with only one."
            )
        if files:
            return min(files)
    return None


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An array of unsigned bytes. The content, not the name, tells whether it is gzipped."""
    try:
        with path.open("rb") as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            file = gzip.GzipFile(fileobj=raw) if packed else raw
            magic, rank = struct.unpack("3sB", file.read(4))
            if magic != b"\0\0\x08" or not 1 <= rank <= 4:
                raise InputError(f"{path} is not an IDX file of bytes. Download it again.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            size = math.prod(shape)
            if not 0 < size <= MAX_IDX_BYTES:
                raise InputError(
                    f"{path} claims shape {list(shape)}. It must hold between 1 byte and 4 GiB."
                )
            content = bytearray()  # grows with what is there, whatever the header claims
            while len(content) <= size and (chunk := file.read(_CHUNK)):
                content += chunk
    except (OSError, EOFError, struct.error, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Download it again.") from error
    if len(content) != size:
        found = "truncated" if len(content) < size else "longer than its header says"
        raise InputError(f"{path} is {found}. Download it again.")
    return np.frombuffer(content, dtype=np.uint8).reshape(shape)
