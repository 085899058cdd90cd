"""All that a search knows of a generator: its shape, and that it renders recipes."""

import base64
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels

if TYPE_CHECKING:
    from torch import Tensor


class Seed(NamedTuple):
    """A class, and the integer that draws z."""

    label: int
    number: int


class Mix(NamedTuple):
    """w[layers] ← (1 − weight)·w[layers] + weight·w_donor[layers]. The weight is λ."""

    donor: Seed
    layers: tuple[int, ...]
    weight: float


class LatentOffset(NamedTuple):
    """Layer k is styled by z + share·moves[k], in place of z."""

    packed: bytes  # the moves, as little-endian float16
    share: float = 1.0

    @classmethod
    def by(cls, moves: NDArray[np.float32]) -> "LatentOffset":
        return cls(moves.astype("<f2").tobytes())

    @property
    def moves(self) -> NDArray[np.float32]:
        """Layer after layer, with the share applied."""
        return np.frombuffer(self.packed, "<f2").astype(np.float32) * np.float32(self.share)

    @property
    def distance(self) -> float:
        """The root mean square of the moves. Two unrelated seeds are about 1.4 apart."""
        return float(np.sqrt(np.square(self.moves).mean()))


class Recipe(NamedTuple):
    """With the generator, this decides an image. ψ, centre and cutoff apply to a donor too."""

    seed: Seed
    psi: float = 1.0
    centre: str = "global"
    cutoff: int | None = None
    mix: Mix | None = None
    offset: LatentOffset | None = None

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
        if self.offset:
            fields["steer"] = {
                "moves": base64.b64encode(self.offset.packed).decode(),
                "share": self.offset.share,
            }
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        fields = json.loads(text)
        mix, offset = fields.get("mix"), fields.get("steer")
        return cls(
            Seed(fields["class"], fields["seed"]),
            fields["psi"],
            fields["centre"],
            fields["cutoff"],
            mix and Mix(Seed(mix["class"], mix["seed"]), tuple(mix["layers"]), mix["lambda"]),
            offset and LatentOffset(base64.b64decode(offset["moves"]), offset["share"]),
        )


class GeneratorShape(NamedTuple):
    classes: int
    layers: int
    size: int
    channels: int


class Renderer(Protocol):
    layers: int
    z_dim: int
    batch: int  # as many images as are best drawn at once

    def render(self, recipes: Sequence[Recipe]) -> Pixels: ...

    def latent(self, number: int) -> NDArray[np.float32]:
        """The z of a seed's integer."""

    def trace(self, recipes: Sequence[Recipe]) -> tuple["Tensor", "Tensor"]:
        """Each layer's move, [N, layers, z_dim], and N×C×H×W grey levels with gradients in it."""
