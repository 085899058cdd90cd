"""Choose conditions: by name, with a cap on the severity, or as the user's own function."""

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from gen_testing.errors import InputError, suggest
from gen_testing.images import without_grey_axis
from gen_testing.sources.conditions import CONDITIONS, DONOR, Apply, Condition
from gen_testing.utils.user_code import UserObjects, calling_user_code, name_in_spec, resolve_spec

DEFAULT = "default"
_ALIASES = {"blur": "defocus", "flip": "mirror", "jpg": "jpeg", "rotate": "tilt", "dark": "dim"}

ConditionsLike = str | Apply | Iterable[str | Apply] | Mapping[Any, float]


def split_entry(entry: str) -> tuple[str, float]:
    """Split "name" or "name=0.5" into the name or spec, and the cap."""
    match = re.fullmatch(r"(.*?)\s*=\s*([^=/\\]*)", entry.strip())
    name, cap = match.groups() if match else (entry.strip(), "1")
    with suppress(ValueError):
        if 0 <= float(cap) <= 1:
            return name, float(cap)
    raise ValueError(f"caps {name} at {cap!r}. Give a severity from 0 to 1, as in {name}=0.5")


def normalize_entries(value: object) -> tuple[str, ...]:
    """Return "name=cap" for each chosen condition, in the order in which they act.

    "default" stands for the default ones. A later entry overrides an earlier one, and a cap of 0
    removes a condition. Raises ValueError, as pydantic expects.
    """
    if isinstance(value, Mapping):
        value = [f"{name}={cap}" for name, cap in value.items()]
    listed = re.split("[,;]", value) if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(item, str) for item in listed):
        raise ValueError('must be a list such as ["dim", "tilt=0.5"]')
    caps = dict[str, float]()
    known = [DEFAULT, *CONDITIONS, DONOR]
    for spec, cap in map(split_entry, filter(str.strip, listed)):
        name = spec.lower().replace("_", "-")
        if name == DEFAULT:
            defaults = [n for n, condition in CONDITIONS.items() if condition.is_default]
            caps |= dict.fromkeys([*defaults, DONOR], cap)
        elif name in known or name_in_spec(spec):
            caps[name if name in known else spec] = cap
        else:
            raise ValueError(
                f"names no condition {spec!r}. {suggest(_ALIASES.get(name, name), known)}"
            )
    own = sorted((spec for spec in caps if spec not in known), key=lambda s: name_in_spec(s) or "")
    chosen = [spec for spec in (*own, DONOR, *CONDITIONS) if caps.get(spec)]
    names = [name_in_spec(spec) or spec for spec in chosen]
    if not chosen or len(set(names)) < len(names) or any(name_in_spec(s) in known for s in own):
        raise ValueError("must name at least one condition, and your own need new, distinct names")
    return tuple(f"{spec}={caps[spec]:g}" for spec in chosen)


def resolve_entries(entries: Iterable[str], folder: Path = Path()) -> list[str]:
    """Make the paths of the user's own conditions absolute."""
    return [
        f"{resolve_spec(spec, folder) if name_in_spec(spec) else spec}={cap:g}"
        for spec, cap in map(split_entry, entries)
    ]


def to_entries(conditions: ConditionsLike, objects: UserObjects) -> list[str]:
    """Turn a Python argument into entries, and keep its functions in `objects`."""
    if isinstance(conditions, str):
        return re.split("[,;]", conditions)
    items: Any = [conditions] if callable(conditions) else conditions
    names = [item if isinstance(item, str) else objects.add(item) for item in items]
    if isinstance(items, Mapping):
        return [f"{name}={cap}" for name, cap in zip(names, items.values(), strict=True)]
    return names


def read_caps(entries: Iterable[str]) -> dict[str, float]:
    """Return the highest severity of each condition, by name."""
    return {name_in_spec(spec) or spec: cap for spec, cap in map(split_entry, entries)}


def keep_applicable(entries: Iterable[str], channels: int | None) -> tuple[str, ...]:
    """Return the entries, without those that need colour if the images are grey."""
    colour = {name for name, condition in CONDITIONS.items() if condition.needs_colour}
    return tuple(entry for entry in entries if channels != 1 or split_entry(entry)[0] not in colour)


def take_in_turn(names: Sequence[str], count: int, photo: int) -> list[str]:
    """Return `count` conditions for the photo of this number, so that each is used equally often.

    Every run of photos that uses them all gets a new random order, or a condition could keep
    meeting the same classes.
    """
    chosen = order_in_turn(names, count, photo)[:count]
    return [name for name in names if name in chosen]


def order_in_turn(names: Sequence[str], count: int, photo: int) -> list[str]:
    """Return all conditions in a random order that begins with those of `take_in_turn`."""
    turn, place = divmod(photo, max(len(names) // count, 1))
    return [names[index] for index in np.roll(_shuffle(len(names), turn), -place * count)]


@cache
def _shuffle(count: int, seed: int) -> NDArray[np.int64]:
    return np.random.RandomState(seed).permutation(count)


def load_conditions(entries: Iterable[str], objects: UserObjects) -> dict[str, Condition]:
    """Return the chosen conditions by name, without the donor."""
    loaded = {}
    for spec, _ in map(split_entry, entries):
        name = name_in_spec(spec)
        if name:
            apply = partial(_apply_checked, name, objects.load(spec, "condition"))
            loaded[name] = Condition(apply, lambda severity: f"severity {severity:.2f}")
        elif spec != DONOR:
            loaded[spec] = CONDITIONS[spec]
    return loaded


def describe_own_conditions(
    entries: Iterable[str], objects: UserObjects, shape: tuple[int, int, int]
) -> dict[str, Any]:
    """Return the entries of the user's conditions for a run's record of its models.

    Each has a hash of its code, and one of what it draws, which the values it uses decide too.
    """
    described = {}
    for spec, cap in map(split_entry, entries):
        name = name_in_spec(spec)
        if name:
            function = objects.load(spec, "condition")
            code = ""
            with suppress(OSError, TypeError):  # code typed into an interpreter has no source
                code = " ".join(inspect.getsource(function).split())
            described[f"condition {name}"] = {
                "name": name,
                "sha256": hashlib.sha256(code.encode()).hexdigest(),
                "drawn_sha256": _hash_drawings(name, function, cap, shape),
            }
    return described


def _hash_drawings(name: str, function: Apply, cap: float, shape: tuple[int, int, int]) -> str:
    digest = hashlib.sha256()
    noise = np.random.RandomState(0).randint(0, 256, shape, np.uint8)
    image = Image.fromarray(without_grey_axis(noise))
    for seed, share in enumerate((0.1, 0.3, 0.6, 1)):
        changed = _apply_checked(name, function, image, share * cap, np.random.default_rng(seed))
        digest.update(changed.tobytes())
    return digest.hexdigest()


def _apply_checked(
    name: str, function: Apply, image: Image.Image, severity: float, rng: Generator
) -> Image.Image:
    with calling_user_code(f"The condition {name}"):
        changed = function(image.copy(), severity, rng)
    if not isinstance(changed, Image.Image) or changed.size != image.size:
        raise InputError(
            f"The condition {name} must return a PIL image of the size that it was given. For an "
            "array, use Image.fromarray."
        )
    return changed.convert(image.mode)
