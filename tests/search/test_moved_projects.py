"""A project folder that was moved goes on working."""

import shutil
from pathlib import Path

import pytest

import gen_testing
from tests.support import planted
from tests.support.helpers import candidates, query

SEARCH = {"probes": "first-flip", "quiet": True}


@pytest.fixture
def moved(refereed):
    shutil.copytree(refereed.parent, "before/project/models")
    config = Path("before/project/models", refereed.name)
    gen_testing.generate("before/project/runs/a", config=config, seeds="0-3", **SEARCH)
    return Path("before/project").rename("renamed")


def test_every_command_finds_the_models_again(cli, moved, refereed):
    run = moved / "runs/a"
    assert "does not exist" not in cli("doctor", run).stdout
    assert "renamed/models/classifier.onnx is used" in cli("rank", run).stderr
    cli("explain", run, "--limit", 1, "--mutants", 50)
    assert len(gen_testing.rerender(run, quiet=True)["images"]) == len(candidates(run))
    cli("generate", "--out", run, "--seeds", "4-7")
    whole = gen_testing.generate("whole", config=refereed, seeds="0-7", **SEARCH)
    assert candidates(run) == candidates(whole)
    assert "is not at" not in cli("generate", "--out", run).stderr  # the new places are stored


def test_paths_from_windows_are_followed_too(cli, moved):
    old = str(Path("before/project").absolute())
    change = "UPDATE meta SET value = replace(replace(value, ?, ?), ?, ?) WHERE key = 'settings'"
    query(moved / "runs/a", change, old, r"C:\\work", "/models/", r"\\models\\")
    assert r"is not at C:\work\models\classifier.onnx" in cli("rank", moved / "runs/a").stderr


def test_of_files_with_one_name_the_runs_own_is_taken(cli, moved):
    (moved / "models/classifier.onnx").rename(moved / "classifier.onnx")
    (moved / "models/classifier.onnx").write_bytes(b"another")
    assert "renamed/classifier.onnx is used" in cli("rank", moved / "runs/a").stderr


def test_another_model_of_that_name_is_refused(refused, moved):
    shutil.copy(
        Path(gen_testing.__file__).parent / "models/weights/mnist-generator.safetensors",
        moved / "models/generator.safetensors",
    )
    assert "another model" in refused("generate", "--out", moved / "runs/a")


def test_a_moved_program_is_not_loaded_until_it_is_named(cli, refused, config):
    Path("before").mkdir()
    Path("before/net.py").write_text(f"from {planted.__name__} import Classifier as model\n")
    gen_testing.generate("before/run", config=config, classifier="before/net.py:model", **SEARCH)
    Path("before").rename("after")
    assert "after/net.py:model, is a program" in refused("rank", "after/run")
    cli("rank", "after/run", "--classifier", "after/net.py:model")
