"""Take searched blocks from an engine in order, and commit them."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing

from gen_testing.config.schema import Settings
from gen_testing.search.blocks import split_into_blocks
from gen_testing.search.engines.pool import Results
from gen_testing.store.blocks import Block
from gen_testing.store.derived_files import write_derived
from gen_testing.store.reader import Store
from gen_testing.store.rows import BlockRows
from gen_testing.store.writing import record_blocks
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note
from gen_testing.utils.progress import progress
from gen_testing.utils.ranges import Ranges

_FILES_SECONDS = 10
_BLOCKS_A_COMMIT = 32  # at most, or votes would wait


def search_run(store: Store, settings: Settings, results: Results, *, quiet: bool) -> None:
    search, classes = settings.search, len(settings.labels)
    stored, found_in = store.blocks(), store.count_candidates_by_block()
    total, had = len(search.seeds) * classes, store.count_seeds()
    if not quiet:
        _announce(store, settings, total, had)

    def blocks() -> Iterator[Block]:
        for block in split_into_blocks(search.seeds, search.block_size or 1, settings.class_groups):
            text = stored.get(block.number)
            yield block._replace(stored=Ranges.parse(text)) if text else block

    def is_new(block: Block) -> bool:
        return block.stored != block.integers

    arrived, due = deque[BlockRows](), list[BlockRows]()
    done = found = 0
    files_due = 0.0
    with (
        closing(results(filter(is_new, blocks()))) as batches,
        progress("seeds", total, had, show=not quiet) as show,
    ):
        for block in blocks():
            if search.target and found >= search.target:
                break
            done += len(block.integers) * (len(block.classes) if block.classes else classes)
            earlier = found_in.get(block.number, Counter())
            if not is_new(block):
                found += earlier.total()
                continue
            if not arrived:
                arrived.extend(next(batches))
            due.append(arrived.popleft())
            found += due[-1].candidates + sum(earlier[arm] for arm in due[-1].added_to)
            # Blocks that arrive together share a commit, so a writer that lags speeds up.
            if not arrived or len(due) == _BLOCKS_A_COMMIT:
                record_blocks(store, due)
                due.clear()
                show(done, f"candidates: {found:,}")
                files_due = _refresh_files(store, files_due)
        record_blocks(store, due)


def _refresh_files(store: Store, due: float) -> float:
    """Rewrite candidates.csv and the PNGs if that is due, and return when it is due next."""
    if (began := time.monotonic()) < due:
        return due
    write_derived(store)
    return began + max(30 * (time.monotonic() - began), _FILES_SECONDS)


def _announce(store: Store, settings: Settings, total: int, had: int) -> None:
    search = settings.search
    goal = f"until {search.target:,} candidates are found, within " if search.target else ""
    count = format_count(total, "seed")
    note(f"Searching {goal}{count}: classes {search.classes} × seeds {search.seeds}.")
    if len(search.seeds) == 1 and (last := search.seeds.last) > 1:
        note(f"That is one integer in each class. For {last} of them, use --seeds 0-{last - 1}.")
    chosen, names = settings.labels, settings.names
    if len(chosen) < len(names) and any(str(n) in names and names[n] != str(n) for n in chosen):
        shown = ", ".join(repr(names[n]) for n in chosen[:10]) + ", ..." * (len(chosen) > 10)
        note(f"A number in --classes is an index from 0, so these are the classes named {shown}.")
    if had:
        note(f"{store.folder} already holds {had:,} of them.")
