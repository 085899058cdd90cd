"""`compare`: which of several classifiers is better, on the same images."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gen_testing.classifiers.presets import parse_preprocessing
from gen_testing.config.merging import merge_layers
from gen_testing.errors import InputError, writing_to
from gen_testing.referees.protocol import Referee
from gen_testing.results import Compared
from gen_testing.search.request import ConfigLike, LiveModel, Request
from gen_testing.sources.condition_choice import ConditionsLike, to_entries
from gen_testing.sources.protocol import ImageSource
from gen_testing.store.database import has_run
from gen_testing.store.derived_files import PAGE
from gen_testing.utils.atomic import write_atomically
from gen_testing.utils.paths import PathLike, as_path, prepare_file

if TYPE_CHECKING:
    from gen_testing.analysis.comparing.answers import Answers
    from gen_testing.analysis.comparing.changes import Change

COMPARISON_VERSION = 1
MAX_MODELS, MAX_LIMIT = 32, 1_000_000
RESULT = "compare.json"


def compare(
    *models: PathLike | LiveModel,
    config: ConfigLike | None = None,
    data: PathLike | None = None,
    out: PathLike | None = None,
    generator: PathLike | ImageSource | None = None,
    referee: PathLike | Referee | None = None,
    conditions: ConditionsLike | None = None,
    limit: int | None = None,
    preprocess: str | Sequence[str] | None = None,
    device: str | None = None,
    quiet: bool = False,
    **data_keys: Any,
) -> Compared:
    """Give several classifiers the same images, and say which is better.

    With `data` and no generator, the images are your photos, untouched and under conditions.
    Otherwise they are a stress sample, and `data` adds real images to it.

    Args:
        models: Two or more, each as for `--classifier`, a TOML file with its own `[classifier]`
            section, or a `torch.nn.Module` or function. The first is the baseline.
        config: A preset's name, a TOML file, or a dict with the same keys. By default "mnist",
            unless there is `data`.
        data: Labelled images.
        out: The folder for report.html and compare.json, `comparisons/<models>` by default.
        generator: In place of the config's.
        referee: In place of the config's.
        conditions: For photos, as for `scan`.
        limit: The number of photos, or of images in the stress sample.
        preprocess: A name as for `scan`, or a list with one for each model, where "auto" leaves
            it open. By default the model's own, the config's, or the best on a few images.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.
        **data_keys: Keys of a config's `[data]` that say how to read it, such as `label_column`.

    Returns:
        The `verdict`, the `models` with their error rates, their `ranking`, the paired
        `differences`, and `is_worse`: whether a later model is worse than the first, beyond chance.

    Example:
        >>> bundled = "bundled:mnist-classifier.onnx"
        >>> gen_testing.compare(bundled, bundled, limit=200).is_worse
        False
    """
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(f"Name from 2 to {MAX_MODELS} models to compare, not {len(models)}.")
    if limit is not None and (type(limit) is not int or not 1 <= limit <= MAX_LIMIT):
        raise InputError(f"limit is {limit!r}. Give a number of images, from 1 to {MAX_LIMIT:,}.")
    scalings = _list_scalings(preprocess, len(models))
    request = Request.read(config, generator, None, referee).with_data(data)
    entries = None if conditions is None else to_entries(conditions, request.objects)
    request = request.with_keys("data", **data_keys).with_keys("scan", conditions=entries)
    is_on_photos = request.sets("path", "data") and not request.sets("file", "generator")
    if entries and not is_on_photos:
        raise InputError("Conditions are for photos. Pass --data, and no config with a generator.")
    if is_on_photos and referee is not None:
        raise InputError("Photos are compared by their labels alone. Leave out --referee.")
    folder = _default_folder(models) if out is None else as_path(out)
    if has_run(folder) or ((folder / PAGE).exists() and not (folder / RESULT).exists()):
        raise InputError(f"The {PAGE} of {folder} would be overwritten. Use another --out.")

    from gen_testing.analysis.comparing import on_generated, on_photos, page  # these import torch
    from gen_testing.analysis.comparing.models import load_models
    from gen_testing.search.photos.catalogue import open_catalogue
    from gen_testing.utils.device import choose_device

    settings, chosen_device = request.stated_settings(), choose_device(device)
    loaded = load_models(models, scalings, settings.classifier, chosen_device)
    prepare_file(folder / PAGE)

    def finish(answers: "Answers") -> Compared:
        result, changed = _summarize(answers, [model.name for model in loaded], folder)
        content = page.render_comparison(result, answers, changed)
        with writing_to(folder):
            write_atomically(folder / RESULT, json.dumps(result, indent=1).encode())
            write_atomically(folder / PAGE, content.encode(errors="replace"), durable=False)
        return result

    if not is_on_photos:
        request = request.with_keys("stress", images=limit)
        return finish(on_generated.classify_generated(request, loaded, chosen_device, quiet=quiet))
    path = merge_layers(*request.given)["data"]["path"]
    with open_catalogue(path, settings.data.class_names, settings.data, unlabelled=False) as photos:
        return finish(on_photos.classify_photos(request, loaded, photos, limit, quiet=quiet))


def _summarize(
    answers: "Answers", names: list[str], folder: Path
) -> tuple[Compared, list["Change"]]:
    from gen_testing.analysis.comparing import changes, differences

    found = [changes.find_weaknesses(answers, number) for number in range(len(names))]
    models: list[dict[str, Any]] = [
        {"name": name, "sha256": classifier.sha256()}
        | {"preprocessing": classifier.options.model_dump(mode="json", exclude={"file"})}
        | differences.describe_rates(answers.sets, number)
        | {"weaknesses": [changes.describe(weakness, answers) for weakness, _ in found[number]]}
        for number, (name, classifier) in enumerate(zip(names, answers.classifiers, strict=True))
    ]
    pairs = differences.compare_pairs(answers.sets)
    ranking = sorted(range(len(models)), key=lambda number: models[number]["error_rate"])
    changed = list(changes.list_changes(answers, found))
    result = Compared(
        version=COMPARISON_VERSION,
        verdict=differences.state_verdict(models, pairs, ranking),
        is_worse=any(p["first"] == 0 and p["outcome"] in ("worse", "mixed") for p in pairs),
        measured_on=answers.sets[0].key,
        class_names=list(answers.class_names),
        models=models,
        ranking=ranking,
        differences=pairs,
        weakness_changes=[change.figures for change in changed],
        warnings=answers.warnings,
        page=str(folder / PAGE),
    )
    return result, changed


def _list_scalings(preprocess: str | Sequence[str] | None, models: int) -> list[str]:
    given = [preprocess] if isinstance(preprocess, str) else list(preprocess or ["auto"])
    if len(given) not in (1, models):
        raise InputError(
            f"There are {len(given)} preprocessings for {models} models. Give --preprocess once "
            "for all, or once for each in their order, with auto for one that is left open."
        )
    scalings = [name.strip().lower() for name in given] * (models // len(given))
    for name in set(scalings) - {"auto"}:
        parse_preprocessing(name)
    return scalings


def _default_folder(models: Sequence[PathLike | LiveModel]) -> Path:
    stems = (Path(m).stem if isinstance(m, str | os.PathLike) else "model" for m in models[:4])
    return Path("comparisons", "-vs-".join(re.sub(r"[^\w-]+", "-", stem)[:40] for stem in stems))
