"""Size a search with a diffusion model for about five minutes of two CPU cores.

As for StyleGAN, the cost is estimated from the models' sizes, so that the same command gives the
same run on every machine.
"""

from gen_testing.config.resolving import list_arms
from gen_testing.config.schema import Settings
from gen_testing.probes.registry import get_probe
from gen_testing.sources.base import LoadedSource
from gen_testing.utils.device import has_fast_bfloat16

_MULTIPLY_ADDS_A_SECOND = 1.15e11  # of two cores with bfloat16
_REFEREE_MULTIPLY_ADDS = 1.8e10  # SigLIP's, for one image
_SEARCH_SECONDS = 270
_STRESS_SECONDS = 200
_EXAMPLE_SECONDS = 45
_BLOCK_SECONDS = 40
_ACCEPTED = 0.5  # the share of seeds that are searched
_MIN_DRAWS = 20
_MAX_DRAWS = 1000
_MAX_EXAMPLES = 100


def _estimate_draw_seconds(source: LoadedSource) -> float:
    return (source.multiply_adds + _REFEREE_MULTIPLY_ADDS) / _MULTIPLY_ADDS_A_SECOND


def _estimate_seed_seconds(settings: Settings, source: LoadedSource) -> float:
    """Count each arm's work on an accepted seed in whole draws."""
    draws = 0.0
    for arm in list_arms(settings):
        options = settings.options(arm.probe)
        if arm.probe == "guided":
            draws += 1.3
        elif arm.probe.startswith("first-flip"):
            draws += 6 if arm.psi is None else 0
        else:
            draws += get_probe(arm.probe).estimate_work(options)[0] / 2
        draws += arm.psi not in (None, 1)
    return (1 + _ACCEPTED * draws) * _estimate_draw_seconds(source)


def _count_affordable(seconds: float, each: float, most: int = _MAX_DRAWS) -> int:
    """Return a round number."""
    return min(max(round(seconds / each / 10) * 10, _MIN_DRAWS), most)


def count_seeds(settings: Settings, source: LoadedSource) -> int:
    return _count_affordable(_SEARCH_SECONDS, _estimate_seed_seconds(settings, source))


def choose_block_size(settings: Settings, source: LoadedSource) -> int:
    """A block must hold enough accepted seeds to fill the batches of two threads."""
    affordable = int(_BLOCK_SECONDS / _estimate_seed_seconds(settings, source))
    return min(max(affordable // 8 * 8, source.batch // 2), 100)


def choose_stress_size(source: LoadedSource) -> int:
    return _count_affordable(_STRESS_SECONDS, _estimate_draw_seconds(source))


def count_example_draws(source: LoadedSource) -> int:
    return _count_affordable(_EXAMPLE_SECONDS, _estimate_draw_seconds(source), _MAX_EXAMPLES)


def estimate_seconds(settings: Settings, source: LoadedSource, seeds: int) -> float:
    slowdown = 1 if has_fast_bfloat16(source.device) else 2
    return slowdown * seeds * _estimate_seed_seconds(settings, source)
