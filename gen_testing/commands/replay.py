"""`replay`: a suite against any classifier. No generator is involved."""

from collections.abc import Mapping
from typing import Any

from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size, read_feed_flags
from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.config.request import ClassifierLike, ConfigLike, Request, split_model
from gen_testing.errors import InputError
from gen_testing.results import Replay
from gen_testing.suites.manifest import read_manifest
from gen_testing.suites.results import ResultFiles, load_baseline
from gen_testing.utils.log import warn
from gen_testing.utils.paths import PathLike, as_path


def replay(
    suite: PathLike,
    classifier: ClassifierLike | None = None,
    *,
    config: ConfigLike | None = None,
    preprocess: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    size: Size = None,
    fit: str | None = None,
    labels: LabelNames = None,
    baseline: PathLike | Mapping[str, Any] | None = None,
    max_failures: int = 0,
    junit: PathLike | None = None,
    out: PathLike | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Replay:
    """Classify a suite's images, and return what `gen-testing replay --json` prints.

    The result's `ok` is False if more than `max_failures` images fail or, with a baseline, if
    more than that many are newly broken. It is also False if the classifier is clearly worse than
    the suite's own on its hard images, its field photos or its plain images.

    Args:
        suite: The folder that `export` wrote.
        classifier: As for `generate`. By default the config's.
        config: Its `[classifier]` section replaces the preprocessing that the suite records.
        preprocess: How the classifier's input is scaled, as for `scan`.
        mean: As for `scan`.
        std: As for `scan`.
        size: As for `scan`.
        fit: As for `scan`.
        labels: As for `scan`.
        baseline: An earlier result: this function's, or a file of JSON or JUnit XML.
        max_failures: How many images may fail, or be newly broken.
        junit: A file for JUnit XML.
        out: A file for the result as JSON.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.

    Returns:
        `ok`, the counts `fixed` and `failures`, and each image's answer in `results`.

    Example:
        >>> result = gen_testing.replay("suite", "bundled:mnist-classifier.onnx")
        >>> result.ok
        False
    """
    folder = as_path(suite)
    live, name = split_model(classifier)
    feed = read_feed_flags(preprocess, mean, std, size, fit, labels)
    stated = Request.read(config, None, None).with_feed(feed).stated_settings().classifier
    spec = stated.file if name is None else resolve_classifier_spec(name)
    model = spec if live is None else live
    if model is None:
        raise InputError("No classifier is named. Pass --classifier SPEC.")
    if max_failures < 0:
        raise InputError(f"max-failures is {max_failures}. Give 0 or more.")
    manifest = read_manifest(folder)
    if not manifest.images:
        raise InputError(f"The suite {folder} has no images. Run its export again.")
    earlier = None if baseline is None else load_baseline(baseline, manifest)
    files = ResultFiles(junit, out, baseline)

    from gen_testing.classifiers.loading import load_adapter  # these import torch
    from gen_testing.suites.feeding import set_up_for_suite
    from gen_testing.suites.replaying import replay_suite
    from gen_testing.utils.device import choose_device

    adapter = load_adapter(model, choose_device(device))
    setup = set_up_for_suite(adapter, stated, folder, manifest, has_config=config is not None)
    result = replay_suite(setup, folder, manifest, earlier, max_failures, quiet=quiet)
    files.write(result)
    for warning in result["warnings"]:
        warn(warning)
    return Replay(result)
