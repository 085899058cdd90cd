"""Models whose input shape, batch size, side files or scores are out of the ordinary."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import gen_testing
from gen_testing import InputError
from gen_testing.classifiers.preprocessing import declared_image_shape
from gen_testing.training.networks import to_onnx
from tests.support import planted
from tests.support.helpers import classifier_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
PIXELS = np.random.RandomState(0).randint(0, 256, (11, 6, 6, 1), dtype=np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


def linear(labels=5):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(36, labels)).eval().requires_grad_(False)
    network[1].weight *= 6
    return network


def check(model, labels=5, atol=1e-5, **options):
    classifier = classifier_of(model, labels, PIXELS, **options)
    wanted = linear(labels)(IMAGES).softmax(1)
    np.testing.assert_allclose(classifier.probabilities(PIXELS), wanted, atol=atol)
    np.testing.assert_allclose(classifier.probabilities(PIXELS[:1]), wanted[:1], atol=atol)
    return classifier


def quantise(logits):
    return (logits.softmax(1) * 256).round().clamp(max=255)


@pytest.mark.parametrize("labels", [2, 5, 100])
@pytest.mark.parametrize(
    ("head", "kind", "atol"),
    [
        (lambda x: quantise(x).byte(), "uint8-probabilities", 1 / 256),
        (lambda x: (quantise(x) - 128).char(), "int8-probabilities", 1 / 256),
        (lambda x: (x - 3).sigmoid(), "sigmoids", 1e-5),
        (lambda x: 100 * x.softmax(1), "proportions", 1e-5),
    ],
)
def test_scores_that_do_not_sum_to_one_are_not_always_logits(head, kind, atol, labels):
    network = linear(labels)
    classifier = check(lambda images: head(network(images)), labels, atol)
    assert classifier.options.outputs == kind
    assert f'classifier.outputs = "{kind}"' in classifier.adapter.caveat
    assert classifier.has_gradients(PIXELS) == ("int8" not in kind)
    logs = classifier.log_probabilities(IMAGES * 255)
    found = classifier.probabilities(PIXELS)
    np.testing.assert_allclose(logs.exp(), found / found.sum(1, keepdims=True), atol=1e-5)


def test_a_dequantised_softmax_over_many_labels_is_not_taken_for_sigmoids():
    network = linear(300)
    classifier = check(lambda images: quantise(network(images)) / 256, 300, atol=1 / 256)
    assert classifier.options.outputs == "probabilities"


def test_sigmoids_that_sum_to_one_on_clear_images_are_recognised():
    clear = np.uint8([0, 255] * 4).reshape(-1, 1, 1, 1).repeat(6, 1).repeat(6, 2)

    def model(images):
        level = images.mean(dim=(1, 2, 3))
        return torch.stack([10 - 40 * level, 40 * level - 30], dim=1).sigmoid()

    assert classifier_of(model, 2, clear).options.outputs == "sigmoids"


@pytest.mark.parametrize(
    ("head", "warning"),
    [(torch.clone, None), (lambda x: x + 50, "never negative"), (lambda x: x.softmax(1), None)],
)
def test_logits_and_probabilities_are_read_as_such(head, warning):
    network = linear()
    caveat = check(lambda images: head(network(images))).adapter.caveat
    assert warning in caveat if warning else caveat is None


def sigmoids(images):
    return (planted.Classifier()(images) / 20).sigmoid()


def test_the_guess_is_reported_and_a_run_keeps_the_reading_that_it_stored(config):
    flags = {"classifier": sigmoids, "probes": "random", "quiet": True}
    gen_testing.generate("guessed", config=config, seeds=0, **flags)
    gen_testing.report("guessed", offline=True)
    assert "a sigmoid for each class" in Path("guessed/report.html").read_text("utf-8")

    settings = {"base": str(config), "classifier": {"outputs": "logits"}}
    gen_testing.generate("stored", config=settings, seeds=0, **flags)
    gen_testing.generate("stored", seeds=1, **flags)
    gen_testing.report("stored", offline=True)
    assert "returns logits" in Path("stored/report.html").read_text("utf-8")


@pytest.mark.parametrize("shape", [(1, 36, 1), (1, 1, 36), (2, 1, 1, 36), (1, 1, 1, 6, 6)])
def test_spare_axes_in_the_input_are_filled_in(shape):
    torch.onnx.export(linear(), (torch.zeros(shape),), "m.onnx", dynamo=False)
    check("m.onnx")
    assert declared_image_shape(shape[1:]) == (1, 6, 6)


@pytest.mark.parametrize("limits", [{"max": 4}, {"min": 3, "max": 4}, {"min": 8}])
def test_the_limits_on_an_exports_batch_are_kept(limits):
    shapes = [{0: torch.export.Dim("batch", **limits)}]
    example = torch.zeros(limits.get("min", 3), 1, 6, 6)
    torch.export.save(torch.export.export(linear(), (example,), dynamic_shapes=shapes), "m.pt2")
    classifier = check("m.pt2")
    assert classifier.has_gradients(PIXELS)
    assert classifier.batch_size(32) == limits.get("max", 32)


def save_with_side_file():
    Path("snapshot").mkdir()
    model = onnx.load_model_from_string(to_onnx(linear(), 1, 6))
    side = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    onnx.save(model, "snapshot/m.onnx", **side)
    return "snapshot/m.onnx"


def test_a_model_and_its_side_file_may_be_links():
    file = save_with_side_file()
    whole = onnx.load(file).SerializeToString()
    Path("blobs").mkdir()
    for number, path in enumerate(list(Path("snapshot").iterdir())):
        path.rename(f"blobs/{number}")
        path.symlink_to(f"../blobs/{number}")
    assert check(file).adapter.onnx() == whole  # so stored hashes hold


def test_a_side_file_that_is_short_missing_or_elsewhere_is_named():
    file = save_with_side_file()
    Path("snapshot/m.data").rename("m.data")
    with pytest.raises(InputError, match=r"m\.data is missing"):
        check(file)
    Path("snapshot/m.data").write_bytes(b"1234")
    with pytest.raises(InputError, match=r"m\.data is too short"):
        check(file)
    Path(file).write_bytes(Path(file).read_bytes().replace(b"m.data", b"../m.d"))
    with pytest.raises(InputError, match="outside its folder"):
        check(file)
