"""The results of `sample`, `rerender` and `score`, which are arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.utils.formatting import format_count
from gen_testing.utils.result import Picture, Result


class Samples(Result):
    """The arrays of `sample`, row for row."""

    images: NDArray[np.uint8]
    classes: NDArray[np.int64]
    seeds: NDArray[np.int64]
    psi: NDArray[np.float64]

    def describe_images(self) -> str:
        count, height, width = self.images.shape[:3]
        return f"{format_count(count, 'image')} of {height}×{width}"

    def _describe(self) -> Iterator[str]:
        yield f"{self.describe_images()}, in the arrays {', '.join(self)}."

    def _list_pictures(self) -> Iterator[Picture]:
        for row, image in enumerate(self.images):
            caption = f"class {self.classes[row]}, seed {self.seeds[row]}, ψ {self.psi[row]:g}"
            yield Picture(np.atleast_3d(image), caption)


class Rerendered(Samples):
    """The arrays of `rerender`, row for row."""

    ids: NDArray[np.str_]
    predicted: NDArray[np.int64]
    predicted_names: NDArray[np.str_]
    sources: NDArray[np.uint8]
    inner: NDArray[np.uint8]
    has_source: NDArray[np.bool_]

    def _list_pictures(self) -> Iterator[Picture]:
        for row, image in enumerate(self.images):
            caption = f"{self.ids[row]}: class {self.classes[row]} → {self.predicted[row]}"
            yield Picture(np.atleast_3d(image), caption)


class Scores(np.ndarray[tuple[int, ...], np.dtype[np.float64]]):  # NDArray is no class
    """The referee's score for each image. What is computed from it prints as any array does.

    Attributes:
        min_score: The least score of an image that is estimated valid.
    """

    min_score: float | None = None

    @property
    def estimated_valid(self) -> int | None:
        if self.min_score is None:
            return None
        return int(np.count_nonzero(np.asarray(self) >= self.min_score))

    def __array_wrap__(self, array: Any, context: Any = None, is_scalar: bool = False, /) -> Any:
        return array[()] if is_scalar else np.asarray(array)

    def describe(self) -> str:
        return (
            f"Of {format_count(len(self), 'image')}, {self.estimated_valid:,} are estimated "
            f"valid, at {self.min_score} or more."
        )

    def __repr__(self) -> str:
        values = np.asarray(self)
        if self.min_score is None:
            return repr(values)
        first = np.array2string(values, precision=2, suppress_small=True, threshold=20)
        return f"{self.describe()}\n{first}"

    def __str__(self) -> str:
        return str(np.asarray(self)) if self.min_score is None else repr(self)
