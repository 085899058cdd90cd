"""`doctor`: whether a search could start, and whether a run is sound."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gen_testing.errors import InputError
from gen_testing.locking import exclusive
from gen_testing.models.files import is_local, locate, sha256_of
from gen_testing.models.specs import names_file
from gen_testing.paths import is_file
from gen_testing.runs import analyses
from gen_testing.runs.derived import write_derived
from gen_testing.runs.integrity import first_damage
from gen_testing.runs.request import Request
from gen_testing.runs.store import Store, damaged, open_store

if TYPE_CHECKING:
    from gen_testing.config.schema import Settings

_PACKAGES = ("gen-testing", "torch", "onnxruntime", "keras", "timm", "transformers", "ray")


def check_setup(request: Request, device: str | None) -> tuple["Settings", dict[str, Any]]:
    from gen_testing.models.device import kernels_on
    from gen_testing.runs.plan import make_plan

    plan = make_plan(request, None, None, device)
    assert plan.preflight is not None
    return plan.settings, {
        "ok": not plan.preflight.problems,
        "device": str(plan.device),
        "kernels": kernels_on(plan.device),
        "versions": {name: _version(name) for name in _PACKAGES},
        "models": plan.models,
        "class_names": plan.settings.names,
        "classifier": plan.settings.classifier.model_dump(mode="json"),
        "probes": plan.settings.search.probes,
        "preflight": asdict(plan.preflight),
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def check_run(folder: Path) -> dict[str, Any]:
    """Read the whole record, and write again what derives from it. No model is loaded."""
    with open_store(folder) as store:
        if cause := first_damage(store):
            raise damaged(folder, cause)
        settings, warnings = store.settings(), _model_warnings(store) + analyses.unreadable(folder)
        try:
            with exclusive(folder, "generate"):
                rebuilt = write_derived(store)
        except InputError as error:
            rebuilt = None
            warnings.append(f"Its other files were not rebuilt. {error}")
        return {
            "ok": True,
            "run": str(folder),
            "version": store.rows("PRAGMA user_version")[0][0],
            "seeds_searched": len(store.searched()) * len(settings.labels),
            "seeds_planned": len(settings.search.seeds) * len(settings.labels),
            "target": settings.search.target,
            "candidates": store.count_candidates(),
            "votes": store.rows("SELECT count(*) FROM votes")[0][0],
            "files_rebuilt": rebuilt,
            "warnings": warnings,
        }


def _model_warnings(store: Store) -> list[str]:
    settings, found = store.settings(), []
    for role, facts in store.meta("models").items():
        name = getattr(settings, role).file
        if not name or not is_local(name) or not names_file(name):
            continue
        if not is_file(path := locate(name)):
            problem = "does not exist here"
        elif not (role == "referee" and settings.referee.members) and facts[
            "sha256"
        ] not in _hashes(path):
            problem = "has changed"
        else:
            continue
        found.append(
            f"Its {role}, {name}, {problem}. Reports and votes need no model; `generate` does."
        )
    return found


def _hashes(path: Path) -> Iterator[str]:
    with suppress(OSError):
        yield sha256_of(path)
    from gen_testing.models.onnx_adapter import whole_content

    with suppress(Exception):  # it may be no ONNX file, with weights beside it
        yield hashlib.sha256(whole_content(path)).hexdigest()
