"""Load the models of a comparison, each with its own settings."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.presets import parse_preprocessing
from gen_testing.classifiers.specs import resolve_classifier_spec, short_name
from gen_testing.config.files import read_config
from gen_testing.errors import InputError
from gen_testing.search.request import LiveModel, split_model
from gen_testing.utils.paths import PathLike


@dataclass
class Model:
    name: str
    adapter: Adapter
    options: ClassifierOptions


def load_models(
    given: Sequence[PathLike | LiveModel],
    scalings: Sequence[str],
    shared: ClassifierOptions,
    device: torch.device,
) -> list[Model]:
    """`shared` is the config's [classifier], for the models that bring no settings."""
    models = []
    for model, scaling in zip(given, scalings, strict=True):
        (live, spec), own = split_model(model), None
        if spec is not None and os.fspath(spec).lower().endswith(".toml"):
            own = ClassifierOptions(**read_config(spec).get("classifier", {}))
            if own.file is None:
                raise InputError(f"{spec} names no model. Set file under [classifier] in it.")
        source = own.file if own else live if spec is None else resolve_classifier_spec(spec)
        assert source is not None
        adapter = load_adapter(source, device)
        options = own or (ClassifierOptions() if adapter.preprocessing else shared)
        options = options.replace(**{} if scaling == "auto" else parse_preprocessing(scaling))
        name = Path(spec).name if own and spec else short_name(adapter.name)
        models.append(Model(name, adapter, options.replace(file=None)))
    _make_names_distinct(models, given)
    return models


def _make_names_distinct(models: list[Model], given: Sequence[PathLike | LiveModel]) -> None:
    """Use the path as it was given, or else the position."""
    uses = Counter(model.name for model in models)
    for model, spec in zip(models, given, strict=True):
        if uses[model.name] > 1 and isinstance(spec, str | os.PathLike):
            model.name = os.fspath(spec)
    uses = Counter(model.name for model in models)
    for number, model in enumerate(models, 1):
        model.name += f" (model {number})" * (uses[model.name] > 1)
