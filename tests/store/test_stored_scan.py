"""A scan in run format 3 goes on working. Its photos are crops of scikit-image's."""

import shutil

import numpy as np
import pytest
from PIL import Image

import gen_testing
from gen_testing.sources.conditions import CONDITIONS
from tests.conftest import ROOT

STORED = ROOT / "tests/stored/v3"


def test_it_opens_renders_and_extends(cli):
    run = shutil.copytree(STORED / "project", "project") + "/scan"
    cli("doctor", run)
    before = gen_testing.open_run(run)
    assert len(before) == 3
    assert np.array_equal(gen_testing.rerender(run).images, [find.image for find in before])
    gen_testing.scan("tests.support.photos:classifier", out=run, limit=6)
    after = gen_testing.open_run(run)
    assert len(after) == 6 and {find.id for find in before} < {find.id for find in after}


@pytest.mark.parametrize("name", sorted({*np.load(STORED / "conditions.npz")} - {"untouched"}))
def test_a_released_condition_draws_what_it_drew(name):
    stored = np.load(STORED / "conditions.npz")
    drawn = CONDITIONS[name].apply(
        Image.fromarray(stored["untouched"]), 0.8, np.random.default_rng(0)
    )
    assert np.abs(np.asarray(drawn, float) - stored[name]).mean() < 0.3
