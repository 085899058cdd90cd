"""Distribute blocks over workers, replace lost workers, and return the results in order.

The search stops when one block has cost three workers, or after 15 minutes without any worker.
"""

import heapq
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Protocol

from gen_testing.errors import InputError
from gen_testing.runs.blocks import Block
from gen_testing.runs.rows import BlockRows
from gen_testing.utils.log import note, warn

MAX_WORKERS = 4096
TRIES = 3
AHEAD = 4  # blocks for each worker that may be under way, or wait for an earlier one
_NOTE_SECONDS = 60  # without any worker
_PATIENCE_SECONDS = 900

Results = Callable[[Iterator[Block]], Generator[list[BlockRows], None, None]]


class WorkerLostError(Exception):
    """A worker crashed, hung or ran out of memory. Another one may succeed."""


class NodeLostError(WorkerLostError):
    """A worker was lost with its machine, which does not count against its block."""


class Worker(Protocol):
    def start(self) -> tuple[str, str]:
        """Wait until it is ready, and return its host and its kernels."""

    def search(self, block: Block) -> BlockRows: ...

    def interrupt(self) -> None:
        """Make a waiting call raise WorkerLostError. Another thread calls this."""

    def close(self) -> None: ...


class Pool:
    """A thread for each worker waits for its answers. The caller's thread gets the results."""

    def __init__(
        self, spawn: Callable[[int], Worker], size: Callable[[], int], kernels: str | None
    ) -> None:
        """`size` is asked again now and then, since a cluster can grow. `kernels` are our own."""
        self._spawn = spawn
        self._size = size
        self._kernels = {kernels} if kernels else set()
        self._lock = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._workers: set[Worker] = set()
        self._ready: set[Worker] = set()
        self._waiting: list[tuple[int, Block]] = []  # a heap, by place in the order
        self._done: dict[int, BlockRows | Exception] = {}
        self._losses: Counter[int] = Counter()  # by place
        self._failure: Exception | None = None
        self._is_over = False

    def results(self, blocks: Iterator[Block]) -> Generator[list[BlockRows], None, None]:
        """Yield lists of consecutive finished blocks. A block's error is raised in its turn."""
        numbered = enumerate(blocks)
        given = taken = 0
        last_seen = last_note = time.monotonic()
        try:
            while True:
                size = self._size()
                # Outside the lock, since a workload may read files to fill a block.
                room = max(AHEAD * size - (given - taken), 0)
                due = list(islice(numbered, min(room, size)))
                given += len(due)
                with self._lock:
                    for item in due:
                        heapq.heappush(self._waiting, item)
                    if given == taken:
                        return
                    self._grow(min(size, given))
                    self._lock.notify_all()
                    if not due and taken not in self._done and not self._failure:
                        self._lock.wait(1)
                    arrived = self._take(taken)
                if arrived:
                    taken += len(arrived)
                    yield arrived
                now = time.monotonic()
                if arrived or self._ready:
                    last_seen = last_note = now
                elif now - last_seen > _PATIENCE_SECONDS:
                    raise InputError(
                        f"No worker has been available for {_PATIENCE_SECONDS // 60} minutes. What "
                        "was committed is intact. Check the nodes, and run the command again."
                    )
                elif now - last_note > _NOTE_SECONDS:
                    last_note = now
                    note("Waiting for a worker.")
        finally:
            self._stop()

    def _take(self, place: int) -> list[BlockRows]:
        arrived: list[BlockRows] = []
        while isinstance(rows := self._done.get(place + len(arrived)), BlockRows):
            del self._done[place + len(arrived)]
            arrived.append(rows)
        error = rows or self._failure
        if error and not arrived:
            raise error
        return arrived

    def _grow(self, size: int) -> None:
        for number in range(len(self._threads), size):
            thread = threading.Thread(target=self._supervise, args=[number], daemon=True)
            self._threads.append(thread)
            thread.start()

    def _stop(self) -> None:
        with self._lock:
            self._is_over = True
            self._lock.notify_all()
            workers = list(self._workers)
        for worker in workers:
            worker.interrupt()
        for thread in self._threads:
            thread.join()

    def _supervise(self, number: int) -> None:
        """Run a worker, and spawn a new one whenever it is lost."""
        false_starts = 0
        try:
            while not self._is_over:
                with closing(self._spawn(number)) as worker:
                    try:
                        self._run_worker(worker)
                    except WorkerLostError as loss:
                        has_failed = worker not in self._ready and type(loss) is WorkerLostError
                        false_starts = false_starts + 1 if has_failed else 0
                        if false_starts == TRIES:
                            raise _given_up("while loading the models", loss) from None
                        if not self._is_over:
                            note(f"A worker was lost ({loss}). Another takes over.")
                    finally:
                        with self._lock:
                            self._workers.discard(worker)
                            self._ready.discard(worker)
        except Exception as error:
            with self._lock:
                self._failure = self._failure or error
                self._lock.notify_all()

    def _run_worker(self, worker: Worker) -> None:
        """Give the worker blocks until the search is over or it reports an error."""
        with self._lock:
            if self._is_over:
                return
            self._workers.add(worker)
        host, kernels = worker.start()
        with self._lock:
            self._ready.add(worker)
            if self._kernels and kernels not in self._kernels:
                warn(
                    f"the kernels on {host} are {kernels}, unlike the others. Its finds "
                    "are as good, but a repeat of the run may differ."
                )
            self._kernels.add(kernels)
        while item := self._next():
            place, block = item
            try:
                result: BlockRows | Exception = worker.search(block)
            except InputError as error:
                result = error
            except WorkerLostError as loss:
                with self._lock:
                    if not isinstance(loss, NodeLostError):
                        self._losses[place] += 1
                    if self._losses[place] < TRIES:
                        heapq.heappush(self._waiting, item)
                        self._lock.notify_all()
                        raise
                result = _given_up(f"on the seeds {block.integers}", loss)
            with self._lock:
                self._done[place] = result
                self._lock.notify_all()
            if isinstance(result, Exception):
                return

    def _next(self) -> tuple[int, Block] | None:
        with self._lock:
            self._lock.wait_for(lambda: self._waiting or self._is_over)
            return None if self._is_over else heapq.heappop(self._waiting)


def _given_up(when: str, loss: WorkerLostError) -> InputError:
    return InputError(
        f"{TRIES} workers were lost {when} ({loss}). What was committed is intact. Mend the "
        "classifier, raise --timeout if it is slow, or use fewer --workers if memory is short; "
        "then run the command again."
    )
