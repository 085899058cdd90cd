"""From a listing to one array of equal images."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.data.dataset import Listing, allocate, release
from gen_testing.data.pictures import UnreadableError, is_grey, opened, squared
from gen_testing.errors import InputError
from gen_testing.images import without_grey_axis
from gen_testing.progress import note, progress

MAX_OWN_SIZE = 256
_MIXED_SIZES = (16, 64)  # the least and the most that images of several sizes are brought to
_LOOKED_AT = 200  # images whose pixels decide between grey and colour


def natural_shape(listing: Listing) -> tuple[int, int]:
    """The size and channels to use where the config states none."""
    if isinstance(listing.images, np.ndarray):
        sizes, has_colour = [listing.images.shape[1:3]], listing.images.shape[3] > 1
    else:
        sizes, coloured = [], []
        for entry in listing.images:
            with suppress(UnreadableError), opened(entry) as image:
                sizes.append(image.size)
                coloured += [] if is_grey(image) else [entry]
        has_colour = False
        for entry in coloured[:: max(len(coloured) // _LOOKED_AT, 1)]:
            with suppress(UnreadableError), opened(entry) as image:  # grey is often saved as RGB
                if has_colour := bool(np.ptp(squared(image, 32, 3, "crop"), axis=2).any()):
                    break
    side = int(statistics.median(map(min, sizes or [(1, 1)])))
    if set(sizes) != {(side, side)} or side > MAX_OWN_SIZE:
        side = min(max(1 << (side.bit_length() - 1), _MIXED_SIZES[0]), _MIXED_SIZES[1])
    return side, 3 if has_colour else 1


def decode(
    listing: Listing, rows: Sequence[int], size: int, channels: int, fit: str
) -> tuple[NDArray[np.uint8], list[int]]:
    """The images of `rows`, and which of those rows could be read. The rest are listed."""
    source = listing.images
    if isinstance(source, np.ndarray) and source.shape[1:] == (size, size, channels):
        return source if len(rows) == len(source) else source[list(rows)], list(rows)
    images, read = allocate((len(rows), size, size, channels)), list[int]()
    for row, pixels in _each(listing, rows, size, channels, fit):
        images[len(read)] = pixels
        read.append(row)
        if len(read) % 256 == 0:
            release(images)
            if isinstance(source, np.ndarray):
                release(source)
    if len(read) < len(rows):
        note(f"{len(rows) - len(read):,} of {len(rows):,} files cannot be read and are left out.")
    if len(read) < len(rows) / 2:
        raise InputError(
            f"Only {len(read):,} of {len(rows):,} images can be read; the others are listed above. "
            "Check their paths, or convert them to PNG or JPEG."
        )
    return images[: len(read)], read


def _each(
    listing: Listing, rows: Sequence[int], size: int, channels: int, fit: str
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    with progress("images", len(rows), show=len(rows) >= 2000) as show:
        for done, row in enumerate(rows, 1):
            item = listing.images[row]
            if isinstance(item, np.ndarray):
                yield row, squared(Image.fromarray(without_grey_axis(item)), size, channels, fit)
            else:
                try:
                    with opened(item) as image:
                        pixels = squared(image, size, channels, fit)
                    yield row, pixels
                except UnreadableError as error:
                    note(f"Unreadable: {item.name} ({error})")
            show(done, "reading")
