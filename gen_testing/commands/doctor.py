"""`doctor`: check whether a search could start, or check a run and rebuild its files."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from gen_testing.classifiers.specs import is_file_spec
from gen_testing.commands.report import report
from gen_testing.config.files import DEFAULT_PRESET, read_config
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.data.opening import open_collection
from gen_testing.errors import InputError
from gen_testing.referees.options import is_text_spec
from gen_testing.runs import analyses
from gen_testing.runs.database import damage_error, open_store
from gen_testing.runs.derived_files import PAGE, write_derived
from gen_testing.runs.integrity import find_damage
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.recovery import recover
from gen_testing.runs.relocation import relocated_settings
from gen_testing.runs.run import Run
from gen_testing.runs.schema import read_version
from gen_testing.runs.store import Store
from gen_testing.sources.specs import is_pipeline_spec
from gen_testing.utils.locking import lock_folder
from gen_testing.utils.model_files import is_local, locate, sha256_of
from gen_testing.utils.paths import is_file
from gen_testing.utils.user_code import is_object_spec

_PACKAGES = ("gen-testing", "torch", "onnxruntime", "keras", "timm", "transformers", "ray")


def check_setup(
    request: Request, device: str | None, *, is_scan: bool
) -> tuple[Settings, dict[str, Any]]:
    """Set a job up as a search would. Return its settings, and what `--json` prints."""
    from gen_testing.search.job import Job  # these import torch
    from gen_testing.utils.device import choose_device

    kind = "photos" if is_scan or _has_only_photos(request) else request.generated_kind
    with ExitStack() as files:
        job = Job.create(
            kind, request, choose_device(device), files, override_preflight=True, quiet=True
        )
    assert job.preflight is not None
    settings = job.settings
    return settings, {
        "ok": not job.preflight.problems,
        "command": KINDS[kind].command,
        "device": str(job.device),
        "kernels": job.kernels,
        "versions": {name: _find_version(name) for name in _PACKAGES},
        "models": job.models,
        "class_names": settings.names,
        "classifier": settings.classifier.model_dump(mode="json", exclude={"label_names"}),
        "probes": settings.search.probes,
        "preflight": asdict(job.preflight),
    }


def _has_only_photos(request: Request) -> bool:
    """Return whether there is data, but no generator of its classes."""
    if not request.names_data or request.sets("file", "generator"):
        return False
    data = request.stated_settings().data
    digits = tuple(read_config(DEFAULT_PRESET)["data"]["class_names"])
    with open_collection(data.path or "", None, data, unlabelled=False) as images:
        return images.class_names != digits


def _find_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def check_run(folder: Path, recover_to: Path | None = None) -> dict[str, Any]:
    """Check a run and rebuild its files, and return what `doctor RUN --json` prints.

    With `recover_to`, what can be read of the run is copied there first, and the copy is checked.
    """
    losses = recover(folder, recover_to) if recover_to else []
    folder = recover_to or folder
    result = _check_database(folder)
    result["warnings"] += losses
    if result["files_rebuilt"] is not None:
        try:
            result["page"] = report(folder, offline=True)["page"]
        except InputError as error:
            result["warnings"].append(f"{PAGE} was not rebuilt. {error}")
    return result


def _check_database(folder: Path) -> dict[str, Any]:
    """Check all of `run.db`, and rebuild candidates.csv and the PNG files. No model is loaded."""
    with open_store(folder) as store:
        cause = find_damage(store)
        if cause:
            raise damage_error(folder, cause)
        run = Run(store)
        warnings = _model_warnings(store) + analyses.unreadable(folder)
        try:
            with lock_folder(folder, KINDS[run.settings.workload].command):
                rebuilt = write_derived(store)
        except InputError as error:
            rebuilt = None
            warnings.append(f"Its other files were not rebuilt. {error}")
        return {
            "ok": True,
            "run": str(folder),
            "command": KINDS[run.settings.workload].command,
            "version": read_version(store.db),
            "seeds_searched": run.seeds_searched,
            "seeds_planned": run.seeds_planned,
            "target": run.settings.search.target,
            "candidates": store.count_candidates(),
            "votes": store.count_votes(),
            "files_rebuilt": rebuilt,
            "warnings": warnings,
        }


def _model_warnings(store: Store) -> list[str]:
    """Return a warning for each of the run's model files that is missing or has changed."""
    settings = relocated_settings(store)
    warnings = []
    for role, model in store.meta("models").items():
        name = getattr(settings, role).file if role in Settings.model_fields else None
        if not name or is_text_spec(name) or (role == "generator" and is_pipeline_spec(name)):
            continue
        if not is_local(name) or not is_file_spec(name) or is_object_spec(name):
            continue
        has_members = role == "referee" and settings.referee.members  # which its hash covers too
        path = locate(name)
        if not is_file(path):
            problem = "does not exist here"
        elif not has_members and model["sha256"] not in _hashes(path):
            problem = "has changed"
        else:
            continue
        warnings.append(
            f"Its {role}, {name}, {problem}. Reports and votes need no model; a search does."
        )
    return warnings


def _hashes(path: Path) -> Iterator[str]:
    """Yield the file's hash and, for an ONNX model, the hash that includes its external data."""
    with suppress(OSError):
        yield sha256_of(path)
    from gen_testing.classifiers.onnx_adapter import read_with_external_data

    with suppress(Exception):  # it may not be an ONNX file
        yield hashlib.sha256(read_with_external_data(path)).hexdigest()
