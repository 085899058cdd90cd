"""Validate and merge settings. Flags override a config file, which overrides a stored run."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from gen_testing.classifiers.scalings import SCALING_KEYS
from gen_testing.config.schema import Config
from gen_testing.errors import InputError, find_closest, suggest

Layer = dict[str, Any]  # nested as a config file is, with only the keys that it sets

BY_CLASS = ("labels", "descriptions")  # tables whose keys are class names, which stay as they are
SEED_LIMIT = "0-999"  # where a target gives up, unless the seeds are stated with it
_DEPTHS = {"classifier": 2, "referee": 3, "probe": 3}
_UNSET_SWITCHES = ("acceptance.by_referee", "classifier.standardise")  # None by default


def validate_layer(values: Mapping[str, Any], origin: str | None = None) -> Layer:
    """Validate what a file (`origin`) or the flags set. None stands for "not given"."""
    prefix = f"{origin}: " if origin else ""
    if "workload" in values:
        raise InputError(f"{prefix}workload is set by the command. Leave it out.")
    try:
        config = Config.model_validate(_drop_none(values))
    except ValidationError as error:
        raise InputError(prefix + _describe_error(error, short=origin is None)) from None
    for key, value in _flatten(values):  # pydantic would take true for 1
        if isinstance(value, bool) and not _is_switch(key):
            raise InputError(f"{prefix}{key} is no switch. Give it a value, or leave it out.")
    layer = config.model_dump(mode="json", exclude_unset=True)
    search = layer.get("search", {})
    if "psi" in search and "fixed" not in search.get("schedules", ["fixed"]):
        raise InputError(
            f"{prefix}psi belongs to the fixed schedule; the adaptive one walks its ladder. "
            "Drop psi, or ask for both schedules."
        )
    if "target" in search:
        search.setdefault("seeds", SEED_LIMIT)
    return layer


def merge_layers(*layers: Layer) -> Layer:
    result: Layer = {}
    for layer in layers:
        before = result.get("generator", {})
        result = _overlay(result, layer)
        # A notice belongs to its file.
        file = layer.get("generator", {}).get("file")
        if "notice" in before and file not in (None, before.get("file")):
            result["generator"] |= {"notice": layer["generator"].get("notice")}
        # Rival preprocessings belong to the one that they were found beside.
        stated = layer.get("classifier", {})
        if stated.keys() & set(SCALING_KEYS) and result["classifier"].get("rivals"):
            result["classifier"] |= {"rivals": stated.get("rivals", [])}
        # Naming ψ asks for the fixed schedule.
        if "psi" in layer.get("search", {}) and "schedules" not in layer["search"]:
            below = result["search"].get("schedules", [])
            result["search"] |= {"schedules": below if "fixed" in below else ["fixed"]}
    return result


def merge_config(*layers: Layer) -> Config:
    return Config.model_validate(merge_layers(*layers))


def describe_differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each dotted key whose values differ."""
    before = dict(_flatten(stored))
    now = dict(_flatten(wanted))
    return [
        _describe_difference(key, before[key], now[key])
        for key in before
        if key in now and before[key] != now[key]
    ]


def _describe_difference(key: str, before: Any, now: Any) -> str:
    if key == "classifier.rivals" and not now:  # the set-up found them, and no user wrote the key
        return "the preprocessing was left open there, and is now stated"
    return f"{key} is {_format_value(before)} there, not {_format_value(now)}"


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _is_switch(key: str) -> bool:
    return isinstance(_defaults().get(key), bool) or key in _UNSET_SWITCHES


@cache
def _defaults() -> dict[str, Any]:
    return dict(_flatten(Config().model_dump(exclude={"workload"})))


def _format_value(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return "unset" if value is None else text[:200] or "empty"


def _drop_none(values: Mapping[str, Any]) -> Layer:
    return {
        key: _drop_none(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
        if value is not None
    }


def _overlay(below: Layer, above: Layer) -> Layer:
    return below | {
        key: _overlay(below.get(key, {}), value)
        if isinstance(value, dict) and key not in BY_CLASS  # those are replaced whole
        else value
        for key, value in above.items()
    }


def _describe_error(error: ValidationError, *, short: bool) -> str:
    first = error.errors()[0]
    path = [part for part in first["loc"] if isinstance(part, str)]
    if first["type"] == "extra_forbidden":
        return f"unknown key {'.'.join(path)!r}. {_suggest_key(path)}"
    path = path[: _DEPTHS.get(path[0])]  # beyond that come the kinds of a union
    name = path[-1] if short else ".".join(path)
    stated = f"{name} = {reprlib.repr(first['input'])}"
    if first["type"] == "model_type":
        keys = _section(path).model_fields
        return f"{stated} must be a section: write [{name}] and below it {', '.join(keys)}."
    if first["type"] == "value_error":
        reason = first["msg"].removeprefix("Value error, ")
        return f"{stated} {reason}" + ("" if reason.endswith((".", "?")) else ".")
    reason = (
        first["msg"].replace("Input", "it").replace("Tuple", "the list").replace("tuple", "list")
    )
    return f"{stated} is not allowed: {reason}."


def _section(path: Sequence[str]) -> type[BaseModel]:
    model: Any = Config
    for part in path:
        model = model.model_fields[part].annotation
        model = get_args(model)[0] if get_origin(model) is tuple else model  # a list of tables
    section: type[BaseModel] = model
    return section


def _suggest_key(path: Sequence[str]) -> str:
    """Suggest the closest key of this section, unless another section has a closer one."""
    here = _section(path[:-1]).model_fields
    everywhere = [key.rpartition(".") for key in _defaults()]
    match = find_closest(path[-1], {*here, *(name for _, _, name in everywhere)})
    if match is None or match in here:
        return suggest(path[-1], here)
    places = ["".join(parts) for parts in everywhere if parts[2] == match]
    return f"Did you mean {' or '.join(map(repr, places))}?"
