"""Measure how far a flip is from its source, and screen it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.probes.options import ScreenOptions

_WINDOW = 7
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2


class Screening(NamedTuple):
    ssim: float | None = None
    l2: float | None = None
    failed: str | None = None  # "ssim", "l2" or "referee"; None for a candidate


def measure_change(source: Pixels, flip: Pixels) -> Screening:
    return Screening(ssim(source, flip), relative_l2(source, flip))


def screen(
    source: Pixels, flip: Pixels, options: ScreenOptions, *, is_estimated_valid: bool = False
) -> Screening:
    similarity = ssim(source, flip)
    distance = relative_l2(source, flip)
    failed = None
    if options.needs_referee:
        failed = None if is_estimated_valid else "referee"
    elif options.screen and similarity < options.min_ssim:
        failed = "ssim"
    elif options.screen and not 0 < distance <= (options.max_l2 or np.inf):
        failed = "l2"
    return Screening(similarity, distance, failed)


def estimate_passing_share(source: Pixels, other: Pixels, options: ScreenOptions) -> float:
    """Estimate how much of the way from `source` to `other` stays within the SSIM and L2 limits.

    It is 1 exactly if `other` is within them. L2 grows about in proportion to the way, and
    1 − SSIM with its square.
    """
    if options.needs_referee or not options.screen:
        return 1
    share = 1.0
    similarity = ssim(source, other)
    if similarity < options.min_ssim:
        share = math.sqrt((1 - options.min_ssim) / (1 - similarity))
    distance = relative_l2(source, other)
    if options.max_l2 and distance > options.max_l2:
        share = min(share, options.max_l2 / distance)
    return share


def relative_l2(source: Pixels, other: Pixels) -> float:
    """‖x − x′‖/‖x‖. A black source counts as one grey level, which keeps the result finite."""
    x = source.astype(np.int64)
    return float(np.sqrt(np.square(x - other).sum() / max(np.square(x).sum(), 1)))


def ssim(a: Pixels, b: Pixels) -> float:
    """Structural similarity (Wang et al., 2004) with scikit-image's defaults and range 255.

    That is 7×7 uniform windows, sample covariances, and the mean over windows and channels.
    """
    window = min(_WINDOW, *a.shape[:2])
    x, y = a.astype(np.int64), b.astype(np.int64)
    mean_x, mean_y, squares, products = _window_means(
        np.stack([x, y, x * x + y * y, x * y]), window
    )
    unbiased = window**2 / (window**2 - 1)
    variances = unbiased * (squares - mean_x**2 - mean_y**2)
    covariance = unbiased * (products - mean_x * mean_y)
    luminance = (2 * mean_x * mean_y + _C1) / (mean_x**2 + mean_y**2 + _C1)
    return float(np.mean(luminance * (2 * covariance + _C2) / (variances + _C2)))


def _window_means(planes: NDArray[np.int64], window: int) -> NDArray[np.float64]:
    """Means of every whole window of K×H×W×C planes, from exact running sums."""
    count, height, width, channels = planes.shape
    sums = np.zeros((count, height + 1, width + 1, channels), dtype=np.int64)
    sums[:, 1:, 1:] = planes.cumsum(axis=1).cumsum(axis=2)
    rows = sums[:, window:] - sums[:, :-window]
    means: NDArray[np.float64] = (rows[:, :, window:] - rows[:, :, :-window]) / window**2
    return means
