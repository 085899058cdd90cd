"""The referee: its command, its members, its place in a run, and its training."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gen_testing
from gen_testing.referees.networks import Ensemble, RefereeSpec, load_ensemble, save_ensemble
from gen_testing.training.referee_augmentation import augment_batch
from stylegan2_ada.tensor_files import read_tensors, write_tensors
from stylegan2_ada.training_loop import seeded_rng
from tests.support import planted
from tests.support.helpers import candidates, query, saved_images, write_idx
from tests.training.test_training import bars

CPU = torch.device("cpu")


def scores_in(file):
    with Path(file).open(newline="") as lines:
        return np.array([float(row["score"]) for row in csv.DictReader(lines)])


def with_members(refereed, members):
    Path("members.toml").write_text(f"base = '{refereed}'\nreferee.members = {members}")
    return "members.toml"


def test_scores_come_row_for_row_however_the_arrays_were_saved(refereed, cli):
    drawn = gen_testing.sample(config=refereed, seeds="0-1")
    images, classes = drawn["images"], np.array([0, 1, 1, 2, 2, 0])
    forms = {
        "plain": {"images": images, "classes": classes},
        "named": {"images": images[..., None], "classes": np.array(planted.NAMES)[classes]},
        "torch": {"x": images[:, None] / 255, "y": classes.astype(float)},
    }
    for name, arrays in forms.items():
        np.savez(name, **arrays)
        cli("referee", "score", f"{name}.npz", "--config", refereed, "--out", f"{name}.csv")
        assert scores_in(f"{name}.csv") == pytest.approx([1, 0, 1, 0, 1, 0], abs=0.01)
    alone = gen_testing.score(images, classes, referee=refereed.with_name("referee.safetensors"))
    assert alone == pytest.approx(scores_in("plain.csv"), abs=1e-6)


def test_what_cannot_be_scored_is_refused_with_the_cause(config, refereed, refused):
    images = np.full((2, 20, 20), 120, np.uint8)
    np.savez("good", images=images, classes=[0, 1])
    np.savez("class", images=images, classes=[0, 3])
    np.savez("short", images=images, classes=[0])
    np.savez("empty", images=images[:0], classes=[])
    for file, cause in (
        ("class.npz", "Indices run from 0 to 2"),
        ("short.npz", "Give each image one"),
        ("empty.npz", "is empty"),
        ("absent.npz", "is not a file"),
    ):
        assert cause in refused("referee", "score", file, "--config", refereed)
    command = "referee", "score", "good.npz"
    assert "28×28×1 images, not 10 of 20×20×1" in refused(*command)
    assert "names no referee" in refused(*command, "--config", config)
    assert "not a referee" in refused(
        *command, "--referee", config.with_name("generator.safetensors")
    )
    assert "as referee.members" in refused(
        *command, "--referee", config.with_name("classifier.onnx")
    )
    assert not Path("scores.csv").exists()
    with pytest.raises(gen_testing.InputError, match="Save numbers"):
        gen_testing.score([], [], config=refereed)


def test_a_file_that_lies_about_its_shape_or_holds_nan_is_refused(refereed):
    tensors, facts = read_tensors(refereed.with_name("referee.safetensors"), "referee")
    write_tensors(Path("wide"), "referee", tensors, spec=facts["spec"] | {"width": 256})
    tensors["members.0.0.0.weight"] *= np.nan
    write_tensors(Path("nan"), "referee", tensors, spec=facts["spec"])
    for file, cause in (("wide", "is damaged"), ("nan", "NaN")):
        with pytest.raises(gen_testing.InputError, match=cause):
            load_ensemble(Path(file))


@pytest.mark.parametrize(("size", "channels"), [(4, 1), (7, 3), (28, 1), (50, 3)])
def test_a_saved_referee_answers_as_it_did_in_training(size, channels):
    with seeded_rng(CPU, 0):
        trained = Ensemble(
            RefereeSpec(class_names=["a", "b"], image_size=size, channels=channels, width=2)
        )
        images = torch.rand(8, channels, size, size)
    trained(images)
    save_ensemble(trained, Path("file"))
    pairs = zip(trained.eval()(images), load_ensemble(Path("file"))(images), strict=True)
    for before, after in pairs:
        torch.testing.assert_close(before, after, atol=2e-3, rtol=0)


def test_members_vote_beside_the_networks_with_their_own_preprocessing(refereed):
    Path("mine.py").write_text(
        "import torch\ndef model(x): return 50 * torch.eye(3)[(x.amax((1, 2, 3)) > 2) * 1]"
    )
    bright = gen_testing.sample(config=refereed, classes=2, seeds=[0, 0, 1])["images"][:1].repeat(
        3, 0
    )
    for members, expected in (
        ('"mine.py:model"', [0.25, 0, 0.75]),
        ('[{ file = "mine.py:model", range = [0, 255] }]', [0, 0.25, 0.75]),
    ):
        found = gen_testing.score(bright, [0, 1, 2], config=with_members(refereed, members))
        assert found == pytest.approx(expected, abs=0.01)


def test_a_member_that_is_the_classifier_is_warned_of_in_any_format(refereed, cli):
    shutil.copy(refereed.with_name("classifier.onnx"), "copy.onnx")
    Path("other.py").write_text(
        "from tests.support.planted import Classifier\ndef model(x): return Classifier()(x * 1.2)"
    )
    for member, warns in (
        ("copy.onnx", 1),
        ("tests.support.planted:Classifier", 1),
        ("other.py:model", 0),
    ):
        said = cli("doctor", "--config", with_members(refereed, [member])).stdout
        assert said.count("is the classifier under test") == warns
        assert ("will drag the scores down" in said) == (member == "other.py:model")


def test_a_members_faults_are_laid_at_its_own_door(refereed, cli, refused):
    onnx = refereed.with_name("classifier.onnx")
    for keys, cause in (
        ("rnage = [0, 255]", "Did you mean 'range'"),
        ("resize = 'big'", "referee.members.resize"),
        ("resize = 8", "in the member's table"),
    ):
        config = with_members(refereed, f"[{{ file = '{onnx}', {keys} }}]")
        assert cause in refused("doctor", "--config", config)
    np.savez("s", **gen_testing.sample(config=refereed))
    config = with_members(refereed, f"[{{ file = '{onnx}', range = [1, 0.9] }}]")
    assert "drag the scores down" in cli("referee", "score", "s.npz", "--config", config).stderr


def test_a_run_from_elsewhere_cannot_have_a_member_run(refereed, cli, refused):
    config = with_members(refereed, ["tests.support.planted:Classifier"])
    cli("generate", "--config", config, "--probe", "random", "--out", "run")
    cli("generate", "--out", "run", "--seeds", 12)
    shutil.copytree("run", "copy")
    assert "is a program" in refused("generate", "--out", "copy", "--seeds", 13)


def test_a_presets_referee_is_left_out_where_it_does_not_fit(config, cli, refused):
    models = "--generator", config.with_name("generator.safetensors")
    Path("own.toml").write_text(
        f"base = '{config}'\nreferee.file = 'bundled:mnist-referee.safetensors'"
    )
    flags = "generate", "--config", "own.toml", *models, "--out", "run"
    assert "is for 10 classes" in refused(*flags, "--probe", "guided")
    assert "referee is left out" in cli(*flags).stderr
    assert {(row["probe"] == "guided", row["score"]) for row in candidates("run")} == {(False, "")}
    assert "referee" not in cli("generate", "--out", "run").stderr

    clothes = "--generator", "bundled:fashion-mnist-generator.safetensors"
    clothes += "--classifier", "bundled:fashion-mnist-classifier.onnx"
    assert "referee is left out" in cli("doctor", *clothes).stdout


def test_the_referee_can_screen_in_place_of_ssim(config, refereed, cli, refused):
    """Dark flips at 85, where it is still dark. At ψ = 0.3 it has reached 106, and is not."""
    flags = "generate", "--probe", "first-flip", "--classes", 0, "--psi", "0.7,0.3"
    result = cli(*flags, "--config", refereed, "--screen", "Referee", "--out", "run", "--json")
    near, far = json.loads(result.stdout)["arms"]
    assert (near["screen"], near["candidates"], near["failed_referee"]) == ("referee", 12, 0)
    assert (far["flips"], far["candidates"], far["failed_referee"]) == (12, 0, 12)
    assert "that could screen" in refused(*flags, "--config", config, "--screen", "referee")
    assert '"ssim", "referee" or "none"' in refused(*flags, "--screen", "judge")


def test_style_mixing_goes_on_until_the_referee_accepts(refereed):
    run = gen_testing.generate("run", config=refereed, probes="style-mix", screen="referee")
    assert {row["class"] for row in candidates(run)} == {"0", "2"}
    assert min(float(row["score"]) for row in candidates(run)) >= 0.8
    assert {"class": 1} in query(run, "SELECT class FROM flips WHERE failed = 'referee'")


def test_a_run_takes_a_referee_later_unless_its_search_depended_on_one(config, refereed, refused):
    file = refereed.with_name("referee.safetensors")
    planted.distinct_run("late", config)
    gen_testing.generate("late", referee=file)
    assert candidates("late") == candidates(planted.distinct_run("early", refereed))
    assert all(row["score"] for row in candidates("late"))

    other = planted.referee()
    for member in other.members:
        member[-1].bias.data[-2] -= 12  # even odds of a real thing
    save_ensemble(other, Path("other"))
    gen_testing.generate("late", referee="other")
    labels = [row["class"] for row in candidates("late")]
    assert [float(row["score"]) for row in candidates("late")] == pytest.approx(
        gen_testing.score(saved_images("late"), labels, referee="other"), abs=1e-3
    )
    gen_testing.generate("guided", config=refereed, probes="guided", seeds=0)
    assert "another model: the referee" in refused(
        "generate", "--out", "guided", "--referee", "other"
    )


def test_training_learns_the_classes_and_junk_and_resumes(cli):
    write_idx(Path("bars"), *bars(size=8))
    write_idx(Path("bars"), *bars(20, size=8), split="t10k")
    Path("small.toml").write_text("[train.referee]\nwidth = 4\nbatch = 64\nrate = 0.02")
    command = "train", "referee", "--config", "small.toml", "--data", "bars", "--out", "out"
    cli(*command, "--epochs", 1)
    result = cli(*command, "--epochs", 75, "--json")
    assert "Resuming after 128 images" in result.stderr
    assert json.loads(result.stdout)["test_accuracy"] == 1

    images, labels = bars(20, size=8)
    real, turned = (
        gen_testing.score(x, labels, referee="out/referee.safetensors").mean()
        for x in (images, images.transpose(0, 2, 1))
    )
    assert real > 0.8 > 0.4 > turned


@given(st.integers(1, 40), st.sampled_from([1, 3]), st.integers(4, 33), st.integers(0, 99))
def test_a_lesson_is_well_formed_for_any_batch(count, channels, size, seed):
    with seeded_rng(CPU, seed):
        images = torch.rand(count, channels, size, size) * (seed % 5 > 0)
        taught = augment_batch(images, torch.arange(count) % 3, 3)
    assert taught.images.shape == images.shape
    assert all(0 <= part.min() <= part.max() <= 1 + 1e-5 for part in taught)
    assert taught.classes.sum(dim=1) == pytest.approx([1] * count)
    assert (taught.clean <= taught.real).all()
