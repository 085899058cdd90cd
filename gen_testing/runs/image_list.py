"""What a run and a suite share: a list of labelled images, as a table, a data set or a grid."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

import numpy as np
from PIL import Image

from gen_testing.images import data_uri, encode_png
from gen_testing.utils.argument_types import check_types
from gen_testing.utils.pictures import display_size
from gen_testing.utils.templating import render

if TYPE_CHECKING:
    import pandas as pd

    from gen_testing.runs.torch_dataset import ImageDataset

_SHOWN = 48
_SHOWN_PIXELS = 112


class LabelledImage(Protocol):
    @property
    def label(self) -> int: ...

    @property
    def predicted_name(self) -> str: ...

    @property
    def image(self) -> Image.Image: ...


_Item = TypeVar("_Item", bound=LabelledImage)


class ImageList(ABC, Generic[_Item]):
    """Can be counted, indexed and iterated. Images are read from disk when they are used."""

    path: Path
    class_names: list[str]
    data_names: list[str]
    _items: list[_Item]
    _columns: Sequence[str]  # of `to_pandas`

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._items)

    def __getitem__(self, index: int) -> _Item:
        return self._items[index]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path}: {len(self):,} images>"

    @check_types
    def filter(self, keep: Callable[[_Item], object]) -> Self:
        """Select some of the images. Nothing changes on disk.

        Args:
            keep: Returns true for an item that is to stay.

        Returns:
            An object of the same kind with only those items.

        Example:
            >>> sevens = gen_testing.open_run("runs/mnist").filter(lambda c: c.label == 7)
        """
        selected = copy.copy(self)
        selected._items = list(filter(keep, self._items))
        return selected

    def to_pandas(self) -> "pd.DataFrame":
        """List the images as a table.

        Returns:
            A row for each image, without the pixels.

        Example:
            >>> table = gen_testing.open_run("runs/mnist").to_pandas()
            >>> pairs = table.value_counts(["class_name", "predicted_name"])
        """
        import pandas as pd

        return pd.DataFrame(map(self._to_row, self._items), columns=list(self._columns))

    @check_types
    def dataset(self, transform: Callable[[Image.Image], Any] | None = None) -> "ImageDataset":
        """Offer the images to torch, with their own number of channels.

        Args:
            transform: Applied to each PIL image, as in torchvision. By default an image becomes
                a float tensor, C×H×W in 0-1.

        Returns:
            A `torch.utils.data.Dataset` of (image, label), with `classes`, `class_to_idx` and
            `targets`.

        Example:
            >>> dataset = gen_testing.open_run("runs/mnist").dataset()
            >>> images, labels = next(iter(torch.utils.data.DataLoader(dataset, batch_size=8)))
        """
        from gen_testing.runs.torch_dataset import ImageDataset

        return ImageDataset(self._items, self.data_names, transform)

    @abstractmethod
    def _to_row(self, item: _Item) -> dict[str, Any]: ...

    def _repr_html_(self) -> str:
        """Show a grid in a notebook: the first images of each class in turn."""
        ordered = sorted(self._items, key=lambda item: item.label)
        classes = [list(group) for _, group in groupby(ordered, key=lambda item: item.label)]
        shown = islice(filter(None, chain.from_iterable(zip_longest(*classes))), _SHOWN)
        cells = [(item, *_thumbnail(item.image)) for item in shown]
        template = Path(__file__).with_name("grid.html")
        return render(template, collection=self, names=self.class_names, cells=cells)


def _thumbnail(image: Image.Image) -> tuple[str, int]:
    """Return the image as a data URI, and the width to show it at."""
    image.thumbnail((_SHOWN_PIXELS, _SHOWN_PIXELS))
    width = image.width * display_size(max(image.size), _SHOWN_PIXELS) // max(image.size)
    return data_uri(encode_png(np.atleast_3d(np.asarray(image)))), width
