"""Find a run's model files after its project folder was moved, renamed or copied."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from gen_testing.config.schema import Settings
from gen_testing.runs.store import Store
from gen_testing.utils.log import note
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.paths import is_file, is_folder
from gen_testing.utils.user_code import split_python_spec

_MAX_PARTS = 32  # of the stored path's end that are looked for


def relocated_settings(store: Store) -> Settings:
    """Return the run's settings, with the new path of each model that has moved.

    Whoever loads a model still compares its hash with the run's.
    """
    settings = store.settings()
    layer = settings.as_layer()
    hashes = store.meta("models")
    probes = layer["search"]["probes"]
    places: list[tuple[str, Any, str | int]] = [
        *((role, layer[role], "file") for role in ("generator", "classifier", "referee")),
        *(("referee's member", member, "file") for member in layer["referee"]["members"]),
        *(("probe", probes, index) for index in range(len(probes))),
    ]
    if not settings.is_class_conditional:  # any data is then the source of the images
        places.append(("data", layer["data"], "path"))
        places.append(("field", layer["field"], "path"))
    places.append(("referee's model", layer["referee"], "model"))
    places.append(("guide", layer["referee"], "guide"))
    for role, section, key in places:
        name = section[key]
        if not name:
            continue
        path, *attribute = split_python_spec(name) or (name,)
        moved = _find_moved(path, store.folder, hashes.get(role, {}).get("sha256"))
        if moved:
            note(f"Note: The {role} of {store.folder} is not at {path}, so {moved} is used.")
            section[key] = ":".join([str(moved), *attribute])
    return Settings.model_validate(layer)


def _find_moved(name: str, run: Path, sha256: str | None) -> Path | None:
    """Find a file with the right hash, or else the best match, as a hash may cover several."""
    stored = PurePosixPath(name) if name.startswith("/") else PureWindowsPath(name)
    if not stored.is_absolute() or _exists(Path(name)):
        return None
    matches = list(filter(_exists, _places(stored.parts[1:][-_MAX_PARTS:], run)))
    for path in filter(is_file, matches):
        with suppress(OSError):
            if sha256_of(path) == sha256:
                return path
    return next(iter(matches), None)


def _places(parts: tuple[str, ...], run: Path) -> Iterator[Path]:
    """Yield each ending of the path, the longest first, under the run and each of its parents."""
    folder = run.resolve()
    for start in range(len(parts)):
        yield from (parent.joinpath(*parts[start:]) for parent in (folder, *folder.parents))


def _exists(path: Path) -> bool:
    return is_file(path) or is_folder(path)
