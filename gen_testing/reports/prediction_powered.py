"""How many candidates are valid, from a random sample's verdicts and the scores of the rest.

This is prediction-powered inference (Angelopoulos et al., arXiv 2301.09633). The unjudged count as
the referee predicts, plus the mean error that its predictions made on the sample. That is right on
average however wrong the referee is; a bad one only widens the interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gen_testing.reports.calibration import Floats

_REPLICATES = 2000


class Stratum(NamedTuple):
    """The candidates of one arm."""

    predicted: Floats  # the chance of being valid, made without the candidate's own verdict
    valid: Floats  # 0 or 1 in the random sample, and NaN outside it


class Count(NamedTuple):
    estimate: float
    low: float  # of the 95% interval
    high: float


def estimate_valid_count(strata: Sequence[Stratum]) -> Count:
    """The interval is a Bayesian bootstrap of the errors.

    A small sample may hold none of the referee's rare, gross errors. So each bound adds one
    imagined verdict, the worst that could come, which the arms share by their weights.
    """
    rng = np.random.RandomState(0)
    estimate, least, most, (low, high) = 0.0, 0.0, 0.0, np.zeros((2, _REPLICATES))
    reach = np.array([np.isnan(s.valid).sum() / max(np.isfinite(s.valid).sum(), 1) for s in strata])
    for (predicted, valid), share in zip(strata, reach / (reach.sum() or 1), strict=True):
        judged = np.isfinite(valid)
        known, rest, errors = valid[judged].sum(), predicted[~judged], (valid - predicted)[judged]
        least, most = least + known, most + known + len(rest)
        if not len(rest) or not len(errors):
            estimate, low, high = (
                estimate + known + rest.sum(),
                low + known,
                high + known + len(rest),
            )
            continue
        centre = known + rest.sum() + len(rest) * errors.mean()
        weights = rng.exponential(size=(_REPLICATES, len(errors)))
        imagined = rng.gamma(share, size=_REPLICATES)
        # The errors of the unjudged are a draw too, which this factor adds to the sample's.
        scale = np.sqrt(len(rest) * len(valid)) / (weights.sum(axis=1) + imagined)
        drift = weights @ (errors - errors.mean())
        low = low + centre + scale * (drift + imagined * (-rest.max() - errors.mean()))
        high = high + centre + scale * (drift + imagined * (1 - rest.min() - errors.mean()))
        estimate += centre
    found = estimate, np.quantile(low, 0.025), np.quantile(high, 0.975)
    middle, bottom, top = np.clip(found, least, most).tolist()
    return Count(middle, min(bottom, middle), max(top, middle))
