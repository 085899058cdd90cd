"""Turn a caller's arguments into layers of settings."""

import copy
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.config.files import DEFAULT_PRESET, make_paths_absolute, read_config
from gen_testing.config.merging import Layer, merge_config, merge_layers, validate_layer
from gen_testing.config.resolving import inherit_preset_crop
from gen_testing.config.schema import Settings, normalize_key
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.opening import DataLike, is_path
from gen_testing.errors import InputError
from gen_testing.probes.options import ScreenOptions
from gen_testing.probes.registry import PROBES
from gen_testing.referees.options import Descriptions, is_text_spec, read_descriptions
from gen_testing.referees.protocol import Referee
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.protocol import ImageSource
from gen_testing.sources.specs import is_pipeline_spec, resolve_generator_spec
from gen_testing.utils.log import note
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.paths import PathLike
from gen_testing.utils.user_code import UserObjects

if TYPE_CHECKING:
    from torch import Tensor

ConfigLike = PathLike | Mapping[str, Any]
LiveModel = Callable[["Tensor"], Any]
ClassifierLike = PathLike | LiveModel
NO_PHOTOS = "No photos are named. Pass --data with a folder, a table or an archive."
_SUCCESSORS = {
    "bundled:cifar10-referee.safetensors": "bundled:cifar10-distilled-referee.safetensors"
}
SCREENED_PROBES = [n for n, p in PROBES.items() if isinstance(p.defaults, ScreenOptions)]


@dataclass(frozen=True)
class Request:
    """The caller's settings. The rest come from the stored run, or else from the defaults."""

    given: list[Layer]
    names_config: bool
    screen: str | None = None
    objects: UserObjects = field(default_factory=UserObjects)
    more_probes: tuple[str, ...] = ()  # beside the default ones, in a new run
    live: LiveModel | None = None  # the classifier, if it was passed as an object
    dataset: DataLike | None = None  # the data, if it was passed as an object
    field_dataset: DataLike | None = None  # likewise the field photos
    is_comparison: bool = False
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def read(
        cls,
        config: ConfigLike | None,
        generator: PathLike | ImageSource | None,
        classifier: ClassifierLike | None,
        referee: PathLike | Referee | None = None,
        screen: str | None = None,
        target_class: str | int | None = None,
        **search: object,
    ) -> "Request":
        flags: Layer = {}
        objects = UserObjects()
        live, classifier_file = split_model(classifier)
        probes = search.get("probes")
        if probes is not None and not isinstance(probes, str):
            several = probes if isinstance(probes, Iterable) else [probes]
            search["probes"] = [p if isinstance(p, str) else objects.add(p) for p in several]
        if generator is not None:
            is_name = isinstance(generator, str)
            file = resolve_generator_spec(str(generator)) if is_name else objects.add(generator)
            flags["generator"] = {"file": file}
        if classifier_file is not None:
            flags["classifier"] = {"file": resolve_classifier_spec(classifier_file)}
        if referee is not None:
            flags["referee"] = {"file": referee if is_text_spec(referee) else objects.add(referee)}
        if screen is not None:
            flags["probe"] = {normalize_key(name): {"screen": screen} for name in SCREENED_PROBES}
            flags["probe"]["custom"] = {"screen": screen}
        if target_class is not None:
            flags.setdefault("probe", {})["guided"] = {"target_class": target_class}
        given = [validate_layer(flags | {"search": search})]
        given[0] |= make_paths_absolute({"search": given[0]["search"]})
        if is_text_spec(referee):
            given[0] |= make_paths_absolute({"referee": given[0]["referee"]})
        if config is not None:
            given.insert(0, read_config(config))
            if "study" in given[0]:
                raise InputError("That config is a study. Run it with `gen-testing study`.")
        return cls(given, config is not None, screen, objects, live=live)

    def with_data(self, data: DataLike | None) -> "Request":
        return self._with_images("data", "dataset", data)

    def with_field(
        self,
        photos: DataLike | None,
        describe: Descriptions | None = None,
        words: str | Sequence[str] | None = None,
    ) -> "Request":
        request = self._with_images("field", "field_dataset", photos)
        request = request.with_keys("referee", descriptions=read_descriptions(describe))
        return request.with_keys("field", words=words)

    def _with_images(self, section: str, attribute: str, images: DataLike | None) -> "Request":
        """Put a path into the section, or else a Python data set into the attribute."""
        if images is None:
            return self
        if is_path(images, section):
            path = resolve_data_spec(os.fspath(images))
            return replace(self, given=[*self.given, {section: {"path": path}}])
        changes: dict[str, Any] = {attribute: images}
        return replace(self.without_path(section), **changes)

    def without_path(self, section: str) -> "Request":
        given = copy.deepcopy(self.given)
        for layer in given:
            layer.get(section, {}).pop("path", None)
        return replace(self, given=given)

    def with_keys(self, section: str, **values: object) -> "Request":
        return replace(self, given=[*self.given, validate_layer({section: values})])

    def with_feed(self, keys: Mapping[str, object]) -> "Request":
        """Add the keys that `read_feed_flags` gives."""
        return self.with_keys("classifier", **keys)

    def sets(self, key: str, section: str = "search") -> bool:
        return any(key in layer.get(section, {}) for layer in self.given)

    @property
    def names_data(self) -> bool:
        return self.dataset is not None or self.sets("path", "data")

    @property
    def names_field(self) -> bool:
        return self.field_dataset is not None or self.sets("path", "field")

    @property
    def names_generator(self) -> bool:
        """Whether the caller chose a generator that is not bundled."""
        file = merge_layers(*self.given).get("generator", {}).get("file")
        return file is not None and not file.startswith(BUNDLED)

    @property
    def generated_kind(self) -> str:
        """The kind of run that its generator makes."""
        file = merge_layers(*self.given).get("generator", {}).get("file")
        return "diffusion" if is_pipeline_spec(file) else "generated"

    def name_classifier(self, settings: Settings) -> str | LiveModel:
        """Return the live classifier, or else the spec that the settings have."""
        return require_file(settings, "classifier") if self.live is None else self.live

    def name_data(self, settings: Settings) -> DataLike | None:
        """Return the Python data set, or else the path that the settings have."""
        return settings.data.path if self.dataset is None else self.dataset

    def name_field(self, settings: Settings) -> DataLike | None:
        return settings.field.path if self.field_dataset is None else self.field_dataset

    def stated_classifier(self, options: ClassifierOptions) -> ClassifierOptions:
        """Return the options for photos. A stated data.fit holds for the classifier too."""
        fit = merge_layers(*self.given).get("data", {}).get("fit")
        return options.replace(fit=options.fit or fit)

    def stated_settings(self) -> Settings:
        """Return only what the caller said, over the defaults of the schema."""
        return merge_config(*self.given)

    def settings(self, stored: Settings | None = None) -> Settings:
        if stored:
            return merge_config(stored.as_layer(), *self._keep_earlier_weights(stored))
        return merge_config(
            *([] if self.names_config else [read_config(DEFAULT_PRESET)]), *self.given
        )

    def _keep_earlier_weights(self, stored: Settings) -> list[Layer]:
        """Where a preset has got new weights since a run began, the run keeps its own."""
        successor = _SUCCESSORS.get(stored.referee.file or "")
        if not self.names_config or not successor:
            return self.given
        config, *flags = self.given
        if config.get("referee", {}).get("file") == successor:
            config = merge_layers(config, {"referee": {"file": stored.referee.file}})
        return [config, *flags]

    def fresh_settings(self, source: LoadedSource, side: int | None) -> Settings:
        """Return a new run's settings, without the default preset's [data] for another source.

        `side` is the size of image that the classifier takes, if it says so.
        """
        preset = read_config(DEFAULT_PRESET)
        described = validate_layer({"data": source.describe_data()}, source.name)
        if self.names_config:
            settings = merge_config(described, *self.given)
            own = described["data"].get("class_names", [])
            if list(settings.names) != own and sorted(settings.names) == sorted(own) != []:
                raise InputError(
                    f"data.class_names has the classes of {source.name} in another order, "
                    f"which would mislabel its images. List them as it has them: "
                    f"{', '.join(own[:30])}."
                )
            return settings
        if self.settings().generator.file != preset["generator"]["file"]:
            preset["data"] = described["data"] or inherit_preset_crop(preset, source.shape, side)
        if source.family:
            del preset["referee"]
        return merge_config(preset, *self.given)


def split_model(
    classifier: ClassifierLike | None,
) -> tuple[LiveModel | None, PathLike | None]:
    """Return (object, None) for a Python model, and (None, name) for a name."""
    if classifier is None or isinstance(classifier, str | os.PathLike):
        return None, classifier

    from gen_testing.classifiers.python_objects import as_model

    return as_model(classifier, "that was passed"), None


def generator_spec(settings: Settings) -> str:
    """Return generator.file, after showing its notice, which may be the licence of a download."""
    if settings.generator.notice:
        note(f"Note: {settings.generator.notice}")
    return require_file(settings, "generator")


def require_file(settings: Settings, model: str) -> str:
    file: str | None = getattr(settings, model).file
    if file is None:
        raise InputError(
            f"No {model} file is named. Pass --{model} FILE, or in the config set {model}.file "
            f'or base = "{DEFAULT_PRESET}".'
        )
    return file
