"""Search in the command's own process: block by block or, where that is safe, several at once.

A block for each core keeps all of them busy, also while images are drawn, encoded and committed.
"""

import socket
import threading
from typing import TYPE_CHECKING

from gen_testing.runs.blocks import Block
from gen_testing.runs.rows import BlockRows
from gen_testing.search.engines.pool import Pool, Results
from gen_testing.utils import watchdog

if TYPE_CHECKING:
    from gen_testing.search.job import Job


def search_in_process(job: "Job", timeout: float) -> Results:
    import torch

    count = torch.get_num_threads()
    if count == 1 or not job.is_thread_safe:
        return lambda blocks: ([job.search_block(block)] for block in blocks)

    def spawn(_: int) -> ThreadWorker:
        return ThreadWorker(job, timeout)

    return lambda blocks: Pool(spawn, lambda: count, job.kernels).results(blocks)


class ThreadWorker:
    """Searches in the pool's thread, on one core."""

    def __init__(self, job: "Job", timeout: float) -> None:
        self._job = job
        self._timeout = timeout
        self._is_interrupted = threading.Event()

    def start(self) -> tuple[str, str]:
        from cuda_ops.threads import limit_to_one_core

        limit_to_one_core()
        return socket.gethostname(), self._job.kernels

    def search(self, block: Block) -> BlockRows:
        with watchdog.enforce_timeout(self._timeout), watchdog.cancelled_by(self._is_interrupted):
            return self._job.search_block(block)

    def interrupt(self) -> None:
        self._is_interrupted.set()

    def close(self) -> None:
        """There is nothing to free."""
