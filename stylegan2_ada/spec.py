"""The shape of each network, as checkpoints store it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _check_power_of_two(value: int) -> int:
    if value & (value - 1):
        raise ValueError("must be a power of two")
    return value


Activation = Literal[
    "linear", "relu", "lrelu", "tanh", "sigmoid", "elu", "selu", "softplus", "swish"
]
Architecture = Literal["skip", "orig", "resnet"]
Clamp = Annotated[float, Field(ge=0)] | None
Depth = Annotated[int, Field(ge=0, le=256)]
Resolution = Annotated[int, Field(ge=4, le=8192), AfterValidator(_check_power_of_two)]
Width = Annotated[int, Field(ge=1, le=65536)]


class NetworkSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    c_dim: int = Field(ge=0, le=100_000)
    img_resolution: Resolution
    img_channels: Width
    channel_base: int = Field(default=32768, ge=1)
    channel_max: Width = 512
    # Widths by resolution, where they do not follow from channel_base and channel_max.
    channels: dict[int, Width] = {}
    activation: Activation = "lrelu"
    conv_clamp: Clamp = None
    # Clamps by layer name, such as "synthesis.b8.conv0", where they differ from conv_clamp.
    layer_clamps: dict[str, Clamp] = {}
    resample_filter: tuple[float, ...] = Field(default=(1, 3, 3, 1), min_length=1, max_length=64)
    mapping_layers: Depth = 8
    mapping_width: Width | None = None
    mapping_rate: float = Field(default=0.01, gt=0)
    mapping_activation: Activation = "lrelu"
    embed_width: Width | None = None
    num_fp16_res: int = Field(default=0, ge=0)  # top resolutions that use float16 on a GPU

    @property
    def resolutions(self) -> list[int]:
        """4, 8, ... up to the image's resolution."""
        return [2**level for level in range(2, self.img_resolution.bit_length())]

    def width(self, resolution: int) -> int:
        default = max(min(self.channel_base // resolution, self.channel_max), 1)
        return self.channels.get(resolution, default)

    def is_half(self, resolution: int) -> bool:
        return resolution > max(self.img_resolution >> self.num_fp16_res, 4)

    def clamp(self, layer: str) -> float | None:
        return self.layer_clamps.get(layer, self.conv_clamp)


class GeneratorSpec(NetworkSpec):
    z_dim: Width
    w_dim: Width
    architecture: Architecture = "skip"
    kernel_size: Literal[1, 3, 5, 7] = 3
    use_noise: bool = True


class DiscriminatorSpec(NetworkSpec):
    architecture: Architecture = "resnet"
    projection_width: Width | None = None
    mbstd_group: Width | None = 4
    mbstd_channels: int = Field(default=1, ge=0, le=65536)
