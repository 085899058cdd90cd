"""Write a run: take searched blocks from an engine in order, and commit them."""

import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import torch

from gen_testing.config.request import SCREENED_PROBES, Request
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.probes.options import ScreenOptions
from gen_testing.runs import trust, upgrades, writing
from gen_testing.runs.blocks import Block
from gen_testing.runs.database import check_sqlite, has_run, open_store
from gen_testing.runs.derived_files import write_derived
from gen_testing.runs.integrity import check_pages
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.resuming import (
    STATED_BY_MODEL,
    check_same_statements,
    describe_statements,
    read_stored_run,
)
from gen_testing.runs.rows import BlockRows
from gen_testing.runs.store import Store
from gen_testing.search.blocks import split_into_blocks
from gen_testing.search.drafts import Viewer, show_draft
from gen_testing.search.engines.factory import Engine
from gen_testing.search.engines.pool import Results
from gen_testing.search.job import Job
from gen_testing.utils.device import choose_device
from gen_testing.utils.locking import lock_folder
from gen_testing.utils.log import note, warn
from gen_testing.utils.progress import progress
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads.base import Draft

_FILES_SECONDS = 10
_BLOCKS_A_COMMIT = 32  # at most, or votes would wait
_SHOWN_FINDS = 3


@dataclass(frozen=True)
class Search:
    """A job that is ready to run in a folder."""

    job: Job
    folder: Path
    results: Results
    quiet: bool
    viewer: Viewer | None = None

    @classmethod
    @torch.inference_mode(False)  # the caller's may be on, and the guided probe needs gradients
    def prepare(
        cls,
        kind: str,
        request: Request,
        folder: Path,
        engine: Engine,
        files: ExitStack,
        *,
        device: str | None = None,
        override_preflight: bool = False,
        viewer: Viewer | None = None,
        quiet: bool = False,
    ) -> Self:
        """Resume the folder's run, or else set up one of this kind.

        Nothing is written yet, but for the page of a draft, which stays only if a run follows.
        """

        def on_draft(make_draft: Callable[[], Draft]) -> None:
            if viewer and viewer.is_due:
                show_draft(make_draft(), viewer, folder, kind, files)

        check_sqlite()
        chosen_device = choose_device(device)
        if has_run(folder):
            job = Job.resume(read_stored_run(folder), request, chosen_device, files, quiet=quiet)
        else:
            job = Job.create(
                kind,
                request,
                chosen_device,
                files,
                override_preflight=override_preflight,
                on_draft=on_draft if viewer else None,
                quiet=quiet,
            )
        is_screened = any(isinstance(p.defaults, ScreenOptions) for p in job.probes.values())
        if request.screen and not is_screened:
            warn(
                f"--screen has no effect on {' and '.join(job.probes)}. It applies to "
                f"{', '.join(SCREENED_PROBES)}."
            )
        if job.preflight:
            job.preflight.warn()
        return cls(job, folder, engine(job), quiet, viewer)

    @torch.inference_mode(False)
    def run(self) -> None:
        """Create the run if it is new, and search the blocks that it lacks."""
        job = self.job
        adapter = job.evaluator.classifier.adapter
        with lock_folder(self.folder, KINDS[job.settings.workload].command):
            if job.preflight:
                writing.check_folder_is_free(self.folder)
                meta = {"models": job.models, "preflight": asdict(job.preflight)}
                meta |= job.workload.meta
                meta[STATED_BY_MODEL] = describe_statements(adapter)
                writing.create_run(self.folder, job.settings, job.examples, **meta)
            trust.remember(self.folder, job.settings)
            with open_store(self.folder) as store:
                check_pages(store)  # writing would spread any damage
                check_same_statements(store, adapter)
                writing.record_kernels(store, job.device.type, job.kernels)
                request = job.workload.request
                past_target = request.sets("seeds") and not request.sets("target")
                settings = writing.extend_run(store, job.settings, past_target=past_target)
                try:
                    self._search(store, settings)
                except BaseException:
                    with suppress(InputError, sqlite3.DatabaseError):  # the first cause is told
                        write_derived(store)
                    raise
                write_derived(store)

    def _search(self, store: Store, settings: Settings) -> None:
        evaluator = self.job.evaluator
        workload = self.job.workload.with_settings(settings)
        if evaluator.referee:
            writing.rescore_flips(store, evaluator.referee, self.job.models)
        upgrades.measure_missing_stability(store.db, evaluator.measure_stability)
        workload.start(store, evaluator, quiet=self.quiet)
        self._show(store)
        has_run_out = self._commit_blocks(store, settings)
        if has_run_out:
            writing.end_seeds(store)
        workload.finish(store, evaluator, quiet=self.quiet)

    def _show(self, store: Store) -> None:
        if self.viewer and self.viewer.is_due:
            self.viewer.show(store)

    def _commit_blocks(self, store: Store, settings: Settings) -> bool:
        """Search up to the target or the last seed. Return whether the images ran out first."""
        workload = self.job.workload
        target = settings.search.target
        stored = store.blocks()
        candidates_by_block = store.count_candidates_by_block()
        new_blocks = filter(_is_new, _list_blocks(settings, stored))
        filled = workload.fill(new_blocks, store, self.job.evaluator.classifier)
        unit = KINDS[settings.workload].seed_noun + "s"
        total = len(settings.search.seeds) * settings.seeds_per_integer
        counted = (unit, total, store.count_seeds())
        if target:  # the search is likely to end long before its seeds do
            counted = ("candidates", target, min(store.count_candidates(), target))

        arrived = deque[BlockRows]()
        due: list[BlockRows] = []
        seeds = candidates = 0
        finds_to_show = 0 if self.quiet else _SHOWN_FINDS
        files_due = 0.0
        has_run_out = False
        with (
            closing(self.results(filled)) as batches,
            progress(*counted, show=not self.quiet) as show,
        ):
            for block in _list_blocks(settings, stored):
                if has_run_out or (target and candidates >= target):
                    break
                classes = len(block.classes) if block.classes else settings.seeds_per_integer
                seeds += len(block.integers) * classes
                earlier = candidates_by_block.get(block.number, Counter())
                if not _is_new(block):
                    candidates += earlier.total()
                    continue
                if not arrived:
                    arrived.extend(next(batches, []))
                if not arrived:
                    has_run_out = True
                    break
                rows = arrived.popleft()
                due.append(rows)
                has_run_out = rows.block.integers != block.integers
                candidates += rows.candidates + sum(earlier[arm] for arm in rows.added_to)
                for sentence in islice(workload.describe_finds(rows), finds_to_show):
                    note(sentence)
                    finds_to_show -= 1
                # Blocks that arrive together share a commit, so a writer that lags speeds up.
                if not arrived or len(due) == _BLOCKS_A_COMMIT:
                    writing.record_blocks(store, due)
                    due.clear()
                    if target:
                        show(min(candidates, target), f"{unit}: {seeds:,} of {total:,}")
                    else:
                        show(seeds, f"candidates: {candidates:,}")
                    files_due = _refresh_files(store, files_due)
                    self._show(store)
            writing.record_blocks(store, due)
        return has_run_out


def _list_blocks(settings: Settings, stored: dict[int, str]) -> Iterator[Block]:
    search = settings.search
    for seeds in (settings.field_seeds, settings.data_seeds):
        for block in split_into_blocks(seeds, search.block_size or 1, settings.class_groups):
            text = stored.get(block.number)
            yield block._replace(stored=Ranges.parse(text)) if text else block


def _is_new(block: Block) -> bool:
    return block.stored != block.integers


def _refresh_files(store: Store, due: float) -> float:
    """Rewrite candidates.csv and the PNGs if that is due, and return when it is due next."""
    began = time.monotonic()
    if began < due:
        return due
    write_derived(store)
    return began + max(30 * (time.monotonic() - began), _FILES_SECONDS)
