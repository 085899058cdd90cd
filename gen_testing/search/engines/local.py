"""Workers on this machine, each with its share of the cores and the cards."""

import os
from typing import TYPE_CHECKING

from gen_testing.search.engines.pool import Pool, Results
from gen_testing.search.engines.worker import LocalWorker

if TYPE_CHECKING:
    from gen_testing.search.plan import Plan


def in_workers(plan: "Plan", count: int, timeout: float) -> Results:
    import torch

    from gen_testing.search.engines.payload import pack
    from gen_testing.utils.device import describe_kernels

    kit, device = pack(plan, leaves_machine=False), plan.device
    threads = os.environ.get("OMP_NUM_THREADS") or max(torch.get_num_threads() // count, 1)
    cards = visible_cards(torch.cuda.device_count()) if device.type == "cuda" else []
    cards = cards if device.index is None else cards[device.index : device.index + 1]

    def hire(number: int) -> LocalWorker:
        return LocalWorker(kit, device.type, timeout, share_of(number, str(threads), cards))

    return lambda blocks: Pool(hire, lambda: count, describe_kernels(device)).results(blocks)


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
