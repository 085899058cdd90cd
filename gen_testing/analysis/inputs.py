"""Load the inputs of an analysis: a set of images, and the classifier that reads them."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import resolve_classifier_spec, runs_code
from gen_testing.config.files import DEFAULT_PRESET, read_config
from gen_testing.config.merging import merge_config
from gen_testing.data.large_arrays import allocate
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.unlabelled import ImageRequest, load_images
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.search import trust
from gen_testing.search.relocation import relocated_settings
from gen_testing.search.request import ConfigLike, LiveModel, split_model
from gen_testing.store.reader import Store
from gen_testing.suites.manifest import read_manifest
from gen_testing.suites.replaying import read_case_pixels
from gen_testing.utils.log import note
from gen_testing.utils.paths import PathLike

if TYPE_CHECKING:
    from gen_testing.classifiers.adapter import Adapter
    from gen_testing.classifiers.classifier import Classifier

Model = str | LiveModel


@dataclass(frozen=True)
class ImageSet:
    """Images to analyse, with their ids, their labels if any, and the classifier's options."""

    ids: list[str]
    pixels: Pixels
    labels: NDArray[np.int64] | None
    names: tuple[str, ...] | None  # None: as many as the classifier has labels
    options: ClassifierOptions
    rows: list[Any] = field(default_factory=list)  # the candidates' rows, for a run
    are_names_guessed: bool = False  # from the labels that happen to occur

    def classifier(self, adapter: "Adapter") -> "Classifier":
        """Wrap an adapter in a `Classifier` that is configured for these images.

        The adapter may be another export of the same model. If the stored layout and output do not
        fit it, they are detected again.
        """
        from gen_testing.classifiers.classifier import Classifier

        options, sample = self.options.replace(layout=None, output=None), self.pixels[:32]
        try:
            return Classifier(adapter, self.options, self.names or ("0", "1"), sample)
        except LabelCountError as error:
            if self.names and self.are_names_guessed:
                raise InputError(
                    f"The images have {len(self.names)} classes, and {adapter.name} has "
                    f"{error.count}. Pass a --config that names all of those, or --unlabelled."
                ) from error
            if self.names:
                raise
            return Classifier(adapter, self.options, tuple(map(str, range(error.count))), sample)
        except InputError:
            if options == self.options:
                raise
            return replace(self, options=options).classifier(adapter)


def resolve_model(classifier: PathLike | LiveModel | None) -> Model | None:
    """Return a Python model as it is, and a name as an absolute spec."""
    live, name = split_model(classifier)
    return live if name is None else resolve_classifier_spec(name)


def load(model: Model, device: str | None = "cpu") -> "Adapter":
    """Load a classifier spec, or wrap a Python model, on the named device."""
    from gen_testing.classifiers.loading import load_adapter
    from gen_testing.utils.device import choose_device

    return load_adapter(model, choose_device(device))


def load_run_images(store: Store, rows: list[Any] | None = None) -> ImageSet:
    """Load the images of the candidates in `rows`, or of all of the run's candidates."""
    rows, settings = list(store.candidates()) if rows is None else rows, store.settings()
    if not rows:
        raise InputError(
            f"{store.folder} has no candidates yet. Search more seeds with `gen-testing generate`."
        )
    pixels = allocate((len(rows), *store.domain().shape))
    for number, row in enumerate(rows):
        pixels[number] = store.pixels(row["image"])
    ids, labels = [row["id"] for row in rows], np.array([row["class"] for row in rows])
    return ImageSet(ids, pixels, labels, settings.names, settings.classifier, rows)


def run_classifier_spec(store: Store) -> str:
    """Return the spec of the run's classifier, unless loading it would run untrusted code."""
    file = relocated_settings(store).classifier.file
    if file is None:
        raise InputError(
            f"{store.folder} was searched with a Python model. Name it with --classifier."
        )
    if runs_code(file):
        trust.check(store.folder, trust.Program("classifier", file, "--classifier"))
    return file


def check_same_classifier(store: Store, classifier: "Classifier") -> None:
    """Raise InputError unless `classifier` is the one that the run was searched with."""
    stored = store.meta("models")["classifier"]
    if classifier.sha256() != stored["sha256"]:
        raise InputError(
            f"{classifier.adapter.name} is not the classifier that {store.folder} was searched "
            f"with, {stored['name']} (SHA-256 {stored['sha256'][:8]}). Name that with --classifier."
        )


def refuse_config(config: ConfigLike | None, run: Path) -> None:
    if config is not None:
        raise InputError(f"{run} is a run, and has its own settings. Leave out --config.")


def load_suite_images(folder: Path, config: ConfigLike | None) -> ImageSet:
    """Load a suite's images. A config replaces the preprocessing that the suite records."""
    suite = read_manifest(folder)
    if not suite.images:
        raise InputError(f"The suite {folder} has no images. Run its export again.")
    pixels = np.stack([read_case_pixels(folder, case, suite) for case in suite.images])
    ids, labels = [c.id for c in suite.images], np.array([c.label for c in suite.images])
    options = (
        suite.preprocessing if config is None else merge_config(read_config(config)).classifier
    )
    return ImageSet(ids, pixels, labels, suite.class_names, options)


def load_image_files(
    path: PathLike, config: ConfigLike | None, adapter: "Adapter", *, unlabelled: bool = False
) -> ImageSet:
    """Load image files, resized to the config's size or else to the model's declared input size."""
    from gen_testing.classifiers.preprocessing import declared_image_shape

    settings = merge_config({} if config is None else read_config(config))
    data, options = settings.data, settings.classifier
    declared = declared_image_shape(adapter.shape and adapter.shape[1:])
    channels, side, _ = declared or (None, None, None)
    channels = data.channels or (None if options.channels else channels)
    request = ImageRequest(data.class_names, data.image_size or side, channels, data.fit)
    loaded = load_images(resolve_data_spec(os.fspath(path)), request, unlabelled=unlabelled)
    names, is_guessed = data.class_names or loaded.names, not data.class_names
    return ImageSet(loaded.ids, loaded.images, loaded.labels, names, options, [], is_guessed)


def default_config() -> str:
    """Return the default preset's name, and log that it is used."""
    note(
        f"Note: No --config or --classifier is named, so the preset {DEFAULT_PRESET} reads the "
        "images, as small grey digits."
    )
    return DEFAULT_PRESET


def config_classifier_spec(config: ConfigLike | None) -> str:
    """Return the spec of the classifier that a config names."""
    file: str | None = read_config(config or DEFAULT_PRESET).get("classifier", {}).get("file")
    if file is None:
        raise InputError("No classifier is named. Pass --classifier SPEC.")
    return file
