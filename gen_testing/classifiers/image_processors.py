"""Find the `[classifier]` keys that match a Hugging Face image processor, by running it.

The processor itself cannot be used for preprocessing: it has no gradients, a run must store its
preprocessing, and many processors crop. A crop would hide from the model a part of what people
judge, so the entire image is resized to the processor's output size. Everything else is measured on
test images, and the result is compared with the processor's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import preprocess_pixels
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels

_SIDE, _OTHER_SIDE = 64, 96  # of the test images
_COLOURS = ((40, 130, 220), (200, 90, 10))
_FILTERS = {0: "nearest", 1: "bicubic", 3: "bicubic"}  # by Pillow's number; 1 is Lanczos
_LARGEST_ERROR = 1.0  # mean, in grey levels: a processor rounds to 8 bits after it resizes


def measure_processor(
    processor: Any, channels: int, name: str
) -> tuple[dict[str, Any], str | None]:
    """Return the keys and, if they only come close to the processor, a warning."""
    remedy = (
        "Call its processor and the model in a function, and pass --classifier file.py:function."
    )
    try:
        keys = _measure_colours(processor, channels) | _measure_size(processor, channels)
        flat_images = [_fill(colour, channels) for colour in _COLOURS]
        if max(_mean_error(processor, image, keys, centre=True) for image in flat_images) > 0.1:
            raise ValueError("it does more than scale and shift each channel")
        is_cropping = _crops_centre(processor, channels)
        noise = np.random.RandomState(0).randint(64, 192, (_SIDE, _SIDE, channels), np.uint8)
        error = 0 if is_cropping else _mean_error(processor, noise, keys)
    except Exception as cause:  # a processor may raise anything
        raise InputError(
            f"The image processor of {name} cannot be matched ({one_line(cause)}). {remedy}"
        ) from cause
    if error <= _LARGEST_ERROR:
        return keys, None
    return keys, (
        f"The image processor of {name} resizes or pads in a way that is not matched: on an image "
        f"of noise, the model's input differs by {error:.1f} grey levels on average. {remedy}"
    )


def _measure_colours(processor: Any, channels: int) -> dict[str, Any]:
    def respond(colour: tuple[int, ...]) -> NDArray[np.float64]:
        return _centre(_process(processor, _fill(colour, channels)))

    black, white, red = respond((0, 0, 0)), respond((255, 255, 255)), respond((255, 0, 0))
    if len(black) not in (1, 3) or not (white > black).all():
        raise ValueError("it does not give grey or RGB values that rise with the brightness")
    order = "grey" if len(black) == 1 else "bgr" if np.isclose(red[0], black[0]) else "rgb"
    # The mean and deviation that the processor states are kept, if some range fits with them.
    stated = getattr(processor, "data_config", None) or {
        key: getattr(processor, f"image_{key}", None) for key in ("mean", "std")
    }
    scalings: list[dict[str, Any]] = [{}]
    if getattr(processor, "do_normalize", True) is not False and stated["mean"] and stated["std"]:
        scalings.insert(0, {key: np.ravel(stated[key]).tolist() for key in ("mean", "std")})
    for scaling in scalings:
        ends = np.stack([black, white]) * scaling.get("std", 1) + scaling.get("mean", 0)
        if np.allclose(ends, ends[:, :1], atol=1e-5) and ends.shape[1] == len(black):
            return {"channels": order, "range": _round(ends[:, 0]), **scaling}
    std = 1 / (white - black)
    return {"channels": order, "range": (0, 1), "mean": _round(-black * std), "std": _round(std)}


def _measure_size(processor: Any, channels: int) -> dict[str, Any]:
    first, second = (
        _process(processor, _fill((0, 0, 0), channels, side)).shape[1:]
        for side in (_SIDE, _OTHER_SIDE)
    )
    if timm_config := getattr(processor, "data_config", None):
        resample = Image.Resampling[timm_config["interpolation"].upper()]
    else:
        resample = getattr(processor, "resample", Image.Resampling.BILINEAR)
    keys = {"interpolation": _FILTERS.get(resample, "bilinear")}
    if first == second:
        return keys | {"resize": first}
    if (first, second) != ((_SIDE,) * 2, (_OTHER_SIDE,) * 2):
        raise ValueError("the size of its output depends on that of the image")
    return keys


def _crops_centre(processor: Any, channels: int) -> bool:
    """Return whether the processor cuts something off two opposite edges."""
    side = 16 * _SIDE
    image = np.full((side, side, channels), 128, np.uint8)
    plain, edge = _process(processor, image), side // 50
    for edges in (np.s_[:edge], np.s_[-edge:]), (np.s_[:, :edge], np.s_[:, -edge:]):
        marked = image.copy()
        marked[edges[0]] = marked[edges[1]] = 255
        white = np.full_like(image, 255)
        change = (_process(processor, marked) - plain).sum()
        # Without a crop, the marks make up this share of the output.
        if change < 0.9 * (2 * edge / side) * (_process(processor, white) - plain).sum():
            return True
    return False


def _mean_error(
    processor: Any, image: Pixels, keys: dict[str, Any], *, centre: bool = False
) -> float:
    """Return the mean difference from the processor in grey levels, overall or at the centre."""
    options = ClassifierOptions(**keys)
    images = np.stack([image, np.zeros_like(image), np.full_like(image, 255)])
    ours, black, white = preprocess_pixels(images, options, np.dtype(np.float64))
    errors = np.abs(ours - _process(processor, image)) * 255 / (white - black)
    return float((_centre(errors) if centre else errors).mean())


def _process(processor: Any, image: Pixels) -> NDArray[np.float64]:
    """Run the processor on H×W×C pixels, and return the model's C×H×W input."""
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    batch = processor(images=[picture], return_tensors="pt").get("pixel_values")
    if batch is None or batch.ndim != 4:
        raise ValueError("it gives patches or tokens, not an image")
    return np.asarray(batch[0].double())


def _fill(colour: tuple[int, ...], channels: int, side: int = _SIDE) -> Pixels:
    return np.full((side, side, channels), colour[:channels], np.uint8)


def _centre(planes: NDArray[np.float64]) -> NDArray[np.float64]:
    return planes[:, planes.shape[1] // 2, planes.shape[2] // 2]


def _round(values: NDArray[np.float64]) -> tuple[float, ...]:
    """Round away float32 noise."""
    return tuple(float(f"{value:.6g}") if abs(value) > 1e-5 else 0.0 for value in values)
