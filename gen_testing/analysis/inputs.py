"""Load the inputs of an analysis: some images, and the classifier that reads them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import resolve_classifier_spec, runs_code
from gen_testing.config.files import DEFAULT_PRESET, read_config
from gen_testing.config.request import ClassifierLike, ConfigLike, LiveModel, Request, split_model
from gen_testing.data.collection import ImageCollection
from gen_testing.data.large_arrays import allocate
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.opening import DataLike, is_path, open_collection
from gen_testing.data.reader import warn_if_dark
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.runs import trust
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.relocation import relocated_settings
from gen_testing.runs.resuming import check_same_answers
from gen_testing.runs.run import Candidate, Run
from gen_testing.runs.store import Store
from gen_testing.suites.manifest import read_case_pixels, read_manifest
from gen_testing.utils.log import note

if TYPE_CHECKING:
    from gen_testing.classifiers.adapter import Adapter
    from gen_testing.classifiers.classifier import Classifier
    from gen_testing.referees.image_text import ImageTextModel

Model = str | LiveModel
_SAMPLE = 32


@dataclass(frozen=True)
class Inputs:
    """Images to analyse, row for row, and the classifier that is set up for them."""

    ids: list[str]
    pixels: Pixels
    labels: NDArray[np.int64] | None
    classifier: "Classifier"
    candidates: Sequence[Candidate] = ()  # of a run
    features: NDArray[np.float32] | None = None  # of whole photos, for the text referee


def resolve_model(classifier: ClassifierLike | None) -> Model | None:
    """Return a Python model as it is, and a name as an absolute spec."""
    live, name = split_model(classifier)
    return live if name is None else resolve_classifier_spec(name)


def load(model: Model, device: str | None = "cpu") -> "Adapter":
    """Load a classifier spec, or wrap a Python model, on the named device."""
    from gen_testing.classifiers.loading import load_adapter
    from gen_testing.utils.device import choose_device

    return load_adapter(model, choose_device(device))


def read_request(config: ConfigLike | None, feed: Mapping[str, Any]) -> Request:
    return Request.read(config, None, None).with_feed(feed)


def load_run(
    run: Run,
    adapter: "Adapter",
    candidates: Sequence[Candidate] | None = None,
    *,
    must_be_own: bool = True,
) -> Inputs:
    """Load these candidates, or all of them. The run's own model is fed as it was."""
    if candidates is None:
        candidates = run.candidates
    if not candidates:
        command = KINDS[run.settings.workload].command
        raise InputError(
            f"{run.path} has no candidates yet. Extend it with `gen-testing {command}`."
        )
    pixels = allocate((len(candidates), *run.domain.shape))
    for row, candidate in enumerate(candidates):
        pixels[row] = run.pixels(candidate.image_key)
    if must_be_own:
        classifier = _feed_own(run, adapter, pixels)
        check_same_answers(run.store, classifier)
    else:
        try:
            classifier = _feed_own(run, adapter, pixels)
        except InputError:
            classifier = feed_alike(adapter, run.settings.classifier, run.settings.names, pixels)
    ids = [candidate.id for candidate in candidates]
    labels = np.array([candidate.label for candidate in candidates])
    return Inputs(ids, pixels, labels, classifier, candidates)


def _feed_own(run: Run, adapter: "Adapter", pixels: Pixels) -> "Classifier":
    """Feed the run's classifier as it was fed. Stop if this is another model."""
    from gen_testing.classifiers.classifier import Classifier

    stored = run.models["classifier"]
    if adapter.has_unhashed_code or adapter.sha256 == stored["sha256"]:
        classifier = Classifier(
            adapter, run.settings.classifier, run.settings.names, pixels[:_SAMPLE]
        )
        if classifier.sha256() == stored["sha256"]:
            return classifier
    raise InputError(
        f"{adapter.name} is not the classifier that {run.path} was searched with, "
        f"{stored['name']} (SHA-256 {stored['sha256'][:8]}). Name that with --classifier."
    )


def feed_alike(
    adapter: "Adapter", earlier: ClassifierOptions, names: Sequence[str], pixels: Pixels
) -> "Classifier":
    """Feed a copy of a model as that one is fed, unless its own files state otherwise."""
    from gen_testing.classifiers.feeding.setup import set_up_classifier

    images = ImageCollection.from_pixels("The sample", pixels[:_SAMPLE])
    setup = set_up_classifier(
        adapter, ClassifierOptions(), images, class_names=names, carried=earlier, as_they_are=True
    )
    return setup.classifier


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


def load_run_model(run: Run, model: Model | None, device: str | None) -> "Adapter":
    """Load the named model, or else the run's."""
    return load(run_classifier_spec(run.store) if model is None else model, device)


def refuse_settings(config: ConfigLike | None, feed: Mapping[str, Any], run: Path) -> None:
    if config is not None:
        raise InputError(f"{run} is a run, and has its own settings. Leave out --config.")
    if feed:
        raise InputError(
            f"{run} is a run, and feeds its classifier as it did. Leave out --preprocess and the "
            "other flags for the input."
        )


def load_suite(folder: Path, adapter: "Adapter", request: Request) -> Inputs:
    """Load a suite's faults, and feed the model as `replay` does."""
    from gen_testing.suites.feeding import set_up_for_suite

    suite = read_manifest(folder)
    if not suite.images:
        raise InputError(f"The suite {folder} has no images. Run its export again.")
    pixels = np.stack([read_case_pixels(folder, case, suite) for case in suite.images])
    stated = request.stated_settings().classifier
    setup = set_up_for_suite(adapter, stated, folder, suite, has_config=request.names_config)
    labels = np.array([case.label for case in suite.images])
    return Inputs([case.id for case in suite.images], pixels, labels, setup.classifier)


def load_images(
    data: DataLike,
    adapter: "Adapter",
    request: Request,
    *,
    unlabelled: bool | None = None,
    override_preflight: bool = False,
    text_model: "ImageTextModel | None" = None,
) -> Inputs:
    """Load image files or a Python data set, and feed the model as `scan` does."""
    from gen_testing.classifiers.feeding.preflight import Preflight
    from gen_testing.classifiers.feeding.setup import set_up_classifier
    from gen_testing.classifiers.labels import LabelCountError

    settings = request.stated_settings()
    options = settings.data
    if is_path(data):
        data = resolve_data_spec(os.fspath(data))
    with open_collection(data, options.class_names, options, unlabelled=unlabelled) as images:
        images.check_headers()
        try:
            setup = set_up_classifier(
                adapter,
                request.stated_classifier(settings.classifier),
                images,
                class_names=options.class_names,
                channels=options.channels,
                usual_side=options.image_size,
                needs_labels=False,
            )
        except LabelCountError as error:
            if unlabelled is not False:
                raise
            raise InputError(
                f"{error} If the folders are no classes, pass --unlabelled."
            ) from error
        if unlabelled is None and setup.problem:  # the command cannot override it
            raise InputError(setup.problem.text)
        advice = "" if setup.is_unlabelled else "To ignore the labels, pass --unlabelled."
        Preflight.of(setup).enforce(override=override_preflight, advice=advice)
        for sentence in setup.describe():
            note(sentence)
        readable, pixels = images.load(setup.frame)
        warn_if_dark(pixels)
        labels = None if setup.is_unlabelled else readable.labels
        features = text_model.embed_whole(readable) if text_model else None
        return Inputs(readable.ids, pixels, labels, setup.classifier, features=features)


def load_model_and_request(
    model: Model | None, config: ConfigLike | None, feed: Mapping[str, Any], device: str | None
) -> tuple["Adapter", Request]:
    """Load the named model, or else the config's, for images that are not a run's."""
    if not config and model is None:
        config = DEFAULT_PRESET
        note(
            f"Note: No --config or --classifier is named, so the preset {DEFAULT_PRESET} reads the "
            "images, as small grey digits."
        )
    request = read_request(config, feed)
    return load(config_classifier_spec(config) if model is None else model, device), request


def config_classifier_spec(config: ConfigLike | None) -> str:
    """Return the spec of the classifier that a config names."""
    file: str | None = read_config(config or DEFAULT_PRESET).get("classifier", {}).get("file")
    if file is None:
        raise InputError("No classifier is named. Pass --classifier SPEC.")
    return file
