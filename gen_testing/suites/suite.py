"""`Suite`: the faults of a suite as Python objects."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from gen_testing.images import without_grey_axis
from gen_testing.runs.image_list import ImageList
from gen_testing.suites.manifest import Case, Manifest, read_case_pixels, read_manifest
from gen_testing.utils.class_names import class_name


@dataclass(frozen=True)
class SuiteImage:
    """One image of a suite.

    Attributes:
        id: The id of the candidate that it was.
        label: The index of its class.
        predicted: The wrong answer of the classifier that it was found on.
        origin: Who gave the label: "people", "labels" (yours), "referee" or "unchecked".
    """

    id: str
    label: int
    predicted: int
    origin: str
    _stored: tuple[Path, Case, Manifest] = field(repr=False, compare=False)

    @property
    def predicted_name(self) -> str:
        _, case, manifest = self._stored
        return class_name(case.predicted, manifest.readable_names, case.model_label)

    @property
    def image(self) -> Image.Image:
        """Exactly the pixels that were exported, as a PIL image."""
        return Image.fromarray(without_grey_axis(read_case_pixels(*self._stored)))


class Suite(ImageList[SuiteImage]):
    """A suite as `open_suite` read it. A notebook shows it as a grid of pictures.

    Attributes:
        path: The suite's folder.
        class_names: The readable name of each class, by index.
        data_names: The names that the data gives them, such as those of their folders.

    Example:
        >>> labels = [item.label for item in gen_testing.open_suite("suite")]
    """

    _columns = (
        *("id", "file", "class", "predicted", "class_name", "predicted_name"),
        *("label", "origin", "relabelled", "arm", "image"),
    )

    def __init__(self, path: Path) -> None:
        manifest = read_manifest(path)
        folder = path.absolute()
        self.path = path
        self.class_names = list(manifest.readable_names)
        self.data_names = list(manifest.class_names)
        self._items = [
            SuiteImage(case.id, case.label, case.predicted, case.origin, (folder, case, manifest))
            for case in manifest.images
        ]

    @property
    def images(self) -> list[SuiteImage]:
        """The images, in the order of manifest.json."""
        return list(self._items)

    def _to_row(self, item: SuiteImage) -> dict[str, Any]:
        return item._stored[1].model_dump() | {
            "label": item.label,
            "class_name": self.class_names[item.label],
            "predicted_name": item.predicted_name,
        }
