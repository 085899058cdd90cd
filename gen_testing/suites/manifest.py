"""A suite's manifest.json, and the names of its files."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.data.archives import file_entry
from gen_testing.data.image_files import UnreadableError, open_image
from gen_testing.errors import InputError, newer_format_error, one_line
from gen_testing.images import Pixels, image_key
from gen_testing.runs.upgrades import upgrade_manifest
from gen_testing.utils.class_names import make_readable
from gen_testing.utils.paths import is_file
from gen_testing.utils.text_files import read_text
from stylegan2_ada.atomic import write_atomically

MANIFEST = "manifest.json"
CONTROLS = "controls.npz"
FIELD_PHOTOS: Final = "field.zip"
SUITE_VERSION = 2
MAX_MANIFEST_MIB = 256

Origin = Literal["people", "labels", "referee", "unchecked"]  # of a label; "labels" are the user's
FIRMNESS: dict[Origin, int] = {"people": 2, "labels": 1, "referee": 0, "unchecked": 0}


class Case(BaseModel):
    """One image."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: str = Field(min_length=1, max_length=200)
    file: str = Field(pattern=r"^[^/\\:.][^/\\:]*/[^/\\:.][^/\\:]*\.png$")  # within the suite
    label: int = Field(alias="class", ge=0)
    origin: Origin
    relabelled: bool = False
    predicted: int  # by the classifier that it was found on
    model_label: str | None = None  # that classifier's name for a prediction outside the classes
    image: str  # the hash of its pixels
    arm: str
    recipe: dict[str, Any]
    generator_sha256: str
    classifier_sha256: str
    stability: float | None = Field(default=None, ge=0, le=1)


class HardImages(BaseModel):
    """Describes the file of hard images."""

    file: Literal["hard.npz", "photos.zip", "field.zip"]
    images: int
    units: int | None  # of photos: with duplicates and bursts as one
    sha256: str  # of the pixels in hard.npz, or of the zip file
    classifier: str  # the name of the model that the images were drawn with
    classifier_sha256: str | None
    wrong: list[int]  # the rows that it got wrong

    @property
    def are_photos(self) -> bool:
        return self.file != "hard.npz"


class FieldPhotos(HardImages):
    """Describes the file of field photos."""

    by_origin: dict[Origin, int]  # of their labels
    scanned: int  # how many photos they were drawn from
    scanned_sha256: str


class Manifest(BaseModel):
    version: int = SUITE_VERSION
    class_names: tuple[str, ...]  # as in the user's data
    readable_names: tuple[str, ...] = ()  # older suites have none
    image_shape: tuple[int, int, int]  # height, width, channels
    preprocessing: ClassifierOptions = ClassifierOptions()
    control_accuracy: float | None = Field(default=None, ge=0, le=1)  # of the run's classifier
    hard_images: HardImages | None = None
    field_photos: FieldPhotos | None = None
    images: list[Case] = []

    @model_validator(mode="after")
    def _consistent(self) -> "Manifest":
        if any(case.label >= len(self.class_names) for case in self.images):
            raise ValueError("an image has a class beyond class_names")
        if len(self.readable_names) != len(self.class_names):
            self.readable_names = make_readable(self.class_names)
        if len({case.id for case in self.images}) < len(self.images):
            raise ValueError("two images have one id")
        return self

    @property
    def has_hard_photos(self) -> bool:
        return self.hard_images is not None and self.hard_images.are_photos

    def get_class_folder(self, label: int) -> str:
        """Sorted as text, as ImageFolder does, the folders stand in the order of their classes."""
        name = unicodedata.normalize("NFKD", self.class_names[label])
        plain = re.sub(r"[^\w-]+", "_", name.encode("ascii", "ignore").decode())[:40].strip("_")
        return f"{label:0{len(str(len(self.class_names) - 1))}}_{plain or 'class'}"

    def write(self, suite: Path) -> None:
        write_atomically(suite / MANIFEST, self.model_dump_json(indent=1).encode() + b"\n")


def read_manifest(suite: Path) -> Manifest:
    path = suite / MANIFEST
    if not is_file(path):
        raise InputError(
            f"{suite} is not a suite: it has no {MANIFEST}. Name the --out folder of "
            "`gen-testing export`."
        )
    text = read_text(path, MAX_MANIFEST_MIB)
    try:
        values = json.loads(text)
        version = values["version"]
        if not isinstance(version, int | float):
            raise ValueError(f"its version, {version!r}, is not a number")
        if version <= SUITE_VERSION:
            return Manifest.model_validate(upgrade_manifest(values))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = one_line(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(
            f"{path} is damaged, or no suite's manifest ({cause}). Restore it, or export again "
            "into a new folder."
        ) from error
    raise newer_format_error(path, version, SUITE_VERSION)


def read_case_pixels(folder: Path, case: Case, suite: Manifest) -> Pixels:
    path = folder / case.file
    mode = "L" if suite.image_shape[2] == 1 else "RGB"  # an optimiser may have changed the file's
    try:
        with open_image(file_entry(path, str(path))) as image:
            pixels = np.atleast_3d(np.array(image.convert(mode)))
        cause = None if image_key(pixels) == case.image else "its pixels have changed"
    except UnreadableError as error:
        cause = str(error)
    if cause or pixels.shape != suite.image_shape:
        raise InputError(
            f"{path} is not the image that was exported ({cause or 'its size differs'}). Restore "
            f"it (under Git LFS, with `git lfs pull`), or remove its entry from {MANIFEST}."
        )
    return pixels
