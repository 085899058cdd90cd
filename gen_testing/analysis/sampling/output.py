"""Write samples as an .npz archive, or as a contact sheet in a PNG file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.sampling.requests import Arrays, SampleRequest
from gen_testing.errors import InputError, writing_to
from gen_testing.utils.paths import prepare_file
from gen_testing.utils.pictures import contact_sheet, display_size
from stylegan2_ada.atomic import write_atomically

MAX_SHEET_PIXELS = 40_000_000  # stays below Pillow's decompression bomb warning


def check_output_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".npz"):
        raise InputError(f"{path} must end in .png (a sheet to look at) or .npz (arrays).")


def prepare_output(sample_request: SampleRequest, path: Path) -> None:
    """Check, before rendering, that the sheet is not too large and that `path` is writable."""
    if (
        path.suffix.lower() == ".png"
        and sample_request.count * display_size(max(sample_request.source.image_shape[:2])) ** 2
        > MAX_SHEET_PIXELS
    ):
        raise InputError(
            f"A sheet of {sample_request.count:,} images is too large to open. "
            "Ask for fewer, or write an .npz."
        )
    prepare_file(path)


def write_samples(arrays: Arrays, names: tuple[str, ...], path: Path) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npz":
        np.savez_compressed(content, allow_pickle=False, **arrays)
    else:
        contact_sheet(*_arrange_grid(arrays, names)).save(content, "PNG")
    with writing_to(path):
        write_atomically(path, content.getvalue())


def _arrange_grid(
    arrays: Arrays, names: tuple[str, ...]
) -> tuple[NDArray[Any], list[str], list[str]]:
    """Return the images as rows × columns, with a heading for each row and each column."""
    images = arrays["images"]
    classes = arrays["classes"]
    seeds = arrays["seeds"]
    if "ids" in arrays:
        candidates = zip(arrays["ids"], classes, arrays["predicted_names"], strict=True)
        rows = [
            f"{candidate_id}: {names[label]} read as {predicted}"
            for candidate_id, label, predicted in candidates
        ]
        columns = ["source", "inner", "flip"]
        grid = np.stack([arrays["sources"], arrays["inner"], images], axis=1)
        grid[~arrays["has_source"], :2] = 255  # white, like the sheet's background
        return grid, rows, columns
    levels = dict.fromkeys(arrays["psi"])
    if len(levels) > 1:
        columns = [f"psi {psi:g}" for psi in levels]
        rows = [f"{names[c]}, seed {s}" for c, s in zip(classes, seeds, strict=True)]
        rows = rows[:: len(columns)]
        return images.reshape(len(rows), len(columns), *images.shape[1:]), rows, columns
    labels, counts = np.unique(classes, return_counts=True)
    grid = np.full((len(labels), counts.max(), *images.shape[1:]), 255, np.uint8)
    for row, label in enumerate(labels):
        grid[row, : counts[row]] = images[classes == label]
    columns = [str(seed) for seed in dict.fromkeys(seeds)]
    if len(labels) * len(columns) != len(images):  # a diffusion model's seeds have one class each
        columns = [""] * counts.max()
    return grid, [names[label] for label in labels], columns
