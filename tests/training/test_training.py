import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import gen_testing
from gen_testing.classifiers.loading import load_adapter
from gen_testing.config.files import read_config
from gen_testing.config.training import RefereeTrainConfig
from gen_testing.referees.networks import RefereeSpec
from gen_testing.training.classifier import random_shift
from gen_testing.training.referee import RefereeTrainer
from scripts import gpu_train
from stylegan2_ada import Generator, load_discriminator, load_generator, save_generator
from stylegan2_ada.checkpoint import read_data_info, save_with_metadata
from stylegan2_ada.discriminator import append_class_deviation
from stylegan2_ada.train_config import TrainConfig
from stylegan2_ada.trainer import Trainer
from stylegan2_ada.training_loop import batch_rows, fit, read_state
from tests.support import forks, nvidia_pickles
from tests.support.helpers import snapshot, write_idx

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
    train_config = "".join(f"{key} = {value}\n" for key, value in TINY.items())
    Path("tiny.toml").write_text(
        '[data]\npath = "bars"\nimage_size = 6\n'
        f"[train.generator]\nrate = 0.01\naugment = []\n{train_config}"
    )
    return "--config", "tiny.toml", "--out", "out", "--device", "cpu"


@pytest.fixture
def brief_judge(monkeypatch):
    """For tests that do not read quality.csv, whose judge would take most of their time."""
    monkeypatch.setattr("gen_testing.training.quality._CLASSIFIER_STEPS", 5)


def test_trained_models_learn_their_classes_and_can_be_probed(cli, tiny, talkative):
    result = cli("train", "generator", *tiny, "--kimg", 4)
    assert "4,000/4,000 images; g_loss" in result.stderr
    assert Image.open("out/samples/000004000.png").width > 12 * 60
    assert "128 images in 2 classes. 0: 64, 1: 64" in result.stderr
    with Path("out/quality.csv").open() as file:
        quality = [
            (int(r["images_shown"]), float(r["read_as_class"])) for r in csv.DictReader(file)
        ]
    assert [shown for shown, _ in quality] == np.repeat([800, 1600, 2400, 3200, 4000], 2).tolist()
    assert quality[-2:] == [(4000, 1), (4000, 1)]
    trained = json.loads(cli("train", "classifier", *tiny, "--epochs", 20, "--json").stdout)
    assert trained["test_accuracy"] == 1

    samples = gen_testing.sample(config="tiny.toml", generator="out/generator.safetensors")
    images = samples["images"].astype(np.float32)
    rightward = images[:, :, 3:].mean(axis=(1, 2)) - images[:, :, :3].mean(axis=(1, 2))
    assert (np.where(samples["classes"], rightward, -rightward) > 100).all()
    session = onnxruntime.InferenceSession("out/classifier.onnx")
    (logits,) = session.run(None, {"image": images[:, None] / 255})
    assert (logits.argmax(axis=1) == samples["classes"]).all()
    adapter = load_adapter(str(Path("out/classifier.onnx").absolute()), torch.device("cpu"))
    stated = {"range": (0, 1), "channels": "grey", "interpolation": "lanczos", "fit": "crop"}
    assert (adapter.preprocessing, adapter.label_names) == (stated, ("0", "1"))

    models = "--generator", "out/generator.safetensors", "--classifier", "out/classifier.onnx"
    found = cli("generate", "--config", "tiny.toml", *models, "--probe", "random", "--json")
    assert json.loads(found.stdout)["accepted"] > 0.9 * json.loads(found.stdout)["seeds"]


@pytest.mark.parametrize("discriminator", ["compact", "resnet"])
def test_a_resumed_training_equals_an_uninterrupted_one(tmp_path, discriminator):
    everything = {"ada_target": -1, "ada_kimg": 0.2, "path_length_weight": 2, "class_weight": 1}
    everything |= {"class_delay": 0.2, "deviation_by_class": True, "mirror": True}
    train_config = TrainConfig(**TINY, **everything, kimg=0.192, discriminator=discriminator)
    images, labels = bars(40)

    def train(file, steps=None):
        trainer = Trainer(train_config, 2, 8, 1, torch.device("cpu"))
        if state := read_state(file):
            trainer.load_state(state)
        plan = {"steps": train_config.steps, "batch": train_config.batch, "seed": 0, "metadata": {}}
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
    process = forks.fork(forks.command, "train", "generator", *tiny, "--kimg", 1.6, log="log")
    while not Path("out/quality.csv").exists() and process.is_alive():
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGINT)
    process.join()
    assert "Run the same command again" in Path("log").read_text()
    assert process.exitcode == 130
    assert 50 <= read_state(Path("out/generator-state.safetensors")).metadata["steps_done"] < 100

    assert "Resuming after" in cli("train", "generator", "--out", "out", "--device", "cpu").stderr
    cli("train", "generator", *tiny, "--kimg", 1.6, "--out", "whole")
    resumed, whole = (load_generator(f"{n}/generator.safetensors") for n in ("out", "whole"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_a_training_can_grow_but_not_change(cli, refused, tiny, tmp_path, brief_judge):
    cli("train", "generator", *tiny, "--kimg", 0.032)
    before = snapshot("out")
    assert "batch is 16 there, not 8" in refused("train", "generator", *tiny, "--batch", 8)
    other = write_idx(tmp_path / "other", *bars(30))
    assert "other ones" in refused("train", "generator", *tiny, "--data", other)
    assert snapshot("out") == before
    longer = cli("train", "generator", *tiny, "--kimg", 0.064, "--json")
    assert json.loads(longer.stdout)["images_shown"] == 64
    assert (
        Path("out/generator-000000032.safetensors").read_bytes()
        == before[Path("generator.safetensors")]
    )


def test_a_training_can_be_paused_and_shortened(cli, refused, tiny, brief_judge):
    def train(*flags):
        result = cli("train", "generator", *tiny, *flags, "--json")
        return json.loads(result.stdout), result.stderr

    paused, _ = train("--kimg", 1000, "--minutes", 1e-9)
    assert (paused["is_finished"], paused["images_shown"]) == (False, 16)
    shorter, said = train("--kimg", 0.048)
    assert (shorter["is_finished"], shorter["images_shown"]) == (True, 48)
    assert "kimg was 1000, and is now 0.048" in said
    finished = Path("out/generator.safetensors").read_bytes()
    assert train("--kimg", 0.016)[0]["images_shown"] == 48  # what was learnt stays
    train("--kimg", 0.064)
    assert Path("out/generator-000000048.safetensors").read_bytes() == finished
    assert "above 0" in refused("train", "generator", *tiny, "--minutes", 0)


def test_gpu_train_fits_its_length_to_its_time(tmp_path, capsys, monkeypatch, brief_judge):
    """The real recipe with tiny networks, and a clock by which a step takes half a minute."""
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *a: steps.append(1) or step(*a))
    clock = SimpleNamespace(monotonic=lambda: 30 * len(steps))
    monkeypatch.setattr("gen_testing.training.generator.time", clock)
    data = write_idx(tmp_path / "data", *bars())
    Path("c.toml").write_text(
        'base = "cifar10-gpu"\n[data]\nclass_names = ["0", "1"]\nimage_size = 8\n'
        "[train.generator]\nchannel_max = 4\ndiscriminator_width = 4\nbatch = 8"
    )
    flags = f"--data {data} --config c.toml --device cpu --out out --minutes 12 --piece 5"
    said = []
    while "Done" not in "".join(said) and len(said) < 20:
        gpu_train.main(flags.split())
        said.append(capsys.readouterr().out)
    assert "next piece" in said[0] and "Done" in said[-1]
    state = read_state(Path("out/generator-state.safetensors")).metadata
    assert state["config"]["train"]["generator"]["kimg"] <= (state["steps_done"] + 1) * 8 / 1000
    assert json.loads(Path("out/time.json").read_text())["minutes"] == pytest.approx(12, abs=0.5)


def test_the_generator_of_gpu_train_is_under_15_mb():
    config = TrainConfig(**read_config("cifar10-gpu")["train"]["generator"])
    save_generator(Trainer(config, 10, 32, 3, torch.device("cpu")).average, "g.safetensors")
    assert 13e6 < Path("g.safetensors").stat().st_size <= 15e6


def test_names_in_another_order_than_the_generators_are_refused(cli, refused, tiny):
    cli("train", "generator", *tiny, "--kimg", 0.016)
    Path("c.toml").write_text('data.class_names = ["1", "0"]')
    assert "in another order" in refused(
        "sample", "--config", "c.toml", "--generator", "out/generator.safetensors"
    )


def test_bad_data_is_refused_before_a_folder_is_made(refused, tmp_path):
    images, labels = bars()
    one = write_idx(tmp_path / "one", images, labels * 0)
    assert "only the class '0'" in refused("train", "generator", "--data", one)
    two = write_idx(tmp_path / "two", images, labels)
    assert "no image of the class '2'" in refused(
        "train", "classifier", "--config", "mnist", "--data", two
    )
    assert "--size 4 to" in refused("train", "generator", "--data", two, "--size", 3)
    assert "--data" in refused("train", "generator")
    assert not Path("training").exists()


def test_divergence_stops_the_training(refused, tiny):
    Path("tiny.toml").write_text(Path("tiny.toml").read_text().replace("0.01", "1e30"))
    assert "diverged" in refused("train", "generator", *tiny, "--kimg", 1)


def test_each_epoch_shows_every_image_once_in_a_new_order():
    rows = np.concatenate([batch_rows(10, 4, 0, number) for number in range(5)]).tolist()
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert rows[:10] != rows[10:]


@pytest.mark.parametrize("size", [16, 40, 256])
def test_any_size_trains_with_the_cpu_preset_and_is_drawn_again(cli, size, brief_judge):
    images, labels = bars(8, size)
    np.savez(
        "d.npz",
        images=np.stack([images, images, 255 - images], 3),
        labels=np.array(["b", "a"])[labels],
    )
    cli("train", "generator", "--data", "d.npz", "--kimg", 0.008, "--batch", 4, "--device", "cpu")
    cli("train", "classifier", "--data", "d.npz", "--epochs", 1, "--batch", 4, "--device", "cpu")
    file = Path("training/d/generator.safetensors")
    assert gen_testing.sample(generator=file, seeds=0)["images"].shape == (
        2,
        size,
        size,
        3,
    )
    assert read_data_info(file)["class_names"] == ["a", "b"]


def test_the_gpu_preset_takes_a_step(cli, tmp_path, brief_judge):
    data = write_idx(tmp_path / "bars", *bars(8, 8))
    flags = "--data", data, "--kimg", 0.002, "--batch", 2, "--device", "cpu"
    cli("train", "generator", "--config", "gpu", *flags)
    assert load_generator("training/gpu/generator.safetensors").w_dim == 512


def test_bfloat16_gives_the_gradients_of_float32():
    def gradient(precision):
        train_config = TrainConfig(**TINY, precision=precision, augment=(), r1_gamma=0)
        trainer = Trainer(train_config, 2, 8, 1, torch.device("cpu"))
        images, labels = map(torch.from_numpy, bars(16))
        trainer.step(0, images[:, None], labels)
        return torch.cat([p.grad.flatten() for p in trainer.discriminator.parameters()])

    assert 0.98 < torch.cosine_similarity(gradient("float32"), gradient("bfloat16"), 0) < 1 - 1e-6


def test_the_deviation_within_classes_sees_a_collapse():
    c = torch.eye(3)[[0, 0, 1, 1, 2]]
    x = torch.tensor([5.0, 5, 1, 3, 9]).reshape(5, 1, 1, 1).expand(5, 2, 4, 4)
    seen = append_class_deviation(x, c)[:, 2, 0, 0]
    torch.testing.assert_close(seen, torch.tensor([0.0, 0, 1, 1, 0]), atol=1e-3, rtol=0)


def test_shifting_moves_whole_images():
    images = torch.zeros(200, 3, 9, 9)
    images[:, :, 4, 4] = torch.tensor([1.0, 2, 3])
    moved = random_shift(images, 1)
    assert (moved.sum(dim=(2, 3)) == torch.tensor([1, 2, 3])).all()
    assert moved.sum(dim=(0, 1)).nonzero().tolist() == [
        [y, x] for y in (3, 4, 5) for x in (3, 4, 5)
    ]


def test_fine_tuning_starts_from_the_checkpoint_and_resumes(
    cli, refused, tiny, tmp_path, brief_judge
):
    cli("train", "generator", *tiny, "--kimg", 0.16)
    images, labels = bars(size=12)
    labels[:9] = 2
    three = write_idx(tmp_path / "three", images, labels)
    Path("tiny.toml").write_text(
        "[train.generator]\nrate = 1e-6\ndiscriminator_width = 16\nbatch = 8"
    )
    flags = "train", "generator", "--config", "tiny.toml", "--data", three, "--out", "tuned"
    cli(*flags, "--from", "out/generator.safetensors", "--kimg", 0.008)
    assert "Resuming" in cli("train", "generator", "--out", "tuned", "--kimg", 0.016).stderr

    before, after = (
        read_state(Path(n, "generator-state.safetensors")).tensors for n in ("out", "tuned")
    )
    assert after["model/generator.mapping.embed.weight"].shape == (8, 3)
    for old, new in (
        ("average.synthesis.b8.conv1", "generator.synthesis.b8.conv1"),
        ("discriminator.fc",) * 2,
    ):
        torch.testing.assert_close(
            after[f"model/{new}.weight"], before[f"model/{old}.weight"], atol=1e-4, rtol=0
        )
    other = nvidia_pickles.write(tmp_path / "g.pkl", Generator(4, 3, 4, 8, 1, channel_max=2))
    assert "did not start from that" in refused(*flags, "--from", other, "--kimg", 0.016)
    assert "contradicts" in refused(*flags, "--from", other, "--size", 16)


def test_fine_tuning_takes_both_networks_from_an_nvidia_pickle(cli, shared, tmp_path, brief_judge):
    data = write_idx(tmp_path / "bars", *bars(8))
    file = next(
        f for f in sorted(shared.glob("reference/*.npz")) if "d_logit" in np.load(f)
    ).with_suffix(".pkl")
    flags = "--data", data, "--kimg", 0.004, "--batch", 4, "--out", "out", "--device", "cpu"
    cli("train", "generator", *flags, "--from", file)
    tuned = read_state(Path("out/generator-state.safetensors")).tensors
    torch.testing.assert_close(
        tuned["model/discriminator.b4.fc.weight"],
        load_discriminator(file).b4.fc.weight,
        atol=0.01,
        rtol=0,
    )


def test_an_unconditional_discriminator_gains_a_projection_for_the_classes(
    cli, shared, tmp_path, brief_judge
):
    file = shared / "reference/ada_rgb64_unconditional_resnet.pkl"
    data = write_idx(tmp_path / "bars", *bars(8))
    flags = "--data", data, "--kimg", 0.004, "--batch", 4, "--out", "out", "--device", "cpu"
    cli("train", "generator", *flags, "--from", file)
    tuned = read_state(Path("out/generator-state.safetensors")).tensors
    outputs, width = tuned["model/discriminator.b4.out.weight"].shape
    assert outputs == width == len(load_discriminator(file).b4.fc.weight) > 1
    assert tuned["model/class_head.weight"].shape == (2, width)


def test_the_truncation_centre_is_the_saved_generators_own_mean(cli, tiny):
    cli("train", "generator", *tiny, "--kimg", 0.16)
    generator = load_generator(file := Path("out/generator.safetensors"))
    torch.manual_seed(0)
    w = generator.mapping(torch.randn(6000, generator.z_dim), torch.eye(2).repeat(3000, 1))[:, 0]
    spread = (w - w.mean(dim=0)).norm(dim=1).mean()
    assert (generator.mapping.w_avg - w.mean(dim=0)).norm() < 0.04 * spread

    # Runs know a generator by its hash, so a finished one stays, whatever its centre.
    generator.mapping.w_avg.zero_()
    save_with_metadata(generator, file, data=read_data_info(file))
    before = file.read_bytes()
    cli("train", "generator", "--out", "out")
    assert file.read_bytes() == before


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def torchrun(*arguments):
    place = "--master-addr=127.0.0.1", f"--master-port={find_free_port()}"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place]
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_train_one_generator(tiny):
    Path("both.py").write_text(
        "import os, sys\n"
        "from gen_testing.cli import main\n"
        "from stylegan2_ada.training_loop import BaseTrainer\n"
        "from safetensors.torch import save_file\n"
        "saving = BaseTrainer.save_state\n"
        "def save_state(self, *given):\n"
        "    own = {k: v.contiguous() for k, v in self.state_dict().items()}\n"
        "    save_file(own, 'rank' + os.environ['RANK'])\n"
        "    saving(self, *given)\n"
        "BaseTrainer.save_state = save_state\n"
        "main()\n"
    )
    done = torchrun("both.py", "train", "generator", *tiny, "--kimg", 0.32, "--json")
    assert json.loads(done.stdout)["images_shown"] == 320
    assert Path("rank0").read_bytes() == Path("rank1").read_bytes()


def fork_rank(rank, port, *command):
    """One of two processes, with the environment that `torchrun` gives it."""
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (place | {"WORLD_SIZE": 2, "RANK": rank, "LOCAL_RANK": rank}).items():
            patch.setenv(name, str(value))
        return forks.fork(forks.command, *command, log=f"log{rank}")


def test_two_processes_train_one_classifier(cli, tiny):
    """With no randomness in a step, two halves of a batch must give what the whole does."""
    Path("tiny.toml").write_text(Path("tiny.toml").read_text() + "[train.classifier]\ndropout = 0")
    command = "train", "classifier", *tiny, "--epochs", 2
    port = find_free_port()
    processes = [fork_rank(rank, port, *command) for rank in range(2)]
    for rank, process in enumerate(processes):
        process.join(300)
        assert process.exitcode == 0, Path(f"log{rank}").read_text()
    cli(*command, "--out", "alone")
    two, one = (
        read_state(Path(n, "classifier-state.safetensors")).tensors for n in ("out", "alone")
    )
    torch.testing.assert_close(two, one, atol=2e-4, rtol=0)


def test_a_resumed_referee_equals_an_uninterrupted_one(tmp_path):
    """Its weights lie in memory with their channels last, unlike a stored state's."""
    spec = RefereeSpec(class_names=("a", "b"), image_size=8, channels=1, width=2)
    whole, resumed = (
        RefereeTrainer(RefereeTrainConfig(), spec, 4, torch.device("cpu")) for _ in "ab"
    )
    batch = torch.arange(16 * 64).reshape(16, 1, 8, 8).byte(), torch.arange(16) % 2
    whole.step(0, *batch)
    whole.save_state(tmp_path / "state", {})
    resumed.load_state(read_state(tmp_path / "state"))
    for trainer in (whole, resumed):
        trainer.step(1, *batch)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
