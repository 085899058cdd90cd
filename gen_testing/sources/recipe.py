"""Recipes, which say how an image is drawn, and their JSON."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Seed(NamedTuple):
    """A class, and an integer that chooses one image of it."""

    label: int
    number: int


class Mix(NamedTuple):
    """w[layers] ← (1 − weight)·w[layers] + weight·w_donor[layers]. The weight is λ."""

    donor: Seed
    layers: tuple[int, ...]
    weight: float


class LatentOffset(NamedTuple):
    """Layer k is styled by z + share·moves[k], in place of z.

    A diffusion model adds share·moves[k] to its prediction at step k of the tail.
    """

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
    """How an image is drawn. With the image source, it decides every pixel.

    Attributes:
        seed: The class index, `seed.label`, and the integer, `seed.number`.
        psi: The truncation: 1 for none, and lower for a more typical image.
        centre: What truncation pulls toward: "global" or "class".
        cutoff: Only the layers below it are truncated; None for all.
        mix: None, or the `donor` seed, the `layers` and the `weight` of style mixing. ψ, centre
            and cutoff apply to the donor too.
        offset: None, or what is added to z: `offset.moves`, layer after layer.
        conditions: Pairs of a condition's name and its severity, from 0 to 1.
        family: The kind of image source; None for StyleGAN.
        photo: If it starts from a photo, the hash of that one's pixels.

    Example:
        >>> recipe = gen_testing.open_run("runs/mnist").candidates[0].recipe
        >>> recipe.replace(psi=0.5).psi
        0.5
    """

    seed: Seed
    psi: float = 1.0
    centre: str = "global"
    cutoff: int | None = None
    mix: Mix | None = None
    offset: LatentOffset | None = None
    conditions: tuple[tuple[str, float], ...] = ()
    family: str | None = None
    photo: str | None = None

    def replace(
        self,
        *,
        psi: float | None = None,
        conditions: Mapping[str, float] | None = None,
        mix: tuple[tuple[int, int], Iterable[int], float] | None = None,
    ) -> "Recipe":
        """Change some parts of the recipe, and keep the others.

        Args:
            psi: The new truncation.
            conditions: A severity for each condition, in place of the recipe's.
            mix: The donor as (class, integer), the layers to mix, and the donor's weight.

        Returns:
            The new recipe.
        """
        changed = self if psi is None else self._replace(psi=float(psi))
        if conditions is not None:
            pairs = ((str(name), float(severity)) for name, severity in conditions.items())
            changed = changed._replace(conditions=tuple(pair for pair in pairs if pair[1]))
        if mix is not None:
            donor = Seed(*map(int, mix[0]))
            layers = tuple(map(int, mix[1]))
            changed = changed._replace(mix=Mix(donor, layers, float(mix[2])))
        if not math.isfinite(changed.psi + (changed.mix.weight if changed.mix else 0)):
            raise ValueError("psi and the weight of a mix must be finite")
        return changed

    def with_label(self, label: int) -> "Recipe":
        return self._replace(seed=self.seed._replace(label=label))

    def to_json(self) -> str:
        """Ids are hashes of this text, so that of a released kind of recipe must never change."""
        fields: dict[str, object] = {"family": self.family} if self.family else {}
        fields |= {
            "class": self.seed.label,
            "seed": self.seed.number,
            "psi": self.psi,
            "centre": self.centre,
            "cutoff": self.cutoff,
        }
        if self.photo:
            fields["photo"] = self.photo
        if self.conditions:
            fields["conditions"] = dict(self.conditions)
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
        mix = fields.get("mix")
        offset = fields.get("steer")
        return cls(
            Seed(fields["class"], fields["seed"]),
            fields["psi"],
            fields["centre"],
            fields["cutoff"],
            mix and Mix(Seed(mix["class"], mix["seed"]), tuple(mix["layers"]), mix["lambda"]),
            offset and LatentOffset(base64.b64decode(offset["moves"]), offset["share"]),
            tuple(fields.get("conditions", {}).items()),
            fields.get("family"),
            fields.get("photo"),
        )
