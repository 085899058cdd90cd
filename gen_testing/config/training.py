"""Everything that decides how a classifier or a referee is trained."""

from typing import Annotated, Literal

from pydantic import Field

from gen_testing.utils.config_types import AnyCase, Section


class ClassifierTrainConfig(Section):
    architecture: Annotated[Literal["lenet", "resnet"], AnyCase] | None = None  # None: by the data
    width: int = Field(default=16, ge=1, le=1024)  # of the first convolution
    epochs: int = Field(default=12, ge=1, le=10_000)
    batch: int = Field(default=64, ge=1, le=65536)
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate: float = Field(default=0.003, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    dropout: float = Field(default=0.25, ge=0, lt=1)
    shift: int = Field(default=0, ge=0, le=64)  # each image moves by up to this many pixels
    mirror: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"


class RefereeTrainConfig(Section):
    width: int = Field(default=16, ge=1, le=256)  # of the narrowest convolution
    epochs: int | None = Field(default=None, ge=1, le=10_000)  # None: by the number of images
    batch: int = Field(default=128, ge=16, le=65536)
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate: float = Field(default=0.004, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    mirror: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"


class DistilledTrainConfig(Section):
    samples: int = Field(default=16_000, ge=1, le=10_000_000)  # drawn from the generator
    epochs: int = Field(default=3, ge=1, le=10_000)
    batch: int = Field(default=128, ge=16, le=65536)
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate: float = Field(default=0.003, gt=0)
    weight_decay: float = Field(default=0.02, ge=0)
    mirror: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"
