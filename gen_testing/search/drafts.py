"""Show a run while it grows, and a draft of it before it exists."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from gen_testing.errors import writing_to
from gen_testing.runs import writing
from gen_testing.runs.database import has_run, open_store
from gen_testing.runs.derived_files import DRAFT_MARK, PAGE
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.store import Store
from gen_testing.utils.locking import LOCK_FILE, lock_folder
from gen_testing.workloads.base import Draft


class Viewer(Protocol):
    """Writes the page of an unfinished run."""

    @property
    def is_due(self) -> bool: ...

    def show(self, store: Store) -> None: ...


def show_draft(draft: Draft, viewer: Viewer, folder: Path, kind: str, files: ExitStack) -> None:
    """Write the draft's page into `folder`. It goes when `files` closes, unless a run is there."""
    files.callback(_remove_draft, folder, is_new=not folder.exists())
    with lock_folder(folder, KINDS[kind].command), _storing(draft, kind, folder) as store:
        writing.check_folder_is_free(folder)
        with writing_to(folder):
            (folder / DRAFT_MARK).touch()
        viewer.show(store)


@contextmanager
def _storing(draft: Draft, kind: str, folder: Path) -> Iterator[Store]:
    settings = draft.settings.model_copy(update={"workload": kind})
    with tempfile.TemporaryDirectory() as scratch:
        writing.create_run(Path(scratch), settings, draft.examples, **draft.meta)
        with open_store(Path(scratch)) as store:
            draft.record(store)
            yield Store(folder, store.db)


def _remove_draft(folder: Path, *, is_new: bool) -> None:
    if has_run(folder) or not (folder / DRAFT_MARK).exists():
        return
    with suppress(OSError):
        for name in (PAGE, DRAFT_MARK, LOCK_FILE):
            (folder / name).unlink(missing_ok=True)
        if is_new:
            folder.rmdir()
