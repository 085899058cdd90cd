"""`referee score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gen_testing.config.schema import Settings
from gen_testing.data.npz import as_listing, list_npz
from gen_testing.errors import InputError, writing_to
from gen_testing.models.labels import UNMAPPED, class_index
from gen_testing.paths import PathLike, is_file, prepare_file
from gen_testing.progress import note
from gen_testing.runs.request import ConfigLike, Request
from gen_testing.text import csv_bytes
from stylegan2_ada.files import write_atomically

_CHECKED = 500  # images on which a member is checked


def score(
    images: ArrayLike,
    classes: ArrayLike,
    *,
    config: ConfigLike | None = None,
    referee: PathLike | None = None,
    device: str | None = None,
) -> NDArray[np.float64]:
    """The referee's estimate, for each image, that a person who is asked blind names its class.

    Args:
        images: As `sample` returns them: uint8, N×H×W or N×H×W×3.
        classes: The index or the name of each image's class.
        config: Whose referee to ask; `mnist` by default.
        referee: A file of `gen-testing train referee`, in place of the config's.
    """
    request = Request.read(config, None, None, referee)
    listing = as_listing("The call", np.asarray(images), np.asarray(classes))
    return _columns(request, listing.images, listing.labels, device)["score"]


def score_file(
    file: Path, out: Path, config: str | None, referee: str | None, device: str | None
) -> dict[str, Any]:
    request = Request.read(config, None, None, referee)
    if not is_file(file):
        raise InputError(f"{file} is not a file. Name an .npz as `gen-testing sample` writes it.")
    if out.suffix.lower() != ".csv":
        raise InputError(f"The scores are a table, so {out} must end in .csv.")
    listing = next(iter(list_npz(file).values()))
    prepare_file(out)
    columns = _columns(request, listing.images, listing.labels, device)
    shown = [c.round(6) if c.dtype.kind == "f" else c for c in columns.values()]
    with writing_to(out):
        write_atomically(out, csv_bytes(list(columns), zip(*map(list, shown), strict=True)))
    least = request.settings().referee.min_score
    return {
        "file": str(out),
        "images": len(listing.labels),
        "estimated_valid": int((columns["score"] >= least).sum()),
        "min_score": least,
    }


def _columns(
    request: Request, images: Any, classes: Sequence[str], device: str | None
) -> dict[str, NDArray[Any]]:
    settings = _with_referee(request)

    from gen_testing.models.device import choose_device
    from gen_testing.models.referee import combined, load_referee
    from gen_testing.preflight.checks import TIMES_CHANCE

    # The default preset's class names do not belong to another referee.
    is_own = request.sets("file", "referee") and not request.names_config
    names = None if is_own else settings.data.class_names
    referee = load_referee(settings.referee, names, images[:32], choose_device(device))
    index = {text: _index(text, referee.names) for text in sorted(set(classes))}
    labels = np.array([index[text] for text in classes])
    probabilities, real = referee.signals(images)
    agreed = (probabilities.argmax(axis=1) == labels).mean()
    for text in referee.poor_members(images[:_CHECKED], labels[:_CHECKED], agreed / 2):
        note(f"Warning: {text}")
    if len(labels) >= 10 and agreed < TIMES_CHANCE / len(referee.names):
        note(
            f"Warning: the referee {referee.name} reads only {agreed:.0%} of the images as their "
            "class. Check that it is the one for their kind, and that they are not inverted."
        )
    own = probabilities[np.arange(len(labels)), labels]
    return {
        "row": np.arange(len(labels)),
        "class": labels,
        "score": combined(own, real),
        "class_probability": own,
        "real_probability": real,
        "likeliest_class": probabilities.argmax(axis=1),
    }


def _with_referee(request: Request) -> Settings:
    settings = request.settings()
    if not settings.referee.is_named:
        raise InputError(
            "The config names no referee. Make one with `gen-testing train referee`, and name it "
            "with --referee."
        )
    return settings


def _index(text: str, names: Sequence[str]) -> int:
    """A number is an index, as `sample` writes them, even where the names are numbers too."""
    found = class_index(int(text) if text.isdecimal() else text, names, "`classes`")
    if found == UNMAPPED:
        raise InputError(f"`classes` has an empty entry. Choose within 0-{len(names) - 1}.")
    return found
