"""From image files as people have them to square 8-bit pixels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from gen_testing.data.trees import Entry
from gen_testing.errors import InputError, one_line

MAX_PIXELS = 120_000_000
# Raster formats only: Pillow would hand PostScript to another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "TGA")
# With endings that cannot be decoded, so that those files are listed and not overlooked.
_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm"),
    *(".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".tga", ".heic", ".heif", ".svg", ".dcm", ".psd"),
)


class UnreadableError(Exception):
    """One file is no usable image. The others may be."""


def is_picture(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


@contextmanager
def opened(entry: Entry) -> Iterator[Image.Image]:
    """The image with only its header read."""
    Image.init()
    try:
        with entry.open() as file, warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(
            f"{entry.name} has over {MAX_PIXELS:,} pixels, which is the limit. Shrink or remove it."
        ) from None
    except UnidentifiedImageError:
        raise UnreadableError("not an image in a format that is known here") from None
    except FileNotFoundError:
        raise UnreadableError("it does not exist") from None
    except Exception as error:  # each decoder raises its own
        raise UnreadableError(one_line(error)) from error


def is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


def squared(image: Image.Image, size: int, channels: int, fit: str) -> NDArray[np.uint8]:
    """Upright, on white where it is transparent, and `size` × `size` × `channels`."""
    image.draft(None, (4 * size, 4 * size))  # a large JPEG decodes far quicker at a fraction
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        scale = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        image = Image.fromarray(np.rint(values * scale).clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (size, size):
        method = Image.Resampling.LANCZOS
        resize = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}[fit]
        image = resize(image, (size, size), method)  # type: ignore[operator]
    return np.atleast_3d(np.asarray(image))
