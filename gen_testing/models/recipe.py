"""All that a search knows of a generator: its shape, and that it renders recipes."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # H×W×C, or N×H×W×C for a batch


class Seed(NamedTuple):
    """A class, and the integer that draws z."""

    label: int
    number: int


class Mix(NamedTuple):
    """w[layers] ← (1 − weight)·w[layers] + weight·w_donor[layers]. The weight is λ."""

    donor: Seed
    layers: tuple[int, ...]
    weight: float


class Recipe(NamedTuple):
    """With the generator, this decides an image. ψ, centre and cutoff apply to a donor too."""

    seed: Seed
    psi: float = 1.0
    centre: str = "global"
    cutoff: int | None = None
    mix: Mix | None = None

    def to_json(self) -> str:
        fields: dict[str, object] = {
            "class": self.seed.label,
            "seed": self.seed.number,
            "psi": self.psi,
            "centre": self.centre,
            "cutoff": self.cutoff,
        }
        if self.mix:
            fields["mix"] = {
                "class": self.mix.donor.label,
                "seed": self.mix.donor.number,
                "layers": self.mix.layers,
                "lambda": self.mix.weight,
            }
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        fields = json.loads(text)
        mix = fields.get("mix")
        return cls(
            Seed(fields["class"], fields["seed"]),
            fields["psi"],
            fields["centre"],
            fields["cutoff"],
            mix and Mix(Seed(mix["class"], mix["seed"]), tuple(mix["layers"]), mix["lambda"]),
        )


class GeneratorShape(NamedTuple):
    classes: int
    layers: int
    size: int
    channels: int


class Renderer(Protocol):
    def render(self, recipes: Sequence[Recipe]) -> Pixels: ...
