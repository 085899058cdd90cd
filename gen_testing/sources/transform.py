"""The conditions as a transform for the user's own training."""

from typing import Any

import numpy as np
from PIL import Image

from gen_testing.errors import InputError
from gen_testing.sources.condition_choice import (
    DEFAULT,
    ConditionsLike,
    load_conditions,
    normalize_entries,
    read_caps,
    to_entries,
)
from gen_testing.utils.user_code import UserObjects


class RandomConditions:
    """Puts an image under random conditions, as a transform of torchvision does.

    It takes a PIL image, or a C×H×W tensor of uint8 or of floats in 0-1, and returns the same
    kind. Put it after the resizing and before the normalisation. Its random numbers come from
    torch, so `torch.manual_seed` and the workers of a `DataLoader` behave as usual.

    Args:
        conditions: As for `scan`: names, "name=cap", or your own functions.
        p: The probability that an image is changed.
        max_conditions: An image gets from one up to this many, each at a uniform severity.

    Example:
        >>> from torchvision import transforms
        >>> augment = gen_testing.RandomConditions("jpeg,defocus,tilt=0.5")
        >>> pipeline = transforms.Compose([transforms.Resize(224), augment, transforms.ToTensor()])
        >>> augment(torch.rand(3, 224, 224)).shape
        torch.Size([3, 224, 224])
    """

    def __init__(
        self, conditions: ConditionsLike = DEFAULT, p: float = 0.5, max_conditions: int = 2
    ) -> None:
        if not 0 <= p <= 1 or max_conditions < 1:
            raise InputError("Give a `p` from 0 to 1, and a `max_conditions` of 1 or more.")
        self.p, self.max_conditions, self._objects = p, max_conditions, UserObjects()
        try:
            self._entries = normalize_entries(to_entries(conditions, self._objects))
        except ValueError as error:
            raise InputError(f"`conditions` {error}") from None
        if not load_conditions(self._entries, self._objects):
            raise InputError("The donor needs a second photo, so it is no transform. Name others.")

    def __repr__(self) -> str:
        return f"RandomConditions({','.join(self._entries)!r}, {self.p}, {self.max_conditions})"

    def __call__(self, image: Any, *targets: Any) -> Any:
        """Return the changed image. Any further arguments, such as a label, are passed through."""
        import torch

        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        if isinstance(image, tuple):  # torchvision's v2.Compose passes a sample on as one value
            return self(*image)
        if not isinstance(image, Image.Image):
            changed = self._change_tensor(image, rng)
        else:
            changed = self._change(image, rng) if rng.random() < self.p else image
        return (changed, *targets) if targets else changed

    def _change_tensor(self, image: Any, rng: np.random.Generator) -> Any:
        import torch
        from torchvision.transforms.v2 import functional

        is_image = isinstance(image, torch.Tensor) and image.ndim == 3 and len(image) in (1, 3)
        if not is_image or (
            image.is_floating_point() and not -0.1 < image.min() <= image.max() < 1.1
        ):
            raise InputError(
                "RandomConditions takes a PIL image, or one C×H×W tensor of uint8 or of floats in "
                "0-1. Put it before Normalize, and before the images are batched."
            )
        if rng.random() >= self.p:
            return image
        levels = (255 * image.clamp(0, 1)).round().byte() if image.is_floating_point() else image
        changed = functional.pil_to_tensor(self._change(functional.to_pil_image(levels), rng))
        return image.clone().copy_(changed / 255 if image.is_floating_point() else changed)

    def _change(self, image: Image.Image, rng: np.random.Generator) -> Image.Image:
        if image.mode.startswith(("I", "F")):  # Pillow would clip it at 255
            raise InputError("RandomConditions takes 8-bit images. Scale this one to 0-255 first.")
        image = image if image.mode in ("L", "RGB") else image.convert("RGB")
        conditions, caps = load_conditions(self._entries, self._objects), read_caps(self._entries)
        names = [
            name for name, c in conditions.items() if image.mode == "RGB" or not c.needs_colour
        ]
        chosen = rng.permutation(len(names))[: rng.integers(1, self.max_conditions + 1)]
        for name in (names[index] for index in sorted(chosen)):
            image = conditions[name].apply(image, caps[name] * (1 - rng.random()), rng)
        return image.copy()  # decoded, and writable
