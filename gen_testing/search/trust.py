"""A run folder may come from anyone, so a program that it names is loaded only for its maker."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gen_testing.classifiers.specs import runs_code
from gen_testing.errors import InputError
from gen_testing.utils.cache import cache_folder


def remember(folder: Path, classifier: str) -> None:
    """Note, outside the run, that this user named this classifier for this folder."""
    with suppress(OSError):
        _mark(folder, classifier).parent.mkdir(parents=True, exist_ok=True)
        _mark(folder, classifier).touch()


def check(folder: Path, classifier: str, role: str, flag: str) -> None:
    if runs_code(classifier) and not _mark(folder, classifier).exists():
        raise InputError(
            f"The {role} of {folder}, {classifier}, is a program, which is not loaded "
            f"automatically for a run from another place. If you trust it, name it with {flag}."
        )


def _mark(folder: Path, classifier: str) -> Path:
    described = os.fsencode(f"{folder.resolve()}\n{classifier}")
    return cache_folder() / "named" / hashlib.sha256(described).hexdigest()
