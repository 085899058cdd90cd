"""Where blocks are searched: in this process, in local workers, or on a Ray cluster."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gen_testing.errors import InputError
from gen_testing.search.engines.in_process import search_in_process
from gen_testing.search.engines.local import search_in_workers
from gen_testing.search.engines.pool import MAX_WORKERS, Results
from gen_testing.search.engines.ray_cluster import LOCAL, open_cluster
from gen_testing.utils.subprocesses import require_posix
from gen_testing.utils.watchdog import enforce_timeout

if TYPE_CHECKING:
    from gen_testing.search.job import Job

_LOCAL_PER_CORE = 4  # more can be of use only to a classifier that waits for something else


# Checks that the job's models can be used there. No worker starts until a block is asked for.
Engine = Callable[["Job"], Results]


@contextmanager
def open_engine(
    workers: int | None, ray: str | None, device: str | None, timeout: float
) -> Iterator[Engine]:
    """Yield an engine. Until the block ends, `timeout` also applies in this process."""
    is_local = ray is None or ray.lower() == LOCAL
    most = min(_LOCAL_PER_CORE * (os.cpu_count() or 1), MAX_WORKERS) if is_local else MAX_WORKERS
    if workers is not None and (type(workers) is not int or not 1 <= workers <= most):
        raise InputError(f"workers is {workers!r}. Choose 1-{most}, or leave it out.")
    if workers or ray:
        require_posix("A search in workers", ", or leave out --workers and --ray")
    with enforce_timeout(timeout):
        if ray is not None:
            with open_cluster(ray, workers, device, timeout) as engine:
                yield engine
        elif workers:
            yield lambda job: search_in_workers(job, workers, timeout)
        else:
            yield lambda job: search_in_process(job, timeout)
