import json
import signal
import time
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import gen_testing
from stylegan2_ada import load_generator
from stylegan2_ada.loop import batch_rows, fit, read_state
from stylegan2_ada.recipe import TrainingRecipe
from stylegan2_ada.trainer import Trainer
from tests.helpers import snapshot, start, write_idx

TINY = {"z_dim": 8, "w_dim": 8, "channel_max": 8, "discriminator_width": 16, "batch": 16}


def bars(count=128, size=6):
    """Class 0 is bright on the left, class 1 on the right."""
    labels = np.arange(count) % 2
    images = np.random.RandomState(0).randint(0, 40, (count, size, size), dtype=np.uint8)
    images[labels == 0, :, : size // 2] += 200
    images[labels == 1, :, size // 2 :] += 200
    return images, labels


@pytest.fixture
def tiny(tmp_path):
    write_idx(tmp_path / "bars", *bars())
    write_idx(tmp_path / "bars", *bars(20), split="t10k")
    recipe = "".join(f"{key} = {value}\n" for key, value in TINY.items())
    Path("tiny.toml").write_text(
        '[data]\npath = "bars"\nimage_size = 6\n'
        f"[train.generator]\nrate = 0.01\naugment = []\n{recipe}"
    )
    return "--config", "tiny.toml", "--out", "out", "--device", "cpu"


def test_trained_models_learn_their_classes_and_can_be_probed(cli, tiny):
    result = cli("train", "generator", *tiny, "--kimg", 4)
    assert "4,000/4,000 images; g_loss" in result.stderr
    assert Image.open("out/samples/000004000.png").size == (24 * 8, 2 * 8)
    trained = json.loads(cli("train", "classifier", *tiny, "--epochs", 20, "--json").stdout)
    assert trained["test_accuracy"] == 1

    samples = gen_testing.sample(config="tiny.toml", generator="out/generator.safetensors")
    images = samples["images"].astype(np.float32)
    rightward = images[:, :, 3:].mean(axis=(1, 2)) - images[:, :, :3].mean(axis=(1, 2))
    assert (np.where(samples["classes"], rightward, -rightward) > 100).all()
    session = onnxruntime.InferenceSession("out/classifier.onnx")
    (logits,) = session.run(None, {"image": images[:, None] / 255})
    assert (logits.argmax(axis=1) == samples["classes"]).all()

    models = "--generator", "out/generator.safetensors", "--classifier", "out/classifier.onnx"
    found = cli("generate", "--config", "tiny.toml", *models, "--probe", "random", "--json")
    assert json.loads(found.stdout)["accepted"] > 0.9 * json.loads(found.stdout)["seeds"]


@pytest.mark.parametrize("discriminator", ["compact", "resnet"])
def test_a_resumed_training_equals_an_uninterrupted_one(tmp_path, discriminator):
    everything = {"ada_target": -1, "ada_kimg": 0.2, "path_length_weight": 2, "class_weight": 1}
    recipe = TrainingRecipe(**TINY, **everything, kimg=0.192, discriminator=discriminator)
    images, labels = bars(40)

    def train(file, steps=None):
        trainer = Trainer(recipe, 2, 8, 1, torch.device("cpu"))
        if state := read_state(file):
            trainer.load_state(state)
        plan = {"steps": recipe.steps, "batch": recipe.batch, "seed": 0, "facts": {}}
        loop = fit(trainer, images[..., None], labels, state_file=file, **plan)
        taken = len(list(islice(loop, steps)))
        loop.close()
        return trainer.state_dict(), taken

    whole, _ = train(tmp_path / "whole")
    train(tmp_path / "parts", steps=6)
    resumed, taken = train(tmp_path / "parts")
    assert taken == 6
    assert whole["ada_p"] > 0.5
    assert whole["path_length"] > 0
    assert whole["average.mapping.w_avg"].abs().sum() > 0
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_ctrl_c_keeps_the_progress(cli, tiny):
    with start("train", "generator", *tiny, "--kimg", 3) as process:
        while not list(Path("out").glob("samples/*.png")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "Run the same command again" in process.stderr.read()
    assert process.returncode == 130
    assert 50 <= read_state(Path("out/generator-state.safetensors")).facts["steps_done"] < 188

    assert "Resuming after" in cli("train", "generator", "--out", "out", "--device", "cpu").stderr
    cli("train", "generator", *tiny, "--kimg", 3, "--out", "whole")
    resumed, whole = (load_generator(f"{n}/generator.safetensors") for n in ("out", "whole"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_a_training_can_grow_but_not_change(cli, refused, tiny, tmp_path):
    cli("train", "generator", *tiny, "--kimg", 0.032)
    before = snapshot("out")
    assert "batch is 16 there, not 8" in refused("train", "generator", *tiny, "--batch", 8)
    other = write_idx(tmp_path / "other", *bars(30))
    assert "other ones" in refused("train", "generator", *tiny, "--data", other)
    assert snapshot("out") == before
    longer = cli("train", "generator", *tiny, "--kimg", 0.064, "--json")
    assert json.loads(longer.stdout)["images_shown"] == 64


def test_bad_data_is_refused_before_a_folder_is_made(refused, tmp_path):
    images, labels = bars()
    gaps = write_idx(tmp_path / "gaps", images, labels * 2)
    assert "no image of class 1" in refused("train", "generator", "--data", gaps)
    two = write_idx(tmp_path / "two", images, labels)
    assert "lists 10" in refused("train", "classifier", "--config", "mnist", "--data", two)
    assert "--data" in refused("train", "generator")
    assert not Path("training").exists()


def test_divergence_stops_the_training(refused, tiny):
    Path("tiny.toml").write_text(Path("tiny.toml").read_text().replace("0.01", "1e30"))
    assert "diverged" in refused("train", "generator", *tiny, "--kimg", 1)


def test_each_epoch_shows_every_image_once_in_a_new_order():
    rows = np.concatenate([batch_rows(10, 4, 0, number) for number in range(5)]).tolist()
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert rows[:10] != rows[10:]
