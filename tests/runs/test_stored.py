"""What an earlier release stored must open whole. Add to tests/stored; never change it."""

import hashlib
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import gen_testing
from gen_testing.runs.database import open_store
from gen_testing.runs.schema import FORMAT_VERSION
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.queue import Queue
from tests.conftest import ROOT
from tests.support.helpers import candidates, query, saved_images, write_idx
from tests.training.test_training import bars


@pytest.fixture(autouse=True)
def version_1(isolated):
    """The planted models, their config, and a run with a sample and simulated votes."""
    shutil.copytree(ROOT / "tests/stored/v1", ".", dirs_exist_ok=True)
    Path("run").mkdir()
    shutil.move("run.db", "run")


def test_a_run_is_reported_with_its_votes_and_gives_its_files_again():
    found = gen_testing.report("run", offline=True)
    counts = ("seeds", "renders", "flips", "candidates", "validated", "valid", "answers")
    assert [found[key] for key in counts] == [27, 254, 20, 14, 9, 9, 19]
    assert (found["basis"], found["raw_agreement"]) == ("sample", pytest.approx(6 / 7))
    assert gen_testing.export_votes("run", file="votes.csv") == 15
    for now, stored in zip(candidates("run"), candidates("."), strict=True):
        assert stored.items() <= now.items()


def test_a_run_is_extended_with_its_config_and_its_recipes_render():
    gen_testing.generate("run", config="config.toml", seeds="4-5")
    assert {row["id"] for row in candidates(".")} < {row["id"] for row in candidates("run")}
    again = gen_testing.rerender("run")["images"]
    assert np.abs(again.astype(int) - saved_images("run")).max() <= 1


def test_a_run_is_upgraded_only_by_generate_and_keeps_its_votes(refereed):
    before = Path("run/run.db").read_bytes()
    old = gen_testing.report("run", offline=True)
    assert Path("run/run.db").read_bytes() == before

    gen_testing.generate(
        "run", config="config.toml", referee=refereed.with_name("referee.safetensors")
    )
    assert query("run", "PRAGMA user_version") == [{"user_version": FORMAT_VERSION}]
    new = gen_testing.report("run", offline=True)
    same = ("seeds", "renders", "flips", "candidates", "valid", "answers", "seeds_per_valid")
    assert [new[key] for key in same] == [old[key] for key in same]
    assert (old["estimated_valid"], new["estimated_valid"]) == (None, 14)
    assert new["assisted_valid"] == pytest.approx(14, abs=0.5)


def test_a_run_with_a_referee_and_guided_finds_opens():
    shutil.copytree(ROOT / "tests/stored/v2", "v2")
    found = gen_testing.report("v2", offline=True)
    assert [found[key] for key in ("candidates", "estimated_valid", "nudges")] == [6, 6, 2272]
    images = saved_images("v2")
    again = gen_testing.rerender("v2", generator="generator.safetensors")["images"]
    assert np.abs(again.astype(int) - images).max() <= 1
    scores = gen_testing.score(images, [2] * len(images), referee="v2/referee.safetensors")
    assert [float(row["score"]) for row in candidates("v2")] == pytest.approx(scores, abs=1e-3)


def test_a_training_goes_on(cli):
    write_idx(Path("bars"), *bars())
    result = cli("train", "generator", "--data", "bars", "--kimg", 0.032, "--out", ".")
    assert "Resuming after 16 images" in result.stderr


def test_a_suite_is_replayed_against_its_baseline_and_grows():
    result = gen_testing.replay("suite", "classifier.onnx", baseline="baseline.json")
    assert (result["ok"], result["still_failing"], result["unchecked"]) == (True, 11, 11)
    assert gen_testing.export("run", out="suite", include="all")["images"] == 11


def test_an_order_is_recorded_in_a_run_of_version_1():
    gen_testing.rank("run", "classifier.onnx")
    with open_annotations(["run"]) as annotations:
        queue = Queue(annotations, "person", "rank")
        queue.answer("a", queue.turn("a").item.blind_id, 0, 1)
    assert [row["served"] for row in query("run", "SELECT * FROM served")] == ["rank"]
    assert gen_testing.report("run", origin="simulated", offline=True)["valid"] == 9


@pytest.fixture
def project():
    """A run with simulated votes and analyses, its suite, and the script that made them."""
    shutil.rmtree("run")
    shutil.rmtree("suite")
    shutil.copy(ROOT / "tests/stored/v2/referee.safetensors", ".")
    return ROOT / "tests/stored/v2/project"


def key_paths(value, path=""):
    """Every key of nested dicts and lists, with the kind of its value."""
    if isinstance(value, dict):
        return {found for key in value for found in key_paths(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    return {(path, "number" if isinstance(value, int | float) else type(value).__name__)}


def test_a_released_script_runs_and_gets_every_key_that_it_got(project):
    runpy.run_path(str(project / "script.py"))
    before, now = (json.loads((f / "results.json").read_bytes()) for f in (project, Path()))
    unset = {(path, kind) for path, kind in key_paths(before) if kind == "NoneType"}
    assert key_paths(before) - unset - key_paths(now) == set()
    paths = {path.removesuffix("[]") for path, _ in key_paths(now)}  # a list may replace a null
    assert {path.removesuffix("[]") for path, _ in unset} <= paths


def test_a_released_project_reports_extends_and_replays_in_a_new_place(project):
    shutil.copytree(project, ".", dirs_exist_ok=True)
    before, stored = json.loads(Path("results.json").read_bytes()), candidates("run")
    found = gen_testing.report("run", offline=True)
    counts = ("seeds", "renders", "candidates", "validated", "valid", "answers", "estimated_valid")
    assert [found[key] for key in counts] == [before["report"][key] for key in counts]

    gen_testing.generate("run", seeds="2-3")
    now = {row["id"]: row for row in candidates("run")}
    assert len(now) > len(stored)
    assert all(row.items() <= now[row["id"]].items() for row in stored)
    assert gen_testing.export_votes("run", file="votes.csv") == before["export_votes"]

    result = gen_testing.replay("suite", "classifier.onnx", baseline=before["replay"])
    assert (result["ok"], result["images"]) == (True, before["replay"]["images"])
    assert gen_testing.export("run", out="suite", include="all")["images"] > result["images"]


def test_a_run_with_a_stress_sample_and_its_suite_open():
    shutil.copytree(ROOT / "tests/stored/v4", "v4")
    found = gen_testing.report("v4", offline=True)
    stress = found.runs[0]["stress"]
    assert (found.candidates, stress["errors"], stress["images"]) == (6, 2, 48)
    assert all(row["stability"] for row in candidates("v4"))
    result = gen_testing.replay("v4/suite", "classifier.onnx", baseline="v4/baseline.json")
    assert (result.ok, result.hard_images["errors"], result.controls["ok"]) == (True, 1, True)


def test_an_older_style_mix_run_goes_on_as_it_began():
    """The figures are those of the release before `min_progress` and `stop_at_screen`."""
    gen_testing.generate("run", config="config.toml", seeds="4-5")
    with open_store(Path("run")) as store:
        settings = store.settings()
    options = settings.probe.style_mix
    assert (options.min_progress, options.stop_at_screen) == (0, False)
    assert not settings.acceptance.quick
    (trials,) = query("run", "SELECT sum(renders) AS renders FROM trials")
    ids = sorted(row["id"] for row in query("run", "SELECT id FROM flips"))
    assert (trials["renders"], len(ids)) == (418, 32)
    assert hashlib.sha256("".join(ids).encode()).hexdigest()[:12] == "c1d3daf9a5d1"


def test_an_older_guided_run_goes_on_as_it_began():
    shutil.copytree(ROOT / "tests/stored/v2", "v2")
    before = candidates(Path(gen_testing.report("v2", offline=True).page).parent)
    gen_testing.generate("v2", seeds=100, referee="v2/referee.safetensors")
    with open_store(Path("v2")) as store:
        settings = store.settings()
    guided = settings.probe.guided
    assert (guided.lasting, guided.gradients, settings.stress.images) == (False, False, 0)
    assert guided.concurrent_seeds == 70
    after = {row["id"]: row["stability"] for row in candidates("v2")}
    assert all(after[row["id"]] and not row["stability"] for row in before)
