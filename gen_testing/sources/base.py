"""An image source together with what a run needs to know about it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.ranges import MAX_INTEGER

if TYPE_CHECKING:
    import torch


class SourceShape(NamedTuple):
    """What settings are checked against."""

    classes: int
    layers: int
    size: int  # the height
    channels: int
    truncates: bool = True


class LoadedSource(ABC):
    """Implements `ImageSource`. `load_source` builds one."""

    name: str
    class_names: Sequence[str]
    image_shape: tuple[int, int, int]
    capabilities: frozenset[str]
    family: str | None = None  # of its recipes; a new kind of source sets its own
    layers = 0
    conditions: Sequence[str] = ()
    # By condition: its highest severity, its group, and its weight in the order of the search.
    caps: Mapping[str, float] = MappingProxyType({})
    groups: Mapping[str, str] = MappingProxyType({})
    priorities: Mapping[str, float] = MappingProxyType({})
    # By a seed's integer, the conditions under which it is classified whatever the search does.
    sampled: Mapping[int, Collection[str]] = MappingProxyType({})
    donors: Sequence[Seed] = ()
    donor_classes: frozenset[int] | None = None  # that styles can be mixed with. None: all
    device: "torch.device"
    batch = 32  # the number of images that are best drawn at once
    max_batch = 500  # the most that are drawn between two reports of progress
    multiply_adds = 0  # for one image, roughly
    is_thread_safe = False
    is_unconditional = False  # a seed's class is then the one that the referee sees in its image

    @property
    @abstractmethod
    def sha256(self) -> str:
        """A fingerprint, by which a run recognises its source."""

    @property
    def kernels(self) -> str:
        """How the images are drawn, as far as that can change a pixel."""
        return "none"

    @property
    def files(self) -> Mapping[str, Path]:
        """If it is loaded from a folder, the files that it needs, by their place in that."""
        return {}

    @abstractmethod
    def render(self, recipes: Sequence[Recipe]) -> Pixels: ...

    @property
    def shape(self) -> SourceShape:
        height, _, channels = self.image_shape
        truncates = "truncation" in self.capabilities
        return SourceShape(len(self.class_names), self.layers, height, channels, truncates)

    def suits_threads(self) -> bool:
        """Whether it is small, and several threads may call it at once."""
        return False

    def originals(self, recipes: Sequence[Recipe]) -> Pixels | None:
        """Return the real image that each recipe changes, if the source starts from such."""
        return None

    def describe_data(self) -> dict[str, Any]:
        """Return the keys of [data] that the source knows."""
        return {"class_names": list(self.class_names), "image_size": self.image_shape[0]}

    def cropped(self, size: int | None) -> "LoadedSource":
        """Return a source of only the central `size` × `size` pixels."""
        if size not in (None, self.image_shape[0]):
            raise InputError(
                f"data.image_size is {size}, but the image source {self.name} draws images of "
                f"height {self.image_shape[0]}. Use a config without that key."
            )
        return self

    def find_unsupported(self, recipe: Recipe) -> str | None:
        """Describe the first part of `recipe` that this source cannot draw."""
        used = {
            "truncation": recipe.psi != 1,
            "style-mixing": recipe.mix,
            "latent": recipe.offset,
            "conditions": recipe.conditions,
        }
        for capability in (name for name, is_used in used.items() if is_used):
            if capability not in self.capabilities:
                return f"a recipe that needs {capability}, which {self.name} does not support"
        mix = recipe.mix
        if mix and not (
            0 <= mix.donor.label < len(self.class_names)
            and 0 <= mix.donor.number <= MAX_INTEGER
            and 0 <= min(mix.layers, default=-1) <= max(mix.layers) < self.layers
        ):
            classes = len(self.class_names) - 1
            layers = self.layers - 1
            return f"a mix outside the classes 0-{classes} or the layers 0-{layers}"
        for name, severity in recipe.conditions:
            if name not in self.conditions or not 0 <= severity <= self.caps.get(name, 1):
                return (
                    f"{name} = {severity}, not one of {', '.join(self.conditions)} within its cap"
                )
        return None
