"""Run commands with this checkout and with an earlier commit, in the same environment."""

import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RELEASE = "91851b7"
_PROGRAM = ("-m", "gen_testing")
_ROOT = Path(__file__).parents[1]


def check_out(commit: str, scratch: Path) -> dict[str, Path]:
    """Return the folders of both, under the names "before" and "now"."""
    archive = subprocess.run(["git", "archive", commit], cwd=_ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(scratch / commit, filter="data")
    return {"before": scratch / commit, "now": _ROOT}


def start(
    tree: Path, *arguments: object, program: Sequence[object] = _PROGRAM, **options: Any
) -> subprocess.Popen[str]:
    """Both get compiled bytecode, as an installed package has."""
    environment = os.environ | {"PYTHONPATH": str(tree), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-P", *map(str, (*program, *arguments))]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    return subprocess.Popen(command, env=environment, text=True, **options)


def run(tree: Path, *arguments: object, program: Sequence[object] = _PROGRAM, code: int = 0) -> str:
    """Return what the command prints. It must exit with `code`."""
    with start(tree, *arguments, program=program) as process:
        said = process.communicate()[0]
    if process.returncode != code:
        sys.exit(f"{said}\nIt exited with {process.returncode}, not {code}.")
    return said
