"""Estimate how long a search takes, and size its blocks for about a minute on two CPU cores.

The cost is estimated from the models' sizes and not timed, since the blocks decide the last bits
of a result, and the same command must give the same run on every machine.
"""

import math

from gen_testing.config.resolving import BLOCK_SEEDS, list_arms
from gen_testing.config.schema import Settings
from gen_testing.probes.registry import get_probe
from gen_testing.runs.store import Store
from gen_testing.sources.base import LoadedSource
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note

_BLOCK_MULTIPLY_ADDS = 4e12  # a minute of two cores
# For each pixel of a classifier's input: a small CIFAR network's cost, and a ResNet-50's.
_SMALL_COST = 3_000
_LARGE_COST = 80_000
_LARGE_PIXELS = 64**2
_LONG_SECONDS = 45


def _estimate_seed_cost(settings: Settings, source: LoadedSource) -> float:
    pixels = math.prod(settings.classifier.resize or source.image_shape[:2])
    query_cost = pixels * (_LARGE_COST if pixels > _LARGE_PIXELS else _SMALL_COST)
    seed_cost = 0.0
    for arm in list_arms(settings):
        renders, queries = get_probe(arm.probe).estimate_work(settings.options(arm.probe))
        seed_cost += renders * source.multiply_adds + queries * query_cost
    return seed_cost


def fit_blocks(settings: Settings, source: LoadedSource) -> Settings:
    """Return `settings` with search.block_size and, for many classes, search.block_classes."""
    seed_cost = _estimate_seed_cost(settings, source)
    seeds = min(max(int(_BLOCK_MULTIPLY_ADDS / seed_cost), 1), BLOCK_SEEDS)
    classes = min(settings.search.block_classes or math.inf, len(settings.labels))
    sizes = {"block_size": math.ceil(seeds / classes) if classes < seeds else 1}
    if seeds < classes:
        sizes["block_classes"] = math.ceil(classes / math.ceil(classes / seeds))  # equal groups
    return settings.with_search(**sizes)


def announce(store: Store, settings: Settings, source: LoadedSource, device_type: str) -> None:
    """Say what will be searched and, if it is long, how long that takes."""
    search = settings.search
    had = store.count_seeds()
    total = len(search.seeds) * settings.seeds_per_integer
    goal = f"until {search.target:,} candidates are found, within " if search.target else ""
    count = format_count(total, "seed")
    note(f"Searching {goal}{count}: classes {search.classes} × seeds {search.seeds}.")
    last = search.seeds.last
    if len(search.seeds) == 1 and last > 1:
        note(f"That is one integer in each class. For {last} of them, use --seeds 0-{last - 1}.")
    chosen = settings.labels
    names = settings.names
    if len(chosen) < len(names) and any(str(n) in names and names[n] != str(n) for n in chosen):
        shown = ", ".join(repr(names[n]) for n in chosen[:10])
        if len(chosen) > 10:
            shown += ", ..."
        note(f"A number in --classes is an index from 0, so these are the classes named {shown}.")
    if had:
        note(f"{store.folder} already holds {had:,} of them.")
    seconds = (total - had) * 60 * _estimate_seed_cost(settings, source) / _BLOCK_MULTIPLY_ADDS
    announce_time(seconds, settings, device_type)


def announce_time(seconds: float, settings: Settings, device_type: str) -> None:
    if seconds < _LONG_SECONDS or device_type != "cpu":
        return
    if seconds > 7200:
        about = f"{seconds / 3600:,.0f} hours"
    else:
        about = format_count(round(seconds / 60), "minute")
    bound = "up to" if settings.search.target else "roughly"
    note(f"By the models' sizes, that takes {bound} {about} on two cores.")
