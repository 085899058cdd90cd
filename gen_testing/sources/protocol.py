"""What an image source is, and the capabilities that only some sources have."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.sources.recipe import Recipe

if TYPE_CHECKING:
    from torch import Tensor


class ImageSource(Protocol):
    """Draws images from recipes. Any object with these three members is one.

    The same recipe must always give the same image, whatever else is in its batch. An optional
    attribute `capabilities` lists the other parts of a recipe that the source understands:
    "truncation", "style-mixing", "conditions", "latent" and "gradients".

    Attributes:
        class_names: The names of its classes.
        image_shape: The height, the width and the channels (1 or 3) of its images.

    Example:
        >>> class Greys:
        ...     class_names, image_shape = ["dark", "light"], (8, 8, 1)
        ...
        ...     def render(self, recipes):
        ...         levels = [128 * r.seed.label + r.seed.number % 128 for r in recipes]
        ...         return np.stack([np.full(self.image_shape, n, np.uint8) for n in levels])
    """

    class_names: Sequence[str]
    image_shape: tuple[int, int, int]

    def render(self, recipes: Sequence[Recipe]) -> Pixels:
        """Draw one image for each recipe.

        Args:
            recipes: What to draw.

        Returns:
            A uint8 array, N×H×W×C.
        """


class SupportsStyleMixing(Protocol):
    """A source that understands `Recipe.mix`."""

    layers: int


class SupportsConditions(Protocol):
    """A source that understands `Recipe.conditions`."""

    conditions: Sequence[str]


class SupportsLatent(Protocol):
    """A source that understands `Recipe.offset`."""

    layers: int
    z_dim: int

    def latent(self, number: int) -> NDArray[np.float32]:
        """Return the z that a seed's integer draws."""


class SupportsGradients(Protocol):
    """A source whose images can be differentiated with respect to the offset."""

    def trace(self, recipes: Sequence[Recipe]) -> tuple["Tensor", "Tensor"]:
        """Return the offsets, [N, layers, z_dim], and N×C×H×W levels in 0-255 computed on them."""


# The members that a source must have for each capability. "truncation" means `Recipe.psi`.
CAPABILITIES: dict[str, tuple[str, ...]] = {
    "truncation": (),
    "style-mixing": ("layers",),
    "conditions": ("conditions",),
    "latent": ("layers", "z_dim", "latent"),
    "gradients": ("trace",),
}
