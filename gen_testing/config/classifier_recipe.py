"""Everything that decides how a classifier is trained."""

from pydantic import Field

from gen_testing.sections import Section


class ClassifierRecipe(Section):
    epochs: int = Field(default=12, ge=1, le=10_000)
    batch: int = Field(default=64, ge=1, le=65536)
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate: float = Field(default=0.003, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    dropout: float = Field(default=0.25, ge=0, lt=1)
