"""Types for labelled images, before (`Listing`) and after (`Dataset`) decoding."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.data.archives import Entry
from gen_testing.data.large_arrays import iter_chunks

Split = Literal["train", "test"]
Cells = tuple[tuple[str, str], ...]  # those of one table row, by their headings


class Listing(NamedTuple):
    """One split, with its images not yet decoded or resized."""

    images: NDArray[np.uint8] | Sequence[Entry]  # N×H×W×C, or files
    labels: Sequence[str]  # a class's name, or its number as text
    names: tuple[str, ...] | None = None  # if the format has them; labels are then their indices
    cells: Mapping[str, Cells] = MappingProxyType({})  # what a table also says, by the file's name


Listings = dict[Split, Listing]


@dataclass(frozen=True)
class Dataset:
    images: NDArray[np.uint8]  # N×H×W×C, square
    labels: NDArray[np.int64]
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return int(self.images.shape[1])

    @property
    def channels(self) -> int:
        return int(self.images.shape[3])

    @property
    def classes(self) -> list[int]:
        """The classes that have images."""
        return list(map(int, np.unique(self.labels)))

    @property
    def class_counts(self) -> list[int]:
        return [int(count) for count in np.bincount(self.labels, minlength=len(self.names))]

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for rows in iter_chunks(self.images):
            digest.update(np.ascontiguousarray(self.images[rows]).data)
        digest.update(self.labels.data)
        return digest.hexdigest()


def describe_counts(names: Sequence[str], counts: Sequence[int]) -> str:
    each = ", ".join(map("{}: {:,}".format, names[:1000], counts))
    return f"{sum(counts):,} images in {len(names):,} classes. {each}"
