"""The bundled MNIST models, and the whole job with them."""

import numpy as np
import onnxruntime
import pytest
import torch

import gen_testing
from gen_testing.data.source import read_dataset
from gen_testing.models.classifier import Classifier
from gen_testing.models.files import locate
from gen_testing.models.onnx_adapter import OnnxAdapter
from tests.helpers import candidates, saved_images

CLASSIFIER = locate("bundled:mnist-classifier.onnx")


@pytest.fixture(scope="module")
def samples():
    return gen_testing.sample(seeds="0-499")


def share_read(file, images, labels):
    predicted = Classifier(OnnxAdapter(file), 10).probabilities(images.reshape(-1, 28, 28, 1))
    return (predicted.argmax(axis=1) == labels).mean()


def test_the_generator_is_small_and_its_samples_are_read_as_their_class(samples):
    assert locate("bundled:mnist-generator.safetensors").stat().st_size <= 3_000_000
    assert share_read(CLASSIFIER, samples["images"], samples["classes"]) >= 0.985


def test_a_third_party_reads_them_too(samples, shared):
    file = shared / "classifiers/mnist_cntk.onnx"
    assert share_read(file, samples["images"], samples["classes"]) >= 0.985


def test_no_class_has_collapsed(samples, shared):
    real = read_dataset(shared / "data/mnist", "test")
    for label in range(10):
        spreads = [
            torch.pdist(torch.from_numpy(images[:500]).flatten(1).float()).mean()
            for images in (
                samples["images"][samples["classes"] == label],
                real.images[real.labels == label],
            )
        ]
        assert 0.9 < spreads[0] / spreads[1] < 1.1


def test_the_classifier_is_not_weakened(shared):
    test = read_dataset(shared / "data/mnist", "test")
    assert share_read(CLASSIFIER, test.images, test.labels) >= 0.99


def test_both_probes_find_candidates_that_hold_up_from_disk(cli):
    cli("generate", "--seeds", "0-9")
    rows, images = candidates("runs/mnist"), saved_images("runs/mnist")
    assert {row["probe"] for row in rows} == {"first-flip", "style-mix"}

    session = onnxruntime.InferenceSession(CLASSIFIER)
    for row, image in zip(rows, images, strict=True):
        (logits,) = session.run(None, {"image": image[None, None].astype(np.float32) / 255})
        assert logits.argmax() == int(row["predicted"]) != int(row["class"])
        (again,) = gen_testing.rerender("runs/mnist", row["id"])["images"]
        assert np.abs(again.astype(int) - image).max() <= 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card")
def test_a_card_renders_as_the_cpu_does():
    on_card, on_cpu = (gen_testing.sample(device=name)["images"] for name in ("cuda", "cpu"))
    assert np.abs(on_card.astype(int) - on_cpu).max() <= 1
