"""The bundled models, and the whole job with them."""

import tomllib
from functools import cache

import numpy as np
import onnxruntime
import pytest
import torch

import gen_testing
from gen_testing.utils.model_files import locate
from tests.conftest import ROOT, needs_gpu
from tests.support.helpers import accuracy, candidates, read_dataset, saved_images

CLASSIFIER = locate("bundled:mnist-classifier.onnx")


@cache
def samples(preset):
    arrays = gen_testing.sample(config=preset, seeds="0-499" if preset == "mnist" else "0-199")
    return arrays["images"], arrays["classes"]


@pytest.fixture
def real(request, preset):
    if preset == "cifar10":
        return request.getfixturevalue("cifar_test")
    if preset == "mnist":
        return read_dataset(request.getfixturevalue("shared") / "data/mnist", "test")
    return read_dataset(request.getfixturevalue("fashion_mnist"), "test")


def test_the_weights_are_small():
    assert locate("bundled:mnist-generator.safetensors").stat().st_size <= 3_000_000
    assert sum(file.stat().st_size for file in CLASSIFIER.parent.iterdir()) < 40_000_000


def test_the_licence_of_the_borrowed_weights_lies_beside_them_and_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {file for pattern in project["license-files"] for file in ROOT.glob(pattern)}
    licence = CLASSIFIER.with_name("LICENSE-Apache-2.0.txt")
    notice = CLASSIFIER.with_name("NOTICE.txt")
    assert {licence, notice} <= declared
    assert "END OF TERMS AND CONDITIONS" in licence.read_text()
    assert "cifar10-distilled-referee.safetensors" in notice.read_text()


@pytest.mark.parametrize(
    ("preset", "least"), [("mnist", 0.985), ("fashion-mnist", 0.9), ("cifar10", 0.7)]
)
def test_samples_are_read_as_their_class(preset, least):
    assert accuracy(f"bundled:{preset}-classifier.onnx", *samples(preset)) >= least


def test_a_third_party_reads_the_digits_too(shared):
    assert accuracy(shared / "classifiers/mnist_cntk.onnx", *samples("mnist")) >= 0.985


@pytest.mark.parametrize(
    ("preset", "least"), [("mnist", 0.9), ("fashion-mnist", 0.85), ("cifar10", 0.8)]
)
def test_no_class_has_collapsed(preset, least, real):
    for label in range(10):
        spreads = [
            torch.pdist(torch.from_numpy(images[classes == label][:500]).flatten(1).float()).mean()
            for images, classes in (samples(preset), (real.images, real.labels))
        ]
        assert least < spreads[0] / spreads[1] < 1.1


@pytest.mark.parametrize(
    ("preset", "least"), [("mnist", 0.99), ("fashion-mnist", 0.91), ("cifar10", 0.85)]
)
def test_the_classifiers_are_not_weakened(preset, least, real):
    assert accuracy(f"bundled:{preset}-classifier.onnx", real.images, real.labels) >= least


def test_the_cifar_stand_in_says_what_it_is(cli, brief_preflight):
    said = cli("generate", "--config", "cifar10", "--probe", "random", "--seeds", 0).stderr
    assert "low-fidelity stand-in" in said
    assert "--referee text" in said and "cifar10-diffusion" in said


def test_the_default_probes_find_candidates_that_hold_up_from_disk(cli, shared):
    cli("generate", "--seeds", "16,20,25")
    rows, images = candidates("runs/mnist"), saved_images("runs/mnist")
    assert {row["probe"] for row in rows} == {"first-flip", "style-mix", "guided"}

    session = onnxruntime.InferenceSession(CLASSIFIER)
    for row, image in zip(rows, images, strict=True):
        (logits,) = session.run(None, {"image": image[None, None].astype(np.float32) / 255})
        assert logits.argmax() == int(row["predicted"]) != int(row["class"])
    assert np.abs(gen_testing.rerender("runs/mnist")["images"].astype(int) - images).max() <= 1

    # Most seeds give a guided find, and a third party still reads many of those as their class.
    guided = np.array([row["probe"] == "guided" for row in rows])
    labels = np.array([int(row["class"]) for row in rows])[guided]
    assert len(labels) >= 16
    assert accuracy(shared / "classifiers/mnist_cntk.onnx", images[guided], labels) > 1 / 3


def share_accepted(pictures, classes, config):
    pixels = np.clip(pictures, 0, 255).astype(np.uint8)
    return (gen_testing.score(pixels, classes, config=config) > 0.5).mean()


REFEREES = [
    ("mnist", "mnist-referee", 0.97),
    ("fashion-mnist", "fashion-mnist-referee", 0.88),
    ("cifar10", "cifar10-referee", 0.7),
    ("cifar10", "cifar10-distilled-referee", 0.7),
]


@pytest.mark.parametrize(("preset", "name", "least"), REFEREES)
def test_the_referees_know_real_images_from_wrong_classes_and_junk(preset, name, least, real):
    images, labels = real.images[::10], real.labels[::10]
    config = {"base": preset, "referee": {"file": f"bundled:{name}.safetensors"}}
    rng = np.random.RandomState(0)
    some = images[::4]
    shuffled = rng.permutation(some.reshape(len(some), -1).T).T.reshape(some.shape)
    assert share_accepted(images, labels, config) >= least
    assert share_accepted(np.roll(images, (2, -2), axis=(1, 2)), labels, config) >= least - 0.15
    assert share_accepted(images, (labels + 1) % 10, config) < 0.03
    for junk in (rng.randint(0, 256, some.shape), shuffled):
        assert share_accepted(junk, labels[::4], config) < 0.1
    assert share_accepted(np.full(some[:10].shape, 2), np.arange(10), config) == 0


def share_accepted_with_noise(preset, name, real):
    images, labels = real.images[::10], real.labels[::10]
    config = {"base": preset, "referee": {"file": f"bundled:{name}.safetensors"}}
    noise = np.random.RandomState(0).normal(0, 12, images.shape)
    noisy = np.roll(images, (2, -2), axis=(1, 2)) + noise
    return share_accepted(noisy, labels, config)


@pytest.mark.parametrize(("preset", "name", "least"), REFEREES[:3])
def test_the_referees_accept_real_images_with_noise(preset, name, least, real):
    assert share_accepted_with_noise(preset, name, real) >= least - 0.15


def test_the_distilled_referee_rejects_noise_as_its_card_says(cifar_test):
    assert (
        0.3 < share_accepted_with_noise("cifar10", "cifar10-distilled-referee", cifar_test) < 0.55
    )


@needs_gpu
def test_a_gpu_renders_as_the_cpu_does():
    on_gpu, on_cpu = (gen_testing.sample(device=name)["images"] for name in ("cuda", "cpu"))
    assert np.abs(on_gpu.astype(int) - on_cpu).max() <= 1
