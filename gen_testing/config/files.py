"""Reading a config file or a preset."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.config.merging import BY_CLASS, Layer, merge_layers, validate_layer
from gen_testing.config.schema import CONFIG_VERSION, normalize_key
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.errors import InputError, newer_format_error, suggest
from gen_testing.referees.options import resolve_referee_spec, resolve_text_model
from gen_testing.sources.condition_choice import resolve_entries
from gen_testing.sources.specs import resolve_generator_spec
from gen_testing.utils.model_files import make_absolute
from gen_testing.utils.paths import PathLike, as_path, is_file
from gen_testing.utils.text_files import read_text
from gen_testing.utils.user_code import name_in_spec, resolve_spec

DEFAULT_PRESET = "mnist"
MAX_CONFIG_MIB = 4
MAX_DEPTH = 8  # of sections within sections, and of configs based on configs

_PACKAGE = Path(__file__).parents[1]
# tomllib's time grows with the square of the number of dots in a key.
_OVERLONG_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}"""
)
_PATH_KEYS = (
    ("data", "path", resolve_data_spec),
    ("generator", "file", resolve_generator_spec),
    ("classifier", "file", resolve_classifier_spec),
    ("referee", "file", resolve_referee_spec),
    ("referee", "guide", make_absolute),
    ("referee", "model", resolve_text_model),
    ("field", "path", resolve_data_spec),
)


def presets() -> dict[str, Path]:
    """Return the presets' files, which are inside the installed package or beside a checkout."""
    inside = _PACKAGE / "configs"
    folder = inside if inside.is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_config(name: PathLike, beside: Path = Path()) -> Path:
    known = presets()
    if isinstance(name, str) and name.lower() in known:
        return known[name.lower()]
    path = beside / as_path(name)
    if not is_file(path):
        raise InputError(f"The config {path} is no file and no preset. {suggest(path.stem, known)}")
    return path


def read_config(config: PathLike | Mapping[str, Any]) -> Layer:
    """Return the keys that a config and its bases set, with absolute paths."""
    if isinstance(config, Mapping):
        layer = validate_layer(_normalize_keys(config), "config")
        folder = Path()
        chain = [make_paths_absolute(layer)]
    else:
        path = find_config(config)
        folder = path.parent
        chain = [_read_one(path)]
    while (base := chain[0].get("base")) is not None:
        if len(chain) == MAX_DEPTH:
            raise InputError(f"base = {base!r} leads in a circle, or {MAX_DEPTH} deep. Remove it.")
        path = find_config(base, beside=folder)
        folder = path.parent
        chain = [_read_one(path), *chain]
    return merge_layers(*chain)


def make_paths_absolute(layer: Layer, folder: Path = Path()) -> Layer:
    """Make the layer's paths absolute, taking them as relative to `folder`."""
    datasets = layer.get("study", {}).get("datasets")
    if datasets:
        named = [n if n.lower() in presets() else make_absolute(n, folder) for n in datasets]
        layer = layer | {"study": layer["study"] | {"datasets": named}}
    probes = layer.get("search", {}).get("probes")
    if probes:
        probes = [resolve_spec(p, folder) if name_in_spec(p) else p for p in probes]
        layer = layer | {"search": layer["search"] | {"probes": probes}}
    conditions = layer.get("scan", {}).get("conditions")
    if conditions:
        layer = layer | {
            "scan": layer["scan"] | {"conditions": resolve_entries(conditions, folder)}
        }
    members = layer.get("referee", {}).get("members")
    if members:
        members = [m | {"file": resolve_classifier_spec(m["file"], folder)} for m in members]
        layer = layer | {"referee": layer["referee"] | {"members": members}}
    for section, key, anchor in _PATH_KEYS:
        if key in layer.get(section, {}):
            layer = layer | {section: layer[section] | {key: anchor(layer[section][key], folder)}}
    return layer


def _read_one(path: Path) -> Layer:
    text = read_text(path, MAX_CONFIG_MIB)
    try:
        if _OVERLONG_KEY.search(text):
            raise RecursionError
        values = _normalize_keys(tomllib.loads(text))
    except RecursionError:
        raise InputError(f"{path} nests too deeply to be a config. Flatten it.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write `key = value` with straight quotes "
            "around text, and Windows paths in single quotes."
        ) from None

    version = values.get("version")
    if isinstance(version, int) and version > CONFIG_VERSION:
        raise newer_format_error(path, version, CONFIG_VERSION)
    return make_paths_absolute(validate_layer(values, str(path)), path.parent)


def _normalize_keys(values: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise RecursionError
    plain: dict[str, Any] = {}
    for key, value in values.items():
        if normalize_key(key) in plain:
            raise InputError(f"{key!r} is set twice, in two spellings. Keep one.")
        is_section = isinstance(value, dict) and normalize_key(key) not in BY_CLASS
        plain[normalize_key(key)] = _normalize_keys(value, depth + 1) if is_section else value
    return plain
