"""Where blocks are searched: in this process, in local workers, or on a Ray cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from gen_testing.errors import InputError
from gen_testing.models.watchdog import watched
from gen_testing.runs.engines.cluster import open_cluster
from gen_testing.runs.engines.connecting import LOCAL
from gen_testing.runs.engines.pool import MAX_WORKERS, Pool, Results
from gen_testing.runs.engines.worker import LocalWorker

if TYPE_CHECKING:
    from gen_testing.runs.plan import Plan

_LOCAL_PER_CORE = 4  # more can be of use only to a classifier that waits for something else


class Engine(Protocol):
    def __call__(self, plan: "Plan") -> Results:
        """Check that the models can be used there. No worker starts until a block is asked for."""


@contextmanager
def open_engine(
    workers: int | None, ray: str | None, device: str | None, timeout: float
) -> Iterator[Engine]:
    """Within it, the classifier has `timeout` seconds for each answer in this process too."""
    most = (
        MAX_WORKERS
        if ray not in (None, LOCAL)
        else min(_LOCAL_PER_CORE * (os.cpu_count() or 1), MAX_WORKERS)
    )
    if workers is not None and (type(workers) is not int or not 1 <= workers <= most):
        raise InputError(f"workers is {workers!r}. Choose 1-{most}, or leave it out.")
    if not isinstance(timeout, int | float) or not (timeout == 0 or 0.1 <= timeout <= 1e6):
        raise InputError(f"timeout is {timeout!r}. Give 0.1 to 1,000,000 seconds, or 0 for none.")
    if os.name != "posix" and (workers or ray):
        raise InputError("Workers need Linux or macOS. Leave out --workers and --ray, or use WSL.")
    with watched(timeout):
        if ray is None:
            yield _here if workers is None else lambda plan: _local(plan, workers, timeout)
        else:
            with open_cluster(ray, workers, device, timeout) as engine:
                yield engine


def _here(plan: "Plan") -> Results:
    from gen_testing.runs.engines.kit import search_with

    search = search_with(plan.evaluator, plan.settings, plan.models)
    return lambda blocks: ([search(block)] for block in blocks)


def _local(plan: "Plan", count: int, timeout: float) -> Results:
    import torch

    from gen_testing.models.device import kernels_on
    from gen_testing.runs.engines.kit import pack

    kit, device = pack(plan, leaves_machine=False), plan.device
    threads = os.environ.get("OMP_NUM_THREADS") or max(torch.get_num_threads() // count, 1)
    cards = visible_cards(torch.cuda.device_count()) if device.type == "cuda" else []
    cards = cards if device.index is None else cards[device.index : device.index + 1]

    def hire(number: int) -> LocalWorker:
        return LocalWorker(kit, device.type, timeout, share_of(number, str(threads), cards))

    return lambda blocks: Pool(hire, lambda: count, kernels_on(device)).results(blocks)


def visible_cards(count: int) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        [card.strip() for card in named.split(",")][:count]
        if named
        else list(map(str, range(count)))
    )


def share_of(number: int, threads: str, cards: list[str]) -> dict[str, str]:
    """A worker sees only its own card, so that a user's model on "cuda" lands there too."""
    own = {"CUDA_VISIBLE_DEVICES": cards[number % len(cards)]} if cards else {}
    return own | {"OMP_NUM_THREADS": threads}
