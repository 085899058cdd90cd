"""`stability`, and finds of the guided probe that last."""

import numpy as np
import pytest
import torch
from PIL import Image

import gen_testing
from gen_testing.probes.guided.margins import SEARCHED
from gen_testing.probes.stability import MEASURED, Jitter, jitter_pixels, measure_stability
from tests.support.helpers import candidates, classifier_of, query, saved_images

BUNDLED = "bundled:mnist-classifier.onnx"


@pytest.mark.parametrize(("side", "step"), [(8, 1), (28, 1), (224, 2)])
def test_a_shift_moves_whole_pixels(side, step):
    pixels = np.random.default_rng(0).integers(0, 256, (2, side, side + 4, 3), np.uint8)
    right, up = jitter_pixels(pixels, [Jitter(1, 0, 0), Jitter(0, -1, 0)])
    np.testing.assert_array_equal(right[:, :, step:], pixels[:, :, :-step])
    np.testing.assert_array_equal(up[:, :-step], pixels[:, step:])


def test_a_rotation_is_pillows_also_in_a_wide_image():
    pixels = np.asarray(Image.linear_gradient("L").resize((60, 40)))
    (turned,) = jitter_pixels(pixels[None, ..., None], [Jitter(0, 0, 5)])[0]
    expected = np.asarray(Image.fromarray(pixels).rotate(5, Image.Resampling.BILINEAR), int)
    assert np.abs(turned[5:-5, 5:-5, 0] - expected[5:-5, 5:-5]).max() <= 1


def test_stability_is_the_share_of_changes_that_stay_wrong():
    def left_or_right(images):
        return torch.stack([images[..., :10].sum((1, 2, 3)), images[..., 10:].sum((1, 2, 3))], 1)

    pixels = np.zeros((3, 20, 20, 1), np.uint8)
    for image, column in zip(pixels, (15, 10, 4), strict=True):
        image[9:11, column] = 255
    found = measure_stability(classifier_of(left_or_right, 2, pixels), pixels, [0, 0, 0])
    assert found == pytest.approx([1, 5 / 6, 0])  # only the shift to the left cures the second


def test_no_search_sees_the_changes_that_measure_it():
    assert not set(SEARCHED) & set(MEASURED)


def test_guided_finds_last_unless_the_setting_is_off(digits_run):
    settings = {"base": "mnist", "probe": {"guided": {"lasting": False}}}
    old = gen_testing.generate("old", config=settings, probes="guided", seeds="0-2", stress=0)
    means = []
    for run in (old, digits_run):
        rows, images = candidates(run), saved_images(run)[..., None]
        stored = [float(row["stability"]) for row in rows]
        labels = [int(row["class"]) for row in rows]
        measured = measure_stability(classifier_of(BUNDLED, 10, images), images, labels)
        assert stored == pytest.approx(measured, abs=1e-3)
        means.append(np.mean(stored))
    assert means[0] + 0.2 < means[1]
    assert query(old, "SELECT * FROM nudges") and not query(digits_run, "SELECT * FROM nudges")


def test_export_selects_by_stability(digits_run, cli, refused):
    flags = "export", digits_run, "--include", "all", "--min-stability"
    cli(*flags, 0.8, "--out", "suite")
    stable = {row["id"] for row in candidates(digits_run) if float(row["stability"]) >= 0.8}
    assert {case.id for case in gen_testing.open_suite("suite")} == stable
    assert 0 < len(stable) < len(candidates(digits_run))
    assert "0" in refused(*flags, 80, "--out", "other")
