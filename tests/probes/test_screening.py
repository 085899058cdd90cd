import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from gen_testing.probes.options import BisectionOptions
from gen_testing.probes.screening import relative_l2, screen, ssim


@given(st.integers(0, 1000), st.integers(7, 33), st.sampled_from([1, 3]), st.integers(1, 255))
def test_ssim_is_scikit_images(seed, size, channels, noise):
    random = np.random.RandomState(seed)
    a = random.randint(0, 256, (size, size, channels))
    b = np.clip(a + random.randint(-noise, noise + 1, a.shape), 0, 255)
    a, b = a.astype(np.uint8), b.astype(np.uint8)
    assert ssim(a, b) == pytest.approx(structural_similarity(a, b, channel_axis=2), abs=1e-9)


def grey(level):
    return np.full((8, 8, 1), level, dtype=np.uint8)


def test_l2_does_not_subtract_in_uint8():
    assert relative_l2(grey(100), grey(110)) == pytest.approx(0.1)
    assert relative_l2(grey(100), grey(90)) == pytest.approx(0.1)


def test_a_black_source_has_a_finite_distance():
    assert relative_l2(grey(0), grey(1)) == 8


@pytest.mark.parametrize(
    ("level", "options", "failed"),
    [
        (120, {"max_l2": 0.2}, None),
        (121, {"max_l2": 0.2}, "l2"),
        (100, {}, "l2"),
        (30, {}, "ssim"),
        (30, {"screen": False}, None),
    ],
)
def test_the_reason_for_failing_is_kept(level, options, failed):
    assert screen(grey(100), grey(level), BisectionOptions(**options)).failed == failed
