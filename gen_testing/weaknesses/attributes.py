"""Plain measurements of an image, such as its slant or its brightness.

Each is ranked within the image's class. A weakness can be one end of that ranking.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels

Values = NDArray[np.float32]  # N × attributes; NaN where one does not apply

# A border is plain if this share of it is within so many levels of its median.
_PLAIN_SHARE = 0.7
_PLAIN_LEVELS = 12
_STROKE = 0.16  # of the side: thinner shapes are strokes
_BATCH_VALUES = 2**21


class Attribute(NamedTuple):
    name: str
    low: str  # the words for each end, where {} is a noun such as "digits"
    high: str


# Runs store the values in this order, so a new attribute goes last.
ATTRIBUTES = (
    Attribute("slant", "{} slanted to the left", "{} slanted to the right"),
    Attribute("thickness", "thin {}", "thick {}"),
    Attribute("width", "narrow {}", "wide {}"),
    Attribute("height", "short {}", "tall {}"),
    Attribute("horizontal position", "{} placed to the left", "{} placed to the right"),
    Attribute("vertical position", "{} placed high", "{} placed low"),
    Attribute("brightness", "dark {}", "bright {}"),
    Attribute("contrast", "low-contrast {}", "high-contrast {}"),
    Attribute("sharpness", "smooth or blurred {}", "sharp or finely textured {}"),
    Attribute("saturation", "pale {}", "colourful {}"),
    Attribute("warmth", "bluish {}", "reddish {}"),
)
_THICKNESS = 1
_TONE = slice(6, 9)


def measure_attributes(pixels: Pixels) -> Values:
    """Measure each image. The first six attributes need an object on a plain background."""
    step = max(_BATCH_VALUES // pixels[0].size, 1)
    return np.concatenate([_measure(pixels[at : at + step]) for at in range(0, len(pixels), step)])


def choose_usable(values: Values) -> list[int]:
    """Return the columns that apply to most images. A stroke's tone only repeats its thickness."""
    is_usable = np.isfinite(values).mean(axis=0) >= 0.8
    if is_usable[_THICKNESS] and np.nanmedian(values[:, _THICKNESS]) < _STROKE:
        is_usable[_TONE] = False
    return [int(column) for column in np.flatnonzero(is_usable)]


def to_bytes(values: Values) -> bytes:
    return values.astype("<f4").tobytes()


def from_bytes(rows: list[bytes | None]) -> Values:
    """Read stored rows. An attribute that a row lacks becomes NaN."""
    missing = to_bytes(np.full(len(ATTRIBUTES), np.nan, np.float32))
    content = b"".join((row or b"") + missing[len(row or b"") :] for row in rows)
    return np.frombuffer(content, "<f4").reshape(len(rows), len(ATTRIBUTES))


def _measure(pixels: Pixels) -> Values:
    colour = pixels.astype(np.float32)
    grey = colour.mean(axis=3)
    border = np.concatenate([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], axis=1)
    background = np.median(border, axis=1, keepdims=True)
    is_plain = (np.abs(border - background) <= _PLAIN_LEVELS).mean(axis=1) >= _PLAIN_SHARE
    ink = np.abs(grey - background[:, :, None])
    # The object's outline, whatever its tone: half of its mean level already counts in full.
    level = _mean(ink, ink)[:, None, None]
    outline = np.clip((ink - _PLAIN_LEVELS) / np.maximum(level / 2, 1), 0, 1)
    shape = np.where(is_plain, _measure_shape(outline), np.nan)

    weights = np.where(is_plain[:, None, None], outline, np.float32(1))
    brightness = _mean(grey, weights)
    contrast = np.sqrt(_mean(np.square(grey - brightness[:, None, None]), weights))
    curvature = np.abs(np.diff(grey, 2, axis=1))[:, :, 1:-1] + np.abs(np.diff(grey, 2))[:, 1:-1]
    sharpness = _mean(curvature, weights[:, 1:-1, 1:-1]) / (grey.std(axis=(1, 2)) + 1)
    tint = np.full((2, len(pixels)), np.nan)
    if pixels.shape[3] == 3:
        red, green, blue = np.moveaxis(colour, 3, 0)
        spread = np.abs(red - green) + np.abs(green - blue) + np.abs(blue - red)
        tint = np.stack([_mean(spread, weights), _mean(red - blue, weights)]) / (brightness + 16)
    return np.vstack([shape, brightness, contrast, sharpness, tint]).T.astype(np.float32)


def _measure_shape(outline: Values) -> Values:
    """Measure from the image moments, in units of the image's height."""
    _, height, width = outline.shape
    y, x = (np.mgrid[:height, :width] / height).astype(np.float32)
    centre_x, centre_y = _mean(x, outline), _mean(y, outline)
    dx, dy = x - centre_x[:, None, None], y - centre_y[:, None, None]
    xx = _mean(dx * dx, outline)
    yy = _mean(dy * dy, outline)
    xy = _mean(dx * dy, outline)
    perimeter = np.hypot(*np.gradient(outline, axis=(1, 2))).sum(axis=(1, 2))
    thickness = 2 * outline.sum(axis=(1, 2)) / (perimeter + 1e-6) / height
    return np.stack([-xy / (yy + 1e-9), thickness, np.sqrt(xx), np.sqrt(yy), centre_x, centre_y])


def _mean(values: Values, weights: Values) -> Values:
    return np.asarray((values * weights).sum(axis=(1, 2)) / (weights.sum(axis=(1, 2)) + 1e-6))
