"""Stored runs of a diffusion model still render and extend. Never change their files."""

import shutil

import numpy as np
import pytest

import gen_testing
from gen_testing.sources.diffusion import pipeline as loading
from tests.conftest import ROOT
from tests.support.helpers import candidates


@pytest.mark.parametrize("run", ["free", "varied"])
def test_a_run_renders_and_extends(run, monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _: False)  # as it was made
    shutil.copytree(ROOT / "tests/stored/v6/diffusion", ".", dirs_exist_ok=True)
    stored = gen_testing.open_run(run)
    assert {candidate.probe for candidate in stored} == {"style-mix", "guided"}
    images = np.stack([candidate.image for candidate in stored]).astype(int)
    assert np.abs(gen_testing.rerender(run).images - images).max() <= 1
    gen_testing.generate(run, config="discs.toml", seeds="3-5")
    assert {candidate.id for candidate in stored} < {row["id"] for row in candidates(run)}
