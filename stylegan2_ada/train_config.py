"""Everything that decides how a generator is trained."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from stylegan2_ada.spec import Depth, Width


class TrainConfig(BaseModel):
    """The defaults suit small images on one or two cores."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Networks
    z_dim: Width = 64
    w_dim: Width = 64
    channel_base: int | None = Field(default=None, ge=1)
    channel_max: Width = 64
    mapping_layers: Depth = Field(default=2, ge=1)
    discriminator: Literal["compact", "resnet"] = "compact"
    discriminator_width: Width = 96
    deviation_by_class: bool = False  # lets the compact discriminator see a class collapse

    # Optimisation
    kimg: float = Field(default=250, gt=0, le=1e7)  # thousands of real images shown
    batch: int = Field(default=32, ge=2, le=65536)
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate: float = Field(default=0.004, gt=0)
    decay_share: float = Field(default=0.4, ge=0, le=1)  # final share of steps; rate falls to 10%
    average_kimg: float = Field(default=10, gt=0)  # half-life of the generator's moving average
    mixing: float = Field(default=0.5, ge=0, le=1)
    mirror: bool = False  # show each real image mirrored half of the time
    precision: Literal["float32", "bfloat16"] = "float32"  # of convolutions and products
    class_weight: float = Field(default=0, ge=0)  # of the generator's class loss; 0 for none
    class_delay: float = Field(default=0, ge=0, le=0.5)  # see `class_loss_ramp`

    # Regularisation, applied every `interval` steps at that many times the weight
    r1_gamma: float | None = Field(default=None, ge=0)
    r1_interval: int = Field(default=8, ge=1)
    path_length_weight: float = Field(default=0, ge=0)
    path_length_interval: int = Field(default=4, ge=1)

    # ADA
    augment: tuple[Literal["blit", "geometry", "colour"], ...] = ("blit", "geometry", "colour")
    ada_target: float = Field(default=0.6, ge=-1, le=1)
    ada_kimg: float = Field(default=100, gt=0)  # p can rise from 0 to 1 within this many

    def class_loss_ramp(self, step: int) -> float:
        """Return the class loss's factor: 0 for `class_delay` of the steps, then rising to 1."""
        delay = self.class_delay * self.steps
        return min(max(step / delay - 1, 0), 1) if delay else 1

    def resolve_channel_base(self, resolution: int) -> int:
        """Return `channel_base`, by default 16 channels at full resolution from 32 pixels up."""
        return self.channel_base or 16 * max(resolution, 32)

    def resolve_r1_gamma(self, resolution: int) -> float:
        """Return `r1_gamma`, by default 0.1 at 32 pixels and batch 32, scaled by NVIDIA's rule."""
        default = 0.1 * (resolution / 32) ** 2 * (32 / self.batch)
        return default if self.r1_gamma is None else self.r1_gamma

    @property
    def steps(self) -> int:
        return max(round(self.kimg * 1000 / self.batch), 1)
