"""Open image files, and convert them to upright, opaque 8-bit pixels.

Colour profiles are ignored, and CMYK is converted without one, as in torchvision's ImageFolder.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from gen_testing.data.archives import Entry
from gen_testing.data.deep_colour import DeepTiff, deep_colour_kind, packed_range, read_deep_colour
from gen_testing.data.framing import Frame, frame_image
from gen_testing.data.options import ReadOptions, option_name
from gen_testing.data.pixel_range import ROUNDING, PixelRange, guess_range, to_8_bits
from gen_testing.errors import InputError, needs_extra, one_line
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note, warn

MAX_PIXELS = 120_000_000
_RANGE_SAMPLE = 200  # files whose values decide the range of images with more than 8 bits
_FAINT = 32  # an image whose levels differ by less than this shows nothing
# Raster formats only: Pillow would hand PostScript to another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "TGA")
# With endings that cannot be decoded, so that those files are listed and not overlooked.
_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm"),
    *(".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".tga", ".heic", ".heif", ".svg", ".dcm", ".psd"),
)
_HEIC_ENDINGS = (".heic", ".heif")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SIXTEEN_BITS = (0, 65535)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_METADATA_KEYS = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")


class UnreadableError(Exception):
    """One image cannot be read. The others may be readable."""


def is_image_file(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


@contextmanager
def open_image(entry: Entry) -> Iterator[Image.Image]:
    """Open an image, and read only its header."""
    try:
        with entry.open() as file, warnings.catch_warnings(action="ignore"):
            image = _read_header(file)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (InputError, UnreadableError):
        raise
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


def _read_header(file: IO[bytes]) -> Image.Image:
    Image.init()
    try:
        return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        file.seek(0)
        start = file.read(12)
        file.seek(0)
        if start[:4] in TiffImagePlugin.PREFIXES:
            return DeepTiff(file)
        if start[4:8] != b"ftyp" or start[8:] not in _HEIC_BRANDS:
            raise
    try:
        _register_heic()
    except InputError as error:
        raise UnreadableError(str(error)) from None
    return Image.open(file, formats=["HEIF"])


def _register_heic() -> None:
    with needs_extra("heic", "Reading HEIC photos"):
        import pi_heif
    pi_heif.register_heif_opener()


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the width and height that the image has once it is upright, from its header alone."""
    is_sideways = read_orientation(image) >= 5
    if is_sideways and image.format != "TIFF":  # Pillow gives a TIFF's size as if it were upright
        return image.height, image.width
    return image.size


def is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


class ImageConverter:
    """Brings the images of one data set to 8-bit pixels, all on the same scale."""

    def __init__(self, files: Sequence[Entry], options: ReadOptions) -> None:
        heic_files = sum(entry.name.lower().endswith(_HEIC_ENDINGS) for entry in files)
        if 2 * heic_files > len(files):  # too many to leave out
            _register_heic()
        self._files = files
        self.options = options
        self._ranges: dict[str, PixelRange] = {}  # by the kind of number
        self._on_black = set[str]()
        self._blank = set[str]()
        self._noted = 0, 0

    def convert(self, image: Image.Image, name: str, frame: Frame) -> NDArray[np.uint8]:
        """Return the image's pixels in a frame."""
        return frame_image(self.decode(image, name, frame.detail), frame)

    def decode(self, image: Image.Image, name: str, detail: int | None) -> Image.Image:
        """Return it upright, opaque and in 8 bits. A JPEG may shrink, down to `detail` a side."""
        if detail:
            image.draft(None, (detail, detail))  # a large JPEG decodes far quicker at a fraction
        if _number_kind(image):
            image = self._reduce_depth(image, name)
        else:
            image.load()  # which turns a TIFF, and reads any metadata that follows the pixels
            image = turn_upright(image, read_orientation(image))
        if image.has_transparency_data:
            image = self._flatten(image.convert("RGBA"), name)
        if image.mode == "LAB":  # Pillow converts this to nothing but RGB
            image = image.convert("RGB")
        return image

    def note_transparency(self) -> None:
        """Say which images were not laid on white, or are blank; once for the same images."""
        if len(self._on_black) > self._noted[0]:
            note(
                f"Note: {format_count(len(self._on_black), 'transparent image')}, such as "
                f"{min(self._on_black)}, would be blank on white, so black was put behind. To "
                f"choose one colour for all, set {option_name('background')}."
            )
        if len(self._blank) > self._noted[1]:
            warn(
                f"nothing can be seen in {format_count(len(self._blank), 'transparent image')}"
                f", such as {min(self._blank)}. Check the alpha channel, or set "
                f"{option_name('background')}."
            )
        self._noted = len(self._on_black), len(self._blank)

    def _flatten(self, image: Image.Image, name: str) -> Image.Image:
        if np.asarray(image.getchannel("A")).min() == 255:
            return image
        stated = self.options.background
        for colour in [stated] if stated else ["white", "black"]:
            flat = Image.alpha_composite(Image.new("RGBA", image.size, colour), image)
            if np.ptp(np.asarray(flat), axis=(0, 1)).max() >= _FAINT:
                if colour != (stated or "white"):
                    self._on_black.add(name)
                return flat
        self._blank.add(name)
        return Image.alpha_composite(Image.new("RGBA", image.size, stated or "white"), image)

    def _reduce_depth(self, image: Image.Image, name: str) -> Image.Image:
        """Return an image of over 8 bits a channel upright, and in 8 bits."""
        kind = _number_kind(image)
        values, alpha = _read_values(image)
        stated = self.options.pixel_range or packed_range(image)
        pixel_range = stated or self._shared_range(kind, name, values)
        if values.ndim == 3 and tuple(pixel_range) == _SIXTEEN_BITS:
            pixels = _high_bytes(values)
        else:
            pixels = to_8_bits(values, pixel_range)
        if alpha is not None:
            is_16_bits = alpha.max() > pixel_range[1] or tuple(pixel_range) == _SIXTEEN_BITS
            opacity = _high_bytes(alpha) if is_16_bits else to_8_bits(alpha, (0, pixel_range[1]))
            pixels = np.dstack([pixels, opacity])
        return turn_upright(Image.fromarray(pixels), read_orientation(image))

    def _shared_range(self, kind: str, name: str, values: NDArray[np.float32]) -> PixelRange:
        """Return the range of the data set's images of this kind. `values` must lie within it."""
        least = float(values.min())
        most = float(values.max())
        if kind not in self._ranges:
            self._ranges[kind] = self._guess_range(kind, name, least, most)
        black, white = self._ranges[kind]
        slack = ROUNDING * (white - black)
        if least < black - slack or most > white + slack:
            raise InputError(
                f"{name} has pixels from {least:g} to {most:g}, while the other images lie within "
                f"{black:g} to {white:g}. Save all on one scale, or give the values of black and "
                f"white as {option_name('pixel_range')}."
            )
        return black, white

    def _guess_range(self, kind: str, name: str, least: float, most: float) -> PixelRange:
        """Guess from a sample, since one dark image in 0-255 looks like a bright one in 0-1."""
        for entry in self._files[:: max(len(self._files) // _RANGE_SAMPLE, 1)]:
            with suppress(UnreadableError), open_image(entry) as image:
                if _number_kind(image) == kind:
                    values, _ = _read_values(image)
                    least = min(least, float(values.min()))
                    most = max(most, float(values.max()))
        subject = name if len(self._files) < 2 else f"The data, with files such as {name},"
        is_integer = not kind.endswith("float")
        black, white = guess_range(subject, least, most, is_integer=is_integer)
        if is_integer and kind != "int32" and white <= 255:
            note(
                f"Note: no pixel of 16-bit images such as {name} is above {most:g}, so {white} "
                f"was taken for white. If that is wrong, set {option_name('pixel_range')}."
            )
        return black, white


def _number_kind(image: Image.Image) -> str:
    """Return the kind of number in an image of over 8 bits, and otherwise nothing."""
    if image.mode.startswith("I;16"):
        return "uint16"
    return {"F": "float", "I": "int32"}.get(image.mode) or deep_colour_kind(image)


def _read_values(image: Image.Image) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    """Return a deep image's values and any alpha. NaN and infinity, which mark gaps, become 0."""
    if deep_colour_kind(image):
        return read_deep_colour(image)
    return np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0), None


def _high_bytes(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Reduce 16-bit colour as Pillow does, so that a model sees what its own loader gives."""
    return (values // 256).astype(np.uint8)


def read_orientation(image: Image.Image) -> int:
    """Return the orientation in the metadata read so far, or 1 (upright) if none is legible."""
    if hasattr(image, "tag_v2"):
        orientation = image.tag_v2.get(ExifTags.Base.Orientation)
    else:
        metadata = Image.Image()  # a PNG's own `getexif` would decode its pixels
        metadata.info = image.info
        try:
            with warnings.catch_warnings(action="ignore"):
                orientation = metadata.getexif().get(ExifTags.Base.Orientation)
        except Exception:  # each kind of damage raises its own
            return 1
    return int(orientation) if orientation in _TURNS else 1


def turn_upright(image: Image.Image, orientation: int) -> Image.Image:
    """Return an upright copy, without the metadata that would have it turned again.

    `ImageOps.exif_transpose` would rewrite that metadata, and fails on any odd tag in it.
    """
    upright = image.transpose(_TURNS[orientation]) if orientation in _TURNS else image.copy()
    for key in _METADATA_KEYS:
        upright.info.pop(key, None)
    return upright
