"""Stored scans go on working. The photos of format 3 are crops of scikit-image's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gen_testing
from gen_testing.sources.conditions import CONDITIONS
from tests.conftest import ROOT
from tests.runs.test_stored import key_paths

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


@pytest.mark.parametrize("version", ["v4", "v5"])
def test_a_project_keeps_its_figures_its_feed_and_its_gate(version):
    """Its model is an ONNX file, and its photos are not of the model's size."""
    shutil.copytree(ROOT / "tests/stored" / version / "project", ".", dirs_exist_ok=True)
    stored = json.loads(Path("report.json").read_text())
    assert key_paths(stored["runs"][0]["photos"]) <= key_paths(
        gen_testing.report("scan").runs[0]["photos"]
    )
    before = gen_testing.open_run("scan")
    assert len(before) == stored["candidates"] > 0
    assert np.array_equal(gen_testing.rerender("scan").images, [find.image for find in before])
    assert gen_testing.replay("suite", "model.onnx", baseline="baseline.json").ok

    flags = {"out": "scan", "conditions": "dim,warm,haze", "referee": "none", "fit": "crop"}
    photos = gen_testing.scan("model.onnx", "photos", limit=6, **flags).runs[0]["photos"]
    assert (photos["scanned"], photos["measured"], photos["accuracy"]) == (6, 6, 1)
    after = gen_testing.open_run("scan")
    assert {find.id for find in before} < {find.id for find in after}
    assert np.array_equal(gen_testing.rerender("scan").images, [find.image for find in after])
    assert gen_testing.export("scan", out="suite", include="all").images == len(after)
    assert gen_testing.replay("suite", "model.onnx", baseline="baseline.json").ok


def test_a_field_scan_keeps_its_figures_its_referee_and_its_suite():
    """Its text referee is a tiny CLIP, which lies beside it."""
    shutil.copytree(ROOT / "tests/stored/v6/project", ".", dirs_exist_ok=True)
    stored = json.loads(Path("report.json").read_text())
    field = gen_testing.report("scan").runs[0]["field"]
    assert key_paths(stored["field"]) <= key_paths(field)
    assert (field["photos"], field["accuracy"]) == (12, stored["field"]["accuracy"])
    before = gen_testing.open_run("scan")
    assert np.array_equal(gen_testing.rerender("scan").images, [find.image for find in before])
    assert len(before) == stored["candidates"] > 0
    assert gen_testing.replay("suite", "tests.support.field:by_disc").fixed == len(before)

    extended = gen_testing.scan("tests.support.field:by_ground", out="scan", limit=15)
    assert extended.field_accuracy == 12 / 15
    assert {find.id for find in before} <= {find.id for find in gen_testing.open_run("scan")}
