from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import gen_testing
from gen_testing import InputError
from gen_testing.datasets import read_dataset
from gen_testing.models.classifier import Classifier
from gen_testing.models.live_adapter import LiveAdapter
from gen_testing.models.onnx_adapter import OnnxAdapter
from gen_testing.training.classifier import lenet, to_onnx
from tests import planted
from tests.helpers import candidates

PIXELS = np.random.RandomState(0).randint(0, 256, (7, 8, 8, 3), dtype=np.uint8)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return lenet(3, 8, 4, dropout=0.5).eval()


def expected(network):
    return network(torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255).softmax(dim=1).detach()


def check(adapter, network):
    found = Classifier(adapter, 4).probabilities(PIXELS)
    np.testing.assert_allclose(found, expected(network), atol=1e-6)


@pytest.mark.parametrize("head", [torch.nn.Identity(), torch.nn.Softmax(1), torch.nn.LogSoftmax(1)])
def test_logits_probabilities_and_their_logarithms_agree(network, head):
    Path("m.onnx").write_bytes(to_onnx(torch.nn.Sequential(network, head).eval(), 3, 8))
    check(OnnxAdapter(Path("m.onnx")), network)


@pytest.mark.parametrize("batch", [1, 3, 16])
def test_a_fixed_batch_size_is_served(network, batch):
    model = onnx.load_model_from_string(to_onnx(network, 3, 8))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, "m.onnx")
    check(OnnxAdapter(Path("m.onnx")), network)


def test_a_batch_of_one_built_into_the_graph_is_served(network):
    class OneAtATime(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images[:1])

    Path("m.onnx").write_bytes(to_onnx(OneAtATime(network).eval(), 3, 8))
    check(OnnxAdapter(Path("m.onnx")), network)


def test_the_output_with_a_score_for_each_class_is_taken(network):
    model = onnx.load_model_from_string(to_onnx(network, 3, 8))
    hidden = onnx.helper.make_tensor_value_info(model.graph.node[-1].input[0], 1, ["batch", 128])
    model.graph.output.insert(0, hidden)
    onnx.save(model, "m.onnx")
    check(OnnxAdapter(Path("m.onnx"), 4), network)


def test_weights_in_a_side_file_are_used_and_hashed(network):
    Path("models").mkdir()
    model = onnx.load_model_from_string(to_onnx(network, 3, 8))
    onnx.save(model, "models/m.onnx", save_as_external_data=True, location="m.data")
    adapter = OnnxAdapter(Path("models/m.onnx"))
    check(adapter, network)
    Path("models/m.data").write_bytes(bytes(Path("models/m.data").stat().st_size))
    assert OnnxAdapter(Path("models/m.onnx")).sha256((3, 8, 8)) != adapter.sha256((3, 8, 8))


@pytest.mark.parametrize(
    ("name", "accuracy"), [("mnist_cntk", 0.986), ("mnist_torch_lenet", 0.982)]
)
def test_third_party_classifiers_get_their_stated_accuracy(shared, name, accuracy):
    test = read_dataset(shared / "data/mnist", "test")
    classifier = Classifier(OnnxAdapter(shared / f"classifiers/{name}.onnx"), 10)
    found = (classifier.probabilities(test.images).argmax(axis=1) == test.labels).mean()
    assert found == pytest.approx(accuracy, abs=0.005)


def test_a_live_module_runs_in_eval_mode_and_is_left_as_it_was(network):
    training = lenet(3, 8, 4, dropout=0.5).double()
    training.load_state_dict(network.state_dict())
    check(LiveAdapter(training), network)
    assert all(part.training for part in training.modules())


def test_a_module_a_function_and_a_file_find_the_same_candidates(config):
    def function(images):
        return planted.Classifier()(images).numpy().tolist()

    found = []
    for run, classifier in enumerate([None, planted.Classifier(), function]):
        gen_testing.generate(str(run), config=config, classifier=classifier, probes="first-flip")
        found.append([float(row["psi_flip"]) for row in candidates(str(run))])
    assert np.shape(found) == (3, 24)
    assert np.ptp(found, axis=0).max() < 0.001
    with pytest.raises(InputError, match="the classifier is function"):
        gen_testing.generate("2", classifier=lambda images: 2 * planted.Classifier()(images))
    with pytest.raises(InputError, match="searched with a live model"):
        gen_testing.generate("2")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: torch.full((len(x), 4), torch.nan), "NaN"),
        (lambda x: torch.tensor([[0, 1, torch.inf, 0]] * len(x)), "infinity"),
        (lambda x: torch.zeros(len(x), 5), "scores 5 classes, but the generator has 4"),
        (lambda x: torch.zeros(1, 4), "one score per image and class"),
        (lambda x: torch.zeros(len(x)), "one score per image and class"),
        (lambda x: x, "one score per image and class"),
        (lambda x: x @ torch.ones(5), "failed on images of shape"),
    ],
)
def test_bad_answers_are_named(function, cause):
    with pytest.raises(InputError, match=cause):
        Classifier(LiveAdapter(function), 4).probabilities(PIXELS)


def test_the_logarithm_of_zero_is_a_probability_of_zero():
    certain = Classifier(LiveAdapter(lambda x: torch.eye(4)[[2] * len(x)].log()), 4)
    assert certain.probabilities(PIXELS[:1]).tolist() == [[0, 0, 1, 0]]


def test_a_classifier_that_expects_another_range_is_warned_about(config, capsys):
    def for_0_to_255(images):
        return planted.Classifier()(images / 255)

    gen_testing.generate("run", config=config, classifier=for_0_to_255, probes="first-flip")
    assert "reads only 33% of typical images" in capsys.readouterr().err


def test_a_classifier_that_is_never_sure_is_not_taken_for_robust(cli, config, capsys):
    def timid(images):
        return planted.Classifier()(images).softmax(dim=1) / 10

    gen_testing.generate("run", config=config, classifier=timid, probes="first-flip")
    assert "sure enough of only 0%" in capsys.readouterr().err
    summary = cli("report", "run").stdout
    assert "No seed was accepted" in summary
    assert "--seeds" not in summary


def test_a_state_dict_is_refused(network):
    with pytest.raises(InputError, match="state dict"):
        gen_testing.generate("run", classifier=network.state_dict())
