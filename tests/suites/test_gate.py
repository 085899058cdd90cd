"""A new suite fails a worse model on its first day, by its hard images and its controls."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import gen_testing
from tests.suites.test_suites import MENDED, by_level
from tests.support import photos, planted


@pytest.fixture(scope="module")
def exported(refereed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    flags = {"config": refereed, "probes": "first-flip", "seeds": "0-3", "stress": 600}
    run = gen_testing.generate(folder / "run", quiet=True, **flags)
    gen_testing.export(run, out=folder / "suite", include="all")
    return folder / "suite"


@pytest.fixture
def replay(exported):
    shutil.copytree(exported, "suite")
    baseline = gen_testing.replay("suite", planted.Classifier())
    return lambda model, **flags: gen_testing.replay("suite", model, baseline=baseline, **flags)


def test_the_same_model_and_a_better_one_pass(replay):
    same, better = replay(planted.Classifier()), replay(MENDED)
    assert (same.ok, better.ok, same.warnings) == (True, True, [])
    assert same.hard_images["errors"] == same.hard_images["reference_errors"] > 0
    assert (same.hard_images["newly_wrong"], better.hard_images["errors"]) == (0, 0)


@pytest.mark.parametrize(
    "model",
    [lambda x: torch.eye(3)[[1] * len(x)], lambda x: planted.Classifier()(x).roll(1, 1)],
    ids=["constant", "shuffled"],
)
def test_a_broken_model_fails_although_no_fault_is_newly_broken(replay, model):
    found = replay(model, junit="faults.xml", max_failures=1000)
    assert (found.ok, found.newly_broken) == (False, 0)
    assert (found.hard_images["ok"], found.controls["ok"]) == (False, False)
    assert len(ElementTree.parse("faults.xml").findall(".//failure")) == 2


def test_a_model_that_is_worse_only_on_unusual_images_fails(replay):
    found = replay(by_level(77.5, 197.5))
    assert (found.ok, found.controls["ok"]) == (False, True)


def test_fixed_is_never_said_without_chance(replay, cli):
    said = cli("replay", "suite", "--classifier", "tests.suites.test_suites:MENDED").stdout
    cases = json.loads(Path("suite/manifest.json").read_text())["images"]
    chance = sum(1 - 0.6 * case["stability"] for case in cases)
    assert f"Chance alone would fix about {round(chance)}," in said


def test_changed_hard_images_are_refused(replay, refused):
    Path("suite/hard.npz").write_text("version https://git-lfs.github.com/spec/v1")
    assert "hard.npz" in refused(
        "replay", "suite", "--classifier", "tests.support.planted:Classifier"
    )


def test_a_scans_suite_fails_a_model_with_a_new_weakness():
    run = gen_testing.scan(photos.Planted(), photos.write(), out="run", conditions="dim,noise")
    gen_testing.export(run, out="suite", include="all")
    baseline = gen_testing.replay("suite", photos.Planted())
    assert gen_testing.replay("suite", photos.Planted(), baseline=baseline).ok
    worse = gen_testing.replay("suite", photos.Planted(darkness=16, grain=90), baseline=baseline)
    assert (worse.ok, worse.controls["ok"]) == (False, True)
