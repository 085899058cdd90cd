"""The contrast that stands for each claim, and the rules that turn intervals into verdicts.

They were fixed before the experiment was run. Do not change them to suit a result.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.claims.cells import (
    Cell,
    Estimate,
    compare_best_yields,
    compare_render_yields,
    compare_yields,
)
from benchmarks.claims.diversity import compare_diversities
from gen_testing.stats.mean_distances import Embed

HOLDS = "holds"
FAILS = "does not hold"
UNDECIDED = "cannot tell"

FIRST_FLIP = "first-flip"
STYLE_MIX = "style-mix"
PROBES = (FIRST_FLIP, STYLE_MIX)

# Each claim has a 5% chance that any of its intervals misses, shared among its rows (Bonferroni).
SUBJECTS = 7  # three data sets with two classifiers each, and the diffusion model
SUBJECT_ALPHA = 0.05 / SUBJECTS
PROBE_ALPHA = SUBJECT_ALPHA / len(PROBES)
DIVERSITY_MARGIN = 10  # diversity holds if it falls by less than so many percent

NEAR = "ψ near 0.6 keeps most"
PEAK = "ψ = 0.6 itself keeps most"
DIVERSITY = "Diversity holds"
ADAPTIVE = "Adaptive beats the best fixed ψ"
CHEAPER = "First-flip is cheaper"
MORE = "Style mixing keeps more"

Sweep = Mapping[float | None, Cell]  # by ψ, which is None for the adaptive schedule


class Levels(NamedTuple):
    """The ψ that the paper recommends, and those that count as near it."""

    best: float
    near: tuple[float, ...]


PAPER_LEVELS = Levels(0.6, (0.7, 0.6, 0.5))
# A diffusion model's ψ has another scale. The lower half of its values stands in.
DIFFUSION_LEVELS = Levels(0.85, (0.9, 0.85))


class Finding(NamedTuple):
    """One claim in one row. It says that the contrast is above `bound`."""

    claim: str
    probe: str | None  # None for a claim that compares the probes
    estimate: Estimate | None  # None if there is too little to measure
    bound: float = 0

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return UNDECIDED
        if self.estimate.low > self.bound:
            return HOLDS
        if self.estimate.high < self.bound:
            return FAILS
        return UNDECIDED


def check_claims(sweeps: Mapping[str, Sweep], levels: Levels, embed: Embed) -> Iterator[Finding]:
    """Yield the findings for one generator and classifier, given the sweep of each probe."""
    for probe, sweep in sweeps.items():
        fixed = {psi: cell for psi, cell in sweep.items() if psi is not None}
        near = [cell for psi, cell in fixed.items() if psi in levels.near]
        far = [cell for psi, cell in fixed.items() if psi not in levels.near]
        yield Finding(NEAR, probe, compare_best_yields(near, far, PROBE_ALPHA))

        best = fixed[levels.best]
        others = [cell for psi, cell in fixed.items() if psi != levels.best]
        yield Finding(PEAK, probe, compare_best_yields([best], others, PROBE_ALPHA))

        least_truncated = fixed[max(fixed)]
        change = compare_diversities(best, least_truncated, embed, PROBE_ALPHA)
        yield Finding(DIVERSITY, probe, change, -DIVERSITY_MARGIN)

        gain = compare_best_yields([sweep[None]], list(fixed.values()), PROBE_ALPHA)
        yield Finding(ADAPTIVE, probe, gain)

    # The probes are compared under the adaptive schedule, so that no ψ is selected.
    flip = sweeps[FIRST_FLIP][None]
    mix = sweeps[STYLE_MIX][None]
    yield Finding(CHEAPER, None, compare_render_yields(flip, mix, SUBJECT_ALPHA))
    yield Finding(MORE, None, compare_yields(mix, flip, SUBJECT_ALPHA))


def combine(verdicts: Sequence[str]) -> str:
    """Return the verdict on a claim from those of its StyleGAN rows.

    The claims are general, so one row against a claim refutes it. Otherwise it needs most rows.
    """
    counts = Counter(verdicts)
    if counts[FAILS]:
        return FAILS
    return HOLDS if counts[HOLDS] > len(verdicts) / 2 else UNDECIDED
