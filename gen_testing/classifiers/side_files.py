"""Find the files beside a model that state its labels or its preprocessing.

A file that is named after the model is its own. Any other may belong to another model in the
folder, so it is used only if it fits the model's input and its number of labels.

A file adds only what the model itself does not state, and two that contradict each other are an
error. Among several models, an exporter's preprocessing applies only to a file called `model`, or
to one whose input is `pixel_values`.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gen_testing.classifiers import exporters
from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.image_processors import load_processor, measure_processor
from gen_testing.classifiers.label_files import MAX_MIB, read_label_names
from gen_testing.classifiers.metadata import read_custom_vision_framing
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.outputs import as_rows, named_arrays
from gen_testing.classifiers.preprocessing import (
    declared_image_shape,
    layouts_for,
    preprocess_pixels,
    with_spare_axes,
)
from gen_testing.classifiers.statements import Statement, make_statement
from gen_testing.errors import InputError, one_line
from gen_testing.utils.class_names import normalize_name
from gen_testing.utils.log import note
from gen_testing.utils.paths import is_file
from gen_testing.utils.text_files import read_text
from gen_testing.utils.wordnet import WORDNET_ID

_LABELS = (
    r"(labels?|class(es)?|synsets?(.words)?|categories|label.?map|(class|label).?names"
    r"|class.(labels|index|indices|to.idx)|idx.to.class|id2label)\.(txt|json|names)"
)
_SHARED_LABELS = re.compile(rf"(imagenet.?(simple.)?)?{_LABELS}", re.IGNORECASE)
# The names that Optimum, Custom Vision and timm give to an export.
_EXPORT_NAME = re.compile(r"model([._-](quantized|optimized|fp16|u?int8))?", re.IGNORECASE)
_USUAL_SIDE = 224


def read_side_files(adapter: Adapter, path: Path) -> list[Statement]:
    """Return what the files beside `path` add to what the model itself states."""
    files = _list_files(path.parent)
    return _add_labels_files(adapter, path, files, list(_read_configs(adapter, path, files)))


def read_labels_files(adapter: Adapter, path: Path) -> list[Statement]:
    """Return what only the labels files beside `path` add."""
    return _add_labels_files(adapter, path, _list_files(path.parent), [])


def _add_labels_files(
    adapter: Adapter, path: Path, files: Mapping[str, Path], shared: list[Statement]
) -> list[Statement]:
    """Return the statements of labels files and of configs that fit, the model's own first."""
    stem = rf"{re.escape(path.stem)}({re.escape(path.suffix)})?"
    own_name = re.compile(rf"{stem}([._-]{_LABELS}|\.labels|\.names)", re.IGNORECASE)
    own = [_read_labels(files[name]) for name in filter(own_name.fullmatch, files)]
    if not own and not adapter.label_names:
        for name in filter(_SHARED_LABELS.fullmatch, files):
            try:
                shared.append(_read_labels(files[name]))
            except InputError as error:
                note(f"{name} is not used. {error}")
    if not own and not shared:
        return []

    counts = _count_labels(adapter, [adapter.preprocessing, *(s.preprocessing for s in shared)])
    for statement in own:
        if not _has_count(statement, counts):
            raise InputError(
                f"{statement.source} names {len(statement.label_names):,} labels, but {path.name} "
                f"has {min(counts):,}. Correct the file, or remove it."
            )
    for statement in shared:
        if not _has_count(statement, counts):
            note(
                f"{statement.source} is not used: it names {len(statement.label_names):,} labels, "
                f"and {path.name} has {min(counts):,}."
            )
    shared = [statement for statement in shared if _has_count(statement, counts)]
    inside = Statement(adapter.stated_in, {}, adapter.label_names)
    _check_labels_agree([inside, *own] if own or adapter.label_names else shared, path)
    _check_preprocessing_agrees(shared, path)
    return sorted(own, key=_has_only_ids) + sorted(shared, key=_has_only_ids)


def _list_files(folder: Path) -> dict[str, Path]:
    """Return the folder's files by name. On the hub, configs lie above a folder called onnx."""
    files = {}
    if folder.name == "onnx" and is_file(folder.parent / "preprocessor_config.json"):
        files = {name: folder.parent / name for name in ("config.json", "preprocessor_config.json")}
    with suppress(OSError):  # a folder may allow its files to be read, but not listed
        files |= {file.name: file for file in sorted(folder.iterdir())}
    return {name: file for name, file in files.items() if is_file(file)}


def _read_labels(path: Path) -> Statement:
    return make_statement(path.name, label_names=read_label_names(path))


def _read_json(files: Mapping[str, Path], name: str) -> dict[str, Any]:
    try:
        return exporters.read_json(files[name]) if name in files else {}
    except InputError as error:
        note(f"{name} is not used. {error}")
        return {}


def _read_configs(adapter: Adapter, path: Path, files: Mapping[str, Path]) -> Iterator[Statement]:
    """Yield what exporters' files state, without any preprocessing that is not for this model."""
    config = _read_json(files, "config.json")
    labels = exporters.read_config_labels(config)
    if labels:
        yield make_statement("config.json", label_names=labels)
    if not _is_the_export(adapter, path, files):
        return
    stated_count = len(labels) or (exporters.find_timm_config(config) or {}).get("num_classes")
    try:
        statements = list(_read_pipelines(adapter, path, files, config))
    except (ValueError, TypeError, ArithmeticError) as error:
        if not _fits(adapter, {}, stated_count):
            return
        raise InputError(
            f"{one_line(error)} Or move the exporter's JSON files away from {path.name}, and state "
            "its preprocessing yourself."
        ) from error
    for statement in statements:
        if _fits(adapter, statement.preprocessing, len(statement.label_names) or stated_count):
            yield statement
        else:
            note(
                f"The preprocessing in {statement.source} is not used: it does not fit {path.name}."
            )


def _read_pipelines(
    adapter: Adapter, path: Path, files: Mapping[str, Path], config: Mapping[str, Any]
) -> Iterator[Statement]:
    timm_config = exporters.find_timm_config(config)
    if timm_config:
        yield exporters.read_timm_config(timm_config, "config.json")
    elif settings := _read_json(files, "preprocessor_config.json"):
        processor = load_processor(files["preprocessor_config.json"].parent, settings, path.name)
        keys = measure_processor(processor, _find_input_shape(adapter, {})[0], path.name)
        yield make_statement("preprocessor_config.json", keys)
    # Only its framing is taken. Its range and mean may be those of steps inside the model.
    keys = read_custom_vision_framing(_read_json(files, "metadata_properties.json"))
    if keys:
        yield make_statement("metadata_properties.json", keys)
    metadata = _read_json(files, "metadata.json")
    if metadata.get("packageName") == "@teachablemachine/image":
        yield exporters.read_teachable_machine(metadata, "metadata.json")
    elif _is_teachable_machine_export(adapter, path, files):
        yield make_statement("its Teachable Machine export", exporters.TEACHABLE_MACHINE)


def _is_the_export(adapter: Adapter, path: Path, files: Mapping[str, Path]) -> bool:
    """Return whether an exporter's files are about this model, and not another in the folder."""
    if _EXPORT_NAME.fullmatch(path.stem) or path.name == "keras_model.h5":
        return True
    if adapter.input_name == "pixel_values":  # as Transformers calls it
        return True
    endings = {".onnx", ".pt2", ".h5", ".keras", path.suffix}  # a .pt may be its checkpoint
    return all(file.stem == path.stem for file in files.values() if file.suffix in endings)


def _is_teachable_machine_export(adapter: Adapter, path: Path, files: Mapping[str, Path]) -> bool:
    """Return whether the names, the numbered labels and the input are those of its Keras export."""
    if path.name != "keras_model.h5" or "labels.txt" not in files:
        return False
    with suppress(InputError):
        is_numbered = read_text(files["labels.txt"], MAX_MIB).startswith("0 ")
        return is_numbered and adapter.shape == (None, 224, 224, 3)
    return False


def _find_input_shape(adapter: Adapter, keys: Mapping[str, Any]) -> tuple[int, int, int]:
    """Return the channels, height and width that the keys state, or else the model's, or usual."""
    declared = declared_image_shape(adapter.shape and adapter.shape[1:])
    channels, height, width = declared or (None, None, None)
    if "channels" in keys:
        channels = 1 if keys["channels"] == "grey" else 3
    height, width = keys.get("resize", (height, width))
    return channels or 3, height or _USUAL_SIDE, width or _USUAL_SIDE


def _try_input(adapter: Adapter, keys: Mapping[str, Any]) -> set[int]:
    """Run the model on black images, and return the number of labels in each of its outputs."""
    channels, height, width = shape = _find_input_shape(adapter, keys)
    count = (adapter.shape and adapter.shape[0]) or adapter.batch_limits[0]
    pixels = np.zeros((count, height, width, channels), np.uint8)
    try:
        options = ClassifierOptions(layout=layouts_for(adapter, shape, None)[0])
        batch = preprocess_pixels(pixels, options, adapter.dtype)
        outputs = adapter.run(batch.reshape(with_spare_axes(batch.shape, adapter.shape)))
    except Exception:  # the user's model may raise anything
        return set()
    scores = [as_rows(array, count) for array in named_arrays(outputs).values()]
    return {max(rows.shape[1], 2) for rows in scores if rows is not None}


def _count_labels(adapter: Adapter, inputs: Sequence[Mapping[str, Any]]) -> set[int]:
    """Return the numbers of labels on the first of these inputs that runs, if any does."""
    for keys in sorted(inputs, key=lambda keys: "resize" not in keys)[:2]:
        counts = _try_input(adapter, keys)
        if counts:
            return counts
    return set()


def _fits(adapter: Adapter, keys: Mapping[str, Any], label_count: Any) -> bool:
    """Return whether the model takes such an input, and gives so many labels if that is stated."""
    counts = _try_input(adapter, keys)
    if counts and isinstance(label_count, int):
        return max(label_count, 2) in counts
    return bool(counts)


def _has_count(statement: Statement, counts: set[int]) -> bool:
    return not counts or not statement.label_names or len(statement.label_names) in counts


def _has_only_ids(statement: Statement) -> bool:
    """Return whether the labels are WordNet ids, or their own numbers."""
    names = statement.label_names
    return all(WORDNET_ID.fullmatch(name) or name == str(n) for n, name in enumerate(names))


def _check_labels_agree(statements: Sequence[Statement], path: Path) -> None:
    named = [statement for statement in statements if not _has_only_ids(statement)]
    for first, second in itertools.combinations(named, 2):
        difference = _describe_difference(first.label_names, second.label_names)
        if difference:
            raise InputError(
                f"{first.source} and {second.source} give {path.name} different labels: "
                f"{difference}. Remove the wrong ones, or keep only the right file under the name "
                f"{path.stem}.labels.txt or {path.stem}.labels.json."
            )


def _describe_difference(first: Sequence[str], second: Sequence[str]) -> str | None:
    """Say where two lists differ in more than the spelling of some names."""
    if len(first) != len(second):
        return f"{len(first):,} names and {len(second):,}"
    places = defaultdict(set)
    for label, name in enumerate(second):
        for synonym in _list_synonyms(name):
            places[synonym].add(label)
    matches = [set().union(*(places[word] for word in _list_synonyms(name))) for name in first]
    unmatched = [label for label, match in enumerate(matches) if label not in match]
    # Two spellings of a long list can share a word by chance, but they do not exchange two.
    moved = [label for label in unmatched if not matches[label].isdisjoint(unmatched)]
    if len(moved) < 2 and len(unmatched) <= len(first) / 2:
        return None
    label = (moved or unmatched)[0]
    return f"label {label} is {first[label]!r} in one and {second[label]!r} in the other"


def _list_synonyms(name: str) -> list[str]:
    return [normalize_name(synonym) for synonym in name.split(",")]


def _check_preprocessing_agrees(statements: Sequence[Statement], path: Path) -> None:
    for first, second in itertools.combinations(statements, 2):
        for key, value in first.preprocessing.items():
            if second.preprocessing.get(key, value) != value:
                raise InputError(
                    f"{first.source} and {second.source} disagree on the {key} of {path.name}: "
                    f"{value} and {second.preprocessing[key]}. Move the one that is about another "
                    "model out of the folder."
                )
