"""`scan`: test a classifier on the user's photos, and report."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size, read_feed_flags
from gen_testing.commands.report import report_scan
from gen_testing.config.files import make_paths_absolute
from gen_testing.config.merging import validate_layer
from gen_testing.config.request import NO_PHOTOS, ClassifierLike, ConfigLike, Request
from gen_testing.data.opening import DataLike
from gen_testing.data.python_datasets import name_dataset
from gen_testing.errors import InputError
from gen_testing.probes.custom import Probe
from gen_testing.referees.options import Descriptions, is_none_spec
from gen_testing.referees.protocol import Referee
from gen_testing.reports.growing import GrowingPage
from gen_testing.reports.results import Scanned
from gen_testing.runs.database import has_run, open_store
from gen_testing.runs.kinds import KINDS
from gen_testing.search.engines.factory import open_engine
from gen_testing.sources.condition_choice import ConditionsLike, to_entries
from gen_testing.utils.paths import PathLike, as_path, refuse_inside
from gen_testing.utils.watchdog import DEFAULT_TIMEOUT

MAX_LIMIT = 20_000_000


def scan(
    classifier: ClassifierLike | None = None,
    data: DataLike | None = None,
    *,
    field: DataLike | None = None,
    out: PathLike | None = None,
    config: ConfigLike | None = None,
    conditions: ConditionsLike | None = None,
    limit: int | None = None,
    classes: str | int | Iterable[int | str] | None = None,
    unlabelled: bool = False,
    preprocess: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    size: Size = None,
    fit: str | None = None,
    labels: LabelNames = None,
    referee: PathLike | Referee | None = None,
    describe: Descriptions | None = None,
    words: str | Sequence[str] | None = None,
    probes: str | Probe | Sequence[str | Probe] | None = None,
    override_preflight: bool = False,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    quiet: bool = False,
    **data_keys: Any,
) -> Scanned:
    """Find where a classifier fails on your photos: untouched, under conditions, and in the field.

    It writes an ordinary run with its report.html. The same call again resumes, and a larger
    `limit` extends the run.

    Args:
        classifier: What `--classifier` takes, or a `torch.nn.Module` or a function.
        data: Class folders, a table of paths and labels, an archive, photos without labels, or a
            map-style Python data set.
        field: Photos from where the model is used, in the same forms. They need no labels.
        out: The run folder, `runs/<classifier>-on-<data>` by default.
        config: A TOML file, or a dict with the same keys.
        conditions: Names, "name=cap", "default", or your own functions. By default all that
            keep a label in most domains.
        limit: The number of photos, of `data` and of `field` each. By default up to 1,000 field
            photos, and as many others as take about five minutes.
        classes: Scan only these classes, by index or name.
        unlabelled: Use the classifier's answer on each untouched photo as its label.
        preprocess: A name such as "0-1", "0-255" or "imagenet", which ",bgr" may follow. By
            default what the model's files state, or else what the labelled photos show.
        mean: What is subtracted from the input, for each channel.
        std: What the input is then divided by.
        size: The input's side, or its height and width, if the model does not say.
        fit: How a photo gets that shape: "crop", "stretch" or "pad".
        labels: The names of the model's labels in its order, or a file that lists them.
        referee: A referee's file or your own `Referee`, "text", "text:MODEL" or "none". By default
            one is fitted on pretrained features, or with `field` it is the text referee.
        describe: For the text referee, what a class looks like, by its name.
        words: Further words or phrases by which field photos may differ.
        probes: Among "severity", "combination", "donor" and "field", or your own `Probe`s.
        override_preflight: Scan although the classifier seems to be fed wrongly.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        workers: Search in so many processes, or with `ray` in so many actors.
        ray: A Ray cluster's address, or "local" to start one.
        timeout: The seconds that the classifier may take over one batch, or 0 for no limit.
        quiet: Show no progress.
        **data_keys: Keys of a config's `[data]` that say how to read it, such as `label_column`.

    Returns:
        The report's figures, with the error rates under `runs[0]["photos"]` and
        `runs[0]["field"]`. The result also stands for the run folder, so it can be passed to
        `open_run`, `annotate` or `export`.

    Example:
        >>> result = gen_testing.scan(model, "photos", conditions="dim,bright,jpeg", limit=8)
        >>> worst = result.runs[0]["photos"]["conditions"][0]["condition"]
        >>> run = gen_testing.open_run(result)
    """
    if limit is not None and not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"limit is {limit!r}. Give a number of photos, from 1 to {MAX_LIMIT:,}.")
    has_no_referee = is_none_spec(referee)
    request = Request.read(
        config,
        None,
        classifier,
        None if has_no_referee else referee,
        probes=probes,
        classes=classes,
        seeds=limit and range(limit),
    )
    request = request.with_data(data).with_field(field, describe, words)
    flags = {
        "classifier": read_feed_flags(preprocess, mean, std, size, fit, labels),
        "data": data_keys,
        "scan": {
            "conditions": None if conditions is None else to_entries(conditions, request.objects),
            "unlabelled": unlabelled or None,
            "use_referee": False if has_no_referee else None,
        },
    }
    request = replace(request, given=[*request.given, make_paths_absolute(validate_layer(flags))])
    folder = _default_folder(request) if out is None else as_path(out)
    _check_request(request, folder)
    if conditions is not None and not request.names_data and not has_run(folder):
        raise InputError("Field photos are not changed. For --conditions, pass --data too.")

    with open_engine(workers, ray, device, timeout) as engine, ExitStack() as files:
        from gen_testing.search.runner import Search  # imports torch

        search = Search.prepare(
            "field" if request.names_field else "photos",
            request,
            folder,
            engine,
            files,
            device=device,
            override_preflight=override_preflight,
            viewer=GrowingPage(request.began, quiet=quiet),
            quiet=quiet,
        )
        search.run()
    return report_scan(folder)


def _check_request(request: Request, folder: Path) -> None:
    stated = request.stated_settings()
    has_field = request.names_field
    is_text = stated.referee.is_text
    if has_run(folder):
        with open_store(folder) as store:
            stored = store.settings()
        command = KINDS[stored.workload].command
        if command != "scan":
            raise InputError(f"{folder} is a run of `{command}`. Use another --out.")
        if request.names_field and not stored.has_field:
            raise InputError(f"{folder} was scanned without --field. Use another --out.")
        has_field = stored.has_field
        is_text |= stored.referee.is_text
    elif not request.names_data and not has_field:
        raise InputError(NO_PHOTOS)
    elif request.live is None and stated.classifier.file is None:
        raise InputError("No classifier is named. Pass --classifier SPEC.")
    if not has_field and (stated.field.words or stated.has_field):
        raise InputError("--words and the probe `field` need field photos. Name them with --field.")
    if stated.referee.descriptions and not (has_field or is_text):
        raise InputError("--describe is for the text referee. Pass --referee text, or --field.")
    if not stated.scan.use_referee and (stated.field.words or stated.referee.descriptions):
        raise InputError("--words and --describe need the text referee. Leave out --referee none.")
    for path in filter(None, (stated.data.path, stated.field.path)):
        refuse_inside(folder, path)


def _default_folder(request: Request) -> Path:
    stated = request.stated_settings()
    model = stated.classifier.file
    if request.live is not None:
        model = getattr(request.live, "__name__", type(request.live).__name__)
    data = stated.data.path if request.dataset is None else name_dataset(request.dataset)
    field = stated.field.path
    if request.field_dataset is not None:
        field = name_dataset(request.field_dataset)
    photos = "-and-".join(map(_to_stem, filter(None, (data, field))))
    return Path("runs", f"{_to_stem(model or 'scan')}-on-{photos or 'scan'}")


def _to_stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", Path(os.path.normpath(name)).stem)[:60]
