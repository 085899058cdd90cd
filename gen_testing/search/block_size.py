"""Choose a new run's block size, so that a block takes about a minute at most on two CPU cores.

The cost is estimated from the models' sizes and not timed, since the blocks decide the last bits
of a result, and the same command must give the same run on every machine.
"""

import math

from gen_testing.config.resolving import BLOCK_SEEDS, list_arms
from gen_testing.config.schema import Settings
from gen_testing.probes.registry import get_probe
from gen_testing.sources.base import LoadedSource

_BLOCK_MULTIPLY_ADDS = 4e12  # a minute of two cores
# For each pixel of a classifier's input: a small CIFAR network's cost, and a ResNet-50's.
_SMALL_COST, _LARGE_COST, _LARGE_PIXELS = 3_000, 80_000, 64**2


def estimate_seed_seconds(settings: Settings, source: LoadedSource) -> float:
    """Return about how long one seed takes in all arms, on two CPU cores."""
    return 60 * _estimate_seed_cost(settings, source) / _BLOCK_MULTIPLY_ADDS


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
