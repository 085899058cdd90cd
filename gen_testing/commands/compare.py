"""`compare`: which of several classifiers is better, on the same images."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gen_testing.analysis.comparing.flags import read_feeds
from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size
from gen_testing.config.request import ClassifierLike, ConfigLike, Request
from gen_testing.data.opening import DataLike
from gen_testing.errors import InputError, writing_to
from gen_testing.referees.options import Descriptions, is_none_spec
from gen_testing.referees.protocol import Referee
from gen_testing.results import Compared
from gen_testing.runs.database import has_run
from gen_testing.runs.derived_files import PAGE
from gen_testing.sources.condition_choice import ConditionsLike, to_entries
from gen_testing.sources.protocol import ImageSource
from gen_testing.utils.paths import PathLike, as_path, prepare_file
from gen_testing.utils.watchdog import DEFAULT_TIMEOUT, enforce_timeout
from stylegan2_ada.atomic import atomic_path

MAX_MODELS = 32
MAX_LIMIT = 1_000_000
RESULT = "compare.json"


def compare(
    *models: ClassifierLike,
    config: ConfigLike | None = None,
    data: DataLike | None = None,
    field: DataLike | None = None,
    out: PathLike | None = None,
    generator: PathLike | ImageSource | None = None,
    referee: PathLike | Referee | None = None,
    describe: Descriptions | None = None,
    conditions: ConditionsLike | None = None,
    limit: int | None = None,
    max_loss: float | None = None,
    preprocess: str | Sequence[str] | None = None,
    mean: Numbers | Sequence[Numbers] = None,
    std: Numbers | Sequence[Numbers] = None,
    size: Size | Sequence[Size] = None,
    fit: str | Sequence[str] | None = None,
    labels: LabelNames | Sequence[LabelNames] = None,
    override_preflight: bool = False,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    quiet: bool = False,
    **data_keys: Any,
) -> Compared:
    """Give several classifiers the same images, and say which is better.

    With `field`, the verdict is by those photos, and `data` checks the referee. With `data` and no
    generator, the images are your photos, untouched and under conditions. Otherwise they are a
    stress sample, and `data` adds real images to it.

    Args:
        models: Two or more, each as for `--classifier`, a TOML file with its own `[classifier]`
            section, or a `torch.nn.Module` or function. The first is the baseline.
        config: A preset's name, a TOML file, or a dict with the same keys. By default "mnist",
            unless there is `data` or `field`.
        data: Labelled images: a path, or a map-style Python data set.
        field: Photos from where the models are used, in the same forms. They need no labels.
        out: The folder for report.html and compare.json, `comparisons/<models>` by default.
        generator: In place of the config's.
        referee: In place of the config's. With `field`, "text:MODEL" or "none".
        describe: For the text referee, what a class looks like, by its name.
        conditions: For photos, as for `scan`.
        limit: The number of photos, or of images in the stress sample. By default it takes images
            until it can tell, or they run out; of field photos without labels, up to 3,000.
        max_loss: In percentage points. `ok` is then False unless a larger loss is ruled out.
        preprocess: A name as for `scan`, or a list with one for each model, where "auto" leaves
            it open. By default the model's own, the config's, or what the images show.
        mean: As for `scan`. For one for each model, give a list of lists or of texts.
        std: Likewise.
        size: Likewise.
        fit: As for `scan`, or a list with one for each model.
        labels: As for `scan`. For one for each model, give a list of lists or of paths.
        override_preflight: Compare although a classifier seems to be fed wrongly.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        timeout: The seconds that a classifier may take over one batch, or 0 for no limit.
        quiet: Show no progress.
        **data_keys: Keys of a config's `[data]` that say how to read it, such as `label_column`.

    Returns:
        The `verdict`, the `models` with their error rates, their `ranking`, the paired
        `differences`, and `is_worse`: whether a later model is worse than the first, beyond chance.
        `ok` is False if one is or `seems_worse`, if a loss over `max_loss` is possible, if a
        class is lost, or if the models were found to need different input. Where nothing can tell
        the classes of the field photos, `ranking` is empty, `ok` is False, and `field["reason"]`
        says why.

    Example:
        >>> bundled = "bundled:mnist-classifier.onnx"
        >>> gen_testing.compare(bundled, bundled, limit=200).is_worse
        False
    """
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(f"Name from 2 to {MAX_MODELS} models to compare, not {len(models)}.")
    if limit is not None and not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"limit is {limit!r}. Give a number of images, from 1 to {MAX_LIMIT:,}.")
    if max_loss is not None and not 0 <= max_loss <= 100:
        raise InputError(f"max-loss is {max_loss!r}. Give percentage points, from 0 to 100.")
    flags = {
        "preprocess": preprocess,
        "mean": mean,
        "std": std,
        "size": size,
        "fit": fit,
        "labels": labels,
    }
    feeds = read_feeds(flags, len(models))
    has_no_referee = is_none_spec(referee)
    request = Request.read(config, generator, None, None if has_no_referee else referee)
    request = request.with_data(data).with_field(field, describe)
    entries = None if conditions is None else to_entries(conditions, request.objects)
    request = request.with_keys("data", **data_keys).with_keys(
        "scan", conditions=entries, use_referee=False if has_no_referee else None
    )
    request = replace(request, is_comparison=True)
    kind = _choose_kind(request)
    if entries and kind == "field":
        raise InputError("Field photos are not changed. Leave out --conditions, or --field.")
    if entries and kind == request.generated_kind:
        raise InputError("Conditions are for photos. Pass --data, and no config with a generator.")
    if kind == "field" and generator is not None:
        raise InputError("Field photos need no generator. Leave out --generator, or --field.")
    if kind == "photos" and (referee is not None or describe):
        raise InputError(
            "Photos are compared by their labels alone. Leave out --referee and --describe, or "
            "pass photos without labels as --field."
        )
    if kind == request.generated_kind and has_no_referee:
        raise InputError("A stress sample needs a referee. Leave out --referee none.")
    folder = _default_folder(models) if out is None else as_path(out)
    if has_run(folder) or ((folder / PAGE).exists() and not (folder / RESULT).exists()):
        raise InputError(f"The {PAGE} of {folder} would be overwritten. Use another --out.")

    from gen_testing.analysis.comparing.comparison import run_comparison  # these import torch
    from gen_testing.analysis.comparing.models import load_models
    from gen_testing.utils.device import choose_device

    chosen_device = choose_device(device)
    with enforce_timeout(timeout):
        loaded = load_models(models, feeds, request.stated_settings().classifier, chosen_device)
        for name in (PAGE, RESULT):
            prepare_file(folder / name)
        result, page = run_comparison(
            kind,
            request,
            loaded,
            chosen_device,
            folder / PAGE,
            limit=limit,
            max_loss=max_loss,
            override_preflight=override_preflight,
            quiet=quiet,
        )
    with (  # both files are whole before either replaces an earlier one
        writing_to(folder),
        atomic_path(folder / RESULT) as result_file,
        atomic_path(folder / PAGE) as page_file,
    ):
        result_file.write_text(json.dumps(result, indent=1), "utf-8")
        page_file.write_text(page, "utf-8", errors="replace")
    return result


def _choose_kind(request: Request) -> str:
    if request.names_field:
        return "field"
    if request.names_data and not request.sets("file", "generator"):
        return "photos"
    return request.generated_kind


def _default_folder(models: Sequence[ClassifierLike]) -> Path:
    stems = (Path(m).stem if isinstance(m, str | os.PathLike) else "model" for m in models[:4])
    return Path("comparisons", "-vs-".join(re.sub(r"[^\w-]+", "-", stem)[:40] for stem in stems))
