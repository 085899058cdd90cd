"""From a caller's arguments to loaded models and settings that fit them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gen_testing.config.files import DEFAULT_PRESET, read_config
from gen_testing.config.fitting import lent_data
from gen_testing.config.layers import Layer, checked, combined
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.models.classifier import Adapter
from gen_testing.models.files import anchored
from gen_testing.models.recipe import GeneratorShape
from gen_testing.paths import PathLike

if TYPE_CHECKING:
    from torch import Tensor

ConfigLike = PathLike | Mapping[str, Any]
LiveModel = Callable[["Tensor"], Any]


@dataclass(frozen=True)
class Request:
    """What the caller said. The rest comes from the stored run, or else from the defaults."""

    given: list[Layer]
    names_config: bool

    @classmethod
    def read(
        cls,
        config: ConfigLike | None,
        generator: PathLike | None,
        classifier: PathLike | None,
        **search: object,
    ) -> "Request":
        files = {"generator": generator, "classifier": classifier}
        flags = {key: {"file": anchored(file)} for key, file in files.items() if file is not None}
        given = [checked(flags | {"search": search})]
        if config is not None:
            given.insert(0, read_config(config))
        return cls(given, names_config=config is not None)

    def sets(self, key: str) -> bool:
        return any(key in layer.get("search", {}) for layer in self.given)

    def settings(self, stored: Settings | None = None) -> Settings:
        if stored:
            return combined(stored.as_layer(), *self.given)
        return combined(*([] if self.names_config else [read_config(DEFAULT_PRESET)]), *self.given)

    def fresh_settings(self, generator: GeneratorShape, classifier: Adapter | None) -> Settings:
        """As `settings`, but a preset that nobody named does not bind another generator."""
        preset, settings = read_config(DEFAULT_PRESET), self.settings()
        if self.names_config or settings.generator.file == preset["generator"]["file"]:
            return settings
        return combined(preset | {"data": lent_data(preset, generator, classifier)}, *self.given)


def file_of(settings: Settings, model: str) -> str:
    file: str | None = getattr(settings, model).file
    if file is None:
        raise InputError(
            f"No {model} file is named. Pass --{model} FILE, or in the config set {model}.file "
            f'or base = "{DEFAULT_PRESET}".'
        )
    return file
