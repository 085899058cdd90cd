"""Writing samples as an archive of arrays, or as a sheet to look at."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from gen_testing.errors import InputError, writing_to
from gen_testing.paths import prepare_file
from gen_testing.sampling.orders import Arrays, Order
from stylegan2_ada.files import write_atomically

MAX_SHEET_PIXELS = 40_000_000  # with its headings, still under where Pillow warns of a bomb
_SHOWN_PIXELS, _GAP, _LINE = 64, 2, 22


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".npz"):
        raise InputError(f"{path} must end in .png (a sheet to look at) or .npz (arrays).")


def check_room(order: Order, path: Path) -> None:
    if path.suffix.lower() == ".png" and order.count * _side(order.size) ** 2 > MAX_SHEET_PIXELS:
        raise InputError(
            f"A sheet of {order.count:,} images is too large to open. "
            "Ask for fewer, or write an .npz."
        )
    prepare_file(path)


def write_samples(arrays: Arrays, path: Path) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npz":
        np.savez_compressed(content, allow_pickle=False, **arrays)
    else:
        _sheet(*_arranged(arrays)).save(content, "PNG")
    with writing_to(path):
        write_atomically(path, content.getvalue())


def _arranged(arrays: Arrays) -> tuple[NDArray[Any], list[str], list[str]]:
    """The images as rows × columns, with a heading for each row and each column."""
    images, classes, seeds = arrays["images"], arrays["classes"], arrays["seeds"]
    if "ids" in arrays:
        described = zip(arrays["ids"], classes, arrays["predicted"], strict=True)
        rows = [f"{name}: {label} read as {predicted}" for name, label, predicted in described]
        columns = ["source", "inner", "flip"]
        grid = np.stack([arrays["sources"], arrays["inner"], images], axis=1)
        grid[~arrays["has_source"], :2] = 255  # as blank as the paper
        return grid, rows, columns
    if len(levels := dict.fromkeys(arrays["psi"])) > 1:
        columns = [f"psi {psi:g}" for psi in levels]
        rows = [f"class {c}, seed {s}" for c, s in zip(classes, seeds, strict=True)][
            :: len(columns)
        ]
    else:
        columns = [str(seed) for seed in dict.fromkeys(seeds)]
        rows = [f"class {label}" for label in dict.fromkeys(classes)]
    return images.reshape(len(rows), len(columns), *images.shape[1:]), rows, columns


def _side(size: int) -> int:
    """Small images are enlarged by a whole factor, without smoothing."""
    return size * max(_SHOWN_PIXELS // size, 1)


def _sheet(grid: NDArray[Any], rows: list[str], columns: list[str]) -> Image.Image:
    font = ImageFont.load_default(13)
    side = _side(grid.shape[2])
    left, pitch = int(font.getlength(max(rows, key=len))) + 16, side + _GAP
    width, height = left + pitch * len(columns), _LINE + pitch * len(rows)
    sheet = Image.new("RGB" if grid.ndim == 5 else "L", (width, height), "white")
    draw = ImageDraw.Draw(sheet)
    for x, heading in enumerate(columns):
        draw.text((left + x * pitch + side / 2, _LINE / 2), heading, "black", font, anchor="mm")
    for y, heading in enumerate(rows):
        draw.text((left - 6, _LINE + y * pitch + side / 2), heading, "black", font, anchor="rm")
        for x, pixels in enumerate(grid[y]):
            enlarged = Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(enlarged, (left + x * pitch, _LINE + y * pitch))
    return sheet
