"""Find the runs near the working folder, for a command that was given none."""

from pathlib import Path
from typing import NamedTuple

from gen_testing.errors import InputError
from gen_testing.runs.database import DATABASE
from gen_testing.runs.run import reading_run
from gen_testing.utils.formatting import format_count

# Not every folder, since the working folder may hold a million photos.
_PLACES = (DATABASE, f"*/{DATABASE}", f"runs/*/{DATABASE}", f"runs/*/*/{DATABASE}")


class FoundRun(NamedTuple):
    folder: Path
    description: str


def find_runs(limit: int) -> list[FoundRun]:
    """Return up to `limit` runs that can be read, with the one that changed last first."""
    files = [file for place in _PLACES for file in Path().glob(place) if file.is_file()]
    files.sort(key=lambda file: file.stat().st_mtime, reverse=True)
    runs: list[FoundRun] = []
    for file in files:
        if len(runs) == limit:
            break
        try:
            runs.append(FoundRun(file.parent, _describe(file.parent)))
        except InputError:  # another program's file, or a damaged one
            continue
    return runs


def _describe(folder: Path) -> str:
    with reading_run(folder) as run:
        candidates = format_count(run.store.count_candidates(), "candidate")
        return f"{candidates} of {run.models['classifier']['name']}"
