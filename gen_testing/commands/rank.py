"""`rank`: order images by how likely they are to be errors (NCIP, arXiv 2607.20046)."""

from collections.abc import Iterator
from typing import Any

from gen_testing.analysis import inputs
from gen_testing.analysis.ranking.checkpoints import SELECTIONS, Checkpoints
from gen_testing.analysis.ranking.ranking import (
    METHODS,
    compute_ranking,
    prepare_table,
    write_table,
)
from gen_testing.analysis.ranking.referee import ask_by_names, ask_for_run, load_model
from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size, read_feed_flags
from gen_testing.config.request import ClassifierLike, ConfigLike, Request
from gen_testing.data.opening import DataLike, is_path
from gen_testing.errors import InputError, suggest
from gen_testing.referees.options import TEXT, Descriptions, RefereeOptions, is_text_spec
from gen_testing.results import Ranks
from gen_testing.runs import analyses
from gen_testing.runs.analyses import Ranking
from gen_testing.runs.database import has_run
from gen_testing.runs.run import reading_run
from gen_testing.suites.manifest import MANIFEST
from gen_testing.utils.log import note, warn
from gen_testing.utils.paths import PathLike, as_path, is_file, refuse_inside
from gen_testing.utils.result import Picture
from gen_testing.validation.annotations import read_verdicts


def rank(
    images: DataLike | None = None,
    classifier: ClassifierLike | None = None,
    *,
    data: DataLike | None = None,
    checkpoints: PathLike | None = None,
    config: ConfigLike | None = None,
    method: str | None = None,
    referee: str | None = None,
    describe: Descriptions | None = None,
    select: str = "equiangular",
    count: int = 30,
    unlabelled: bool = False,
    preprocess: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    size: Size = None,
    fit: str | None = None,
    labels: LabelNames = None,
    override_preflight: bool = False,
    out: PathLike | None = None,
    device: str | None = None,
    quiet: bool = False,
    **data_keys: Any,
) -> Ranks:
    """Order images so that likely errors come first, and return what `rank --json` prints.

    Args:
        images: A run, a suite, or what `scan` takes as `data`: a path or a Python data set, with
            or without labels.
        classifier: As for `generate`. With checkpoints that are state dicts, their architecture.
        data: Another name for `images`.
        checkpoints: A folder of the classifier's checkpoints. The last is the model under test.
        config: For images that are not from a run, their size and the classifier's preprocessing.
        method: "ncip" with checkpoints and "deepgini" without; or "margin", "entropy" or
            "referee", by how much the text referee doubts each answer.
        referee: "text" or "text:MODEL". It chooses that method too.
        describe: For the text referee, what a class looks like, by its name.
        select: Which `count` checkpoints: "equiangular", "even", "random" or "all".
        count: The number of checkpoints to select.
        unlabelled: Folders and arrays hold no labels, whatever they look like.
        preprocess: How the classifier's input is scaled, as for `scan`.
        mean: As for `scan`.
        std: As for `scan`.
        size: As for `scan`.
        fit: As for `scan`.
        labels: As for `scan`.
        override_preflight: Rank although the classifier seems to be fed wrongly.
        out: A file for the ranking as CSV.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.
        **data_keys: Keys of a config's `[data]` that say how to read it, such as `label_column`.

    Returns:
        The `ranking`, likeliest error first, and with labels its `metrics`.

    Example:
        >>> result = gen_testing.rank("runs/mnist")
        >>> first_id = result.ids[0]
    """
    text_options = _read_referee(config, method, referee, describe)
    method = "referee" if text_options else method
    _check_options(method, select, count, has_checkpoints=checkpoints is not None)
    argument = "data" if images is None else "images"
    if images is None:
        images = data
    elif data is not None:
        raise InputError("`data` is another name for `images`. Give only one of them.")
    if images is None:
        raise InputError("No images are named. Pass a run, a folder of images or a data set.")
    path = as_path(images) if is_path(images, argument) else None
    model = inputs.resolve_model(classifier)
    feed = read_feed_flags(preprocess, mean, std, size, fit, labels)
    if out is not None:
        if path and not has_run(path):
            refuse_inside(as_path(out), path)
        prepare_table(as_path(out))
    series = None
    if checkpoints is not None:
        folder = as_path(checkpoints)
        series = Checkpoints(folder, model, device, select=select, count=count, quiet=quiet)

    if path and has_run(path):
        inputs.refuse_settings(config, feed, path)
        if unlabelled:
            warn("--unlabelled has no effect on a run, whose candidates have classes.")
        with reading_run(path) as run:
            verdicts = read_verdicts(run)
            is_stored = analyses.can_store(path, Ranking, has_out=out is not None)
            adapter = series.final if series else inputs.load_run_model(run, model, device)
            loaded = inputs.load_run(run, adapter, must_be_own=series is None)
            opinion = ask_for_run(run, loaded, text_options, device) if text_options else None
        ranking = compute_ranking(loaded, series, method or "ncip", verdicts, opinion)
        if is_stored:
            analyses.write(analyses.place(path, Ranking), ranking)
    else:
        if series:
            request = inputs.read_request(config, feed)
            adapter = series.final
        else:
            adapter, request = inputs.load_model_and_request(model, config, feed, device)
        request = request.with_keys("data", **data_keys)
        text_model = load_model(text_options, device) if text_options else None
        if path and is_file(path / MANIFEST):
            loaded = inputs.load_suite(path, adapter, request)
        else:
            loaded = inputs.load_images(
                images,
                adapter,
                request,
                unlabelled=unlabelled,
                override_preflight=override_preflight,
                text_model=text_model,
            )
        opinion = None
        if text_model and text_options:
            opinion = ask_by_names(loaded, text_model, text_options)
        ranking = compute_ranking(loaded, series, method or "ncip", None, opinion)

    names = list(loaded.classifier.readable_names)
    if out is not None:
        write_table(as_path(out), ranking)
    for text in ranking.notes:
        note(f"Note: {text}")
    result = Ranks(ranking.model_dump(mode="json"), class_names=names)
    result.out = out
    return result.with_pictures(_list_pictures(ranking, loaded))


def _read_referee(
    config: ConfigLike | None, method: str | None, spec: str | None, describe: Descriptions | None
) -> RefereeOptions | None:
    """Return the text referee's options, if the order is to be by it."""
    if method != "referee" and spec is None and not describe:
        return None
    if method not in (None, "referee"):
        raise InputError(f"The method {method} asks no referee. Leave out --method.")
    if spec is not None and not is_text_spec(spec):
        raise InputError(f"--referee is {spec!r}, but only the text referee can rank. Pass text.")
    request = Request.read(config, None, None, spec or TEXT).with_field(None, describe)
    return request.stated_settings().referee


def _check_options(method: str | None, select: str, count: int, *, has_checkpoints: bool) -> None:
    for value, choices in ((method or "ncip", METHODS), (select, SELECTIONS)):
        if value not in choices:
            raise InputError(f"{value!r} is not a valid choice. {suggest(value, choices)}")
    if count < 2:
        raise InputError(f"count is {count}, and instability needs two checkpoints. Give more.")
    if method == "ncip" and not has_checkpoints:
        raise InputError("ncip compares a training's checkpoints. Pass --checkpoints FOLDER.")


def _list_pictures(ranking: Ranking, loaded: inputs.Inputs) -> Iterator[Picture]:
    rows = {name: row for row, name in enumerate(loaded.ids)}
    for ranked in ranking.ranking:
        row = rows[ranked.id]
        caption = f"{ranked.id}, read as {ranked.predicted_name}"
        if loaded.labels is not None:
            caption += f", labelled {loaded.classifier.readable_names[loaded.labels[row]]}"
        yield Picture(loaded.pixels[row], caption)
