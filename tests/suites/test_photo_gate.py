"""A scan's suite holds photos with their conditions, and growing it never weakens its gate."""

import json
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import gen_testing
from gen_testing import InputError
from tests.support import colours
from tests.support.colours import COLOURS

FLAGS = {"conditions": "dim=0.3,warm=0.3,noise", "preprocess": "0-1", "quiet": True}


def retrained(seed, error=3):
    """Its idea of each colour is off by about `error` levels."""
    offsets = np.random.default_rng(seed).normal(0, error, COLOURS.shape)
    return colours.export(f"{seed}-{error}.onnx", (COLOURS + offsets) / 255)


def write_suite(folder):
    with chdir(folder):
        colours.write(count=25, spread=20)
        run = gen_testing.scan(retrained(0), "photos", out="run", limit=100, **FLAGS)
        gen_testing.export(run, out="suite", include="all")


@pytest.fixture
def baseline(build_once):
    shutil.copytree(build_once("photo-gate", write_suite), ".", dirs_exist_ok=True)
    return gen_testing.replay("suite", retrained(0))


def test_the_same_model_gives_the_stored_answers_on_the_redrawn_copies(baseline):
    hard = baseline.hard_images
    assert (hard["images"], hard["untouched"]["images"], hard["newly_wrong"]) == (400, 100, 0)
    assert hard["errors"] == hard["reference_errors"] > 0
    assert len(zipfile.ZipFile("suite/photos.zip").namelist()) == 101


def test_retrainings_pass_and_a_worse_model_fails_also_after_its_own_export(baseline):
    def passes(model):
        return gen_testing.replay("suite", model, baseline=baseline).ok

    worse = retrained(1, error=40)
    assert all(passes(retrained(seed)) for seed in range(1, 6))
    assert not passes(worse)
    before = Path("suite/photos.zip").read_bytes()
    run = gen_testing.scan(worse, "photos", out="worse", override_preflight=True, **FLAGS)
    grown = gen_testing.export(run, out="suite", include="all")
    assert grown.images > baseline.images and grown.reference == retrained(0)
    assert Path("suite/photos.zip").read_bytes() == before
    assert not passes(worse)


def test_a_larger_scan_of_the_same_model_sharpens_the_gate(baseline):
    gen_testing.scan(retrained(0), out="run", limit=150, quiet=True)
    assert gen_testing.export("run", out="suite", include="all").hard_images == 150
    assert gen_testing.replay("suite", retrained(0), baseline=baseline).ok


def test_changed_photos_are_refused(baseline):
    shutil.copy("suite/manifest.json", "suite/photos.zip")
    with pytest.raises(InputError, match=r"photos\.zip is missing or has changed"):
        gen_testing.replay("suite", retrained(0))


def test_junit_has_a_failure_only_if_the_replay_fails(baseline):
    for allowed in (0, baseline.images):
        result = gen_testing.replay("suite", retrained(0), max_failures=allowed, junit="faults.xml")
        root = ElementTree.parse("faults.xml").getroot()
        assert bool(root.findall(".//failure")) == (not result.ok) == (allowed == 0)
        assert "skipped" not in root.attrib
    assert json.loads(Path("suite/manifest.json").read_text())["version"] == 2


@pytest.mark.parametrize("rare, has_label", [(2, False), (7, True)])
def test_a_model_that_has_lost_a_rare_class_fails(rare, has_label):
    colours.write(count=[78] * 5 + [rare])
    old = colours.export("old.onnx", names=colours.NAMES)
    flags = FLAGS | {"conditions": "dim", "probes": "severity", "referee": "none"}
    run = gen_testing.scan(old, "photos", out="run", limit=400, **flags)
    gen_testing.export(run, out="suite", include="all")
    if has_label:
        new = colours.export("new.onnx", np.vstack([COLOURS[:5] / 255, [3, 3, 3]]), colours.NAMES)
    else:
        new = colours.export("new.onnx", COLOURS[:5] / 255, colours.NAMES[:5])
    result = gen_testing.replay("suite", new, max_failures=400, junit="faults.xml", quiet=True)
    assert result.hard_images["lost_classes"] == ["plum"] and not result.ok
    assert "it hardly ever recognises plum" in Path("faults.xml").read_text("utf-8")
    assert gen_testing.replay("suite", old, max_failures=400, quiet=True).ok
