"""Two one-thread workers against one, and how many workers the writer of a run could feed.

    python -m benchmarks.scaling

Exits 1 if two workers give less than 1.7 times one, or other candidates.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.synthetic_runs import Copier
from benchmarks.timing import print_hardware, report_targets
from gen_testing.runs.blocks import Block
from gen_testing.runs.rows import BlockRows
from gen_testing.search.blocks import split_into_blocks
from gen_testing.search.engines.pool import Pool
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.ranges import Ranges

TARGET = 1.7
_WORKERS = 64
_BLOCKS = 3000


def command_seconds(folder: Path, seeds: int, *flags: str) -> float:
    search = "--probe", "first-flip", "--seeds", f"0-{seeds // 10 - 1}", "--device", "cpu"
    command = [sys.executable, "-m", "gen_testing", "generate", *search, *flags, "--out", folder]
    began, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - began


def measure_workers(scratch: Path, seeds: int, repeats: int) -> list[str]:
    """Whole commands, with the start of their workers."""
    ratios = []
    for repeat in range(repeats):
        one, two = (
            command_seconds(scratch / f"{repeat}-{count}", seeds, "--workers", count)
            for count in "12"
        )
        ratios.append(one / two)
        print(f"{seeds:,} seeds: one worker {one:.1f} s, two {two:.1f} s, {ratios[-1]:.2f}×")
    on_ray = command_seconds(scratch / "ray", seeds, "--workers", "2", "--ray", "local")
    print(f"two on a local Ray cluster: {on_ray:.1f} s, {one / on_ray:.2f}×")
    tables = {file.read_bytes() for file in scratch.glob("*/candidates.csv")}
    return ["speed"] * (statistics.median(ratios) < TARGET) + ["agreement"] * (len(tables) != 1)


class PrecomputedWorker:
    """A worker whose answers are ready. Only their unpickling is left."""

    def __init__(self, answers: list[bytes]) -> None:
        self._answers = answers

    def start(self) -> tuple[str, str]:
        return "", ""

    def search(self, block: Block) -> BlockRows:
        return pickle.loads(self._answers[block.number])

    def interrupt(self) -> None:
        pass

    close = interrupt


def measure_writer(scratch: Path) -> None:
    """From the first block to the last PNG, against the search of the real blocks."""
    copier = Copier("first-flip", 3)
    planned = split_into_blocks(Ranges.parse(range(_BLOCKS * copier.size)), copier.size)
    copies = list(map(copier.rows, planned))
    searching = sum(row["seconds"] for rows in copies for row in rows.tables["timings"])
    answers, began = list(map(pickle.dumps, copies)), []
    del copies

    def results(wanted: Iterator[Block]) -> Iterator[list[BlockRows]]:
        began.append(time.perf_counter())
        return Pool(lambda _: PrecomputedWorker(answers), lambda: _WORKERS, None).results(wanted)

    copier.write(scratch / "run", _BLOCKS, results)
    writing, seeds = time.perf_counter() - began[0], _BLOCKS * copier.seeds_a_block
    print(
        f"The writer takes {seeds / writing:,.0f} seeds a second and a one-thread worker "
        f"gives {seeds / searching:,.1f}, so it can feed {searching / writing:,.0f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=2, help="0 measures only the writer")
    options, missed = parser.parse_args(), []
    torch.set_num_threads(1)
    keep_freed_memory()
    print_hardware()
    if options.repeats:
        with tempfile.TemporaryDirectory() as scratch:
            missed = measure_workers(Path(scratch), options.seeds, options.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        measure_writer(Path(scratch))
    return report_targets(missed) if options.repeats else 0


if __name__ == "__main__":
    sys.exit(main())
