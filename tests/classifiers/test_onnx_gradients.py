"""Gradients of ONNX files, through a translation of their graph into torch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from gen_testing.classifiers import torch_graph
from gen_testing.training.networks import lenet, resnet, to_onnx
from tests.support.helpers import classifier_of

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 1), np.uint8)


def gradient(classifier, pixels=PIXELS):
    images = torch.tensor(pixels).permute(0, 3, 1, 2).float().requires_grad_()
    return torch.autograd.grad(classifier.log_probabilities(images)[:, 1].sum(), images)[0]


def exported(network):
    Path("model.onnx").write_bytes(to_onnx(network.eval(), 1, 16))
    return classifier_of("model.onnx", 3, PIXELS)


@pytest.mark.parametrize("build", [lenet, resnet])
def test_they_are_those_of_the_module(build):
    torch.manual_seed(0)
    network = build(1, 16, 3, 0)
    classifier = exported(network)
    assert classifier.has_gradients(PIXELS)
    expected = gradient(classifier_of(network, 3, PIXELS))
    torch.testing.assert_close(gradient(classifier), expected, atol=1e-7, rtol=1e-3)


def test_a_file_with_a_fixed_batch_of_one_has_them(shared):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 28, 28, 1), np.uint8)
    classifier = classifier_of(str(shared / "classifiers/mnist_cntk.onnx"), 10, pixels)
    assert classifier.has_gradients(pixels)
    found = gradient(classifier, pixels)
    torch.testing.assert_close(found[3:4], gradient(classifier, pixels[3:4]))
    assert found.abs().sum() > 0


def test_an_unknown_operator_means_none():
    class Cumulative(nn.Module):
        def forward(self, images):
            return images.flatten(1).cumsum(1)[:, :3]

    assert not exported(Cumulative()).has_gradients(PIXELS)


def test_a_translation_that_disagrees_with_onnx_runtime_means_none(monkeypatch):
    torch.manual_seed(0)
    network = lenet(1, 16, 3, 0)
    nn.init.normal_(network[-1].weight)
    monkeypatch.setitem(torch_graph._OPERATORS, "Relu", torch_graph._OPERATORS["Sigmoid"])
    assert not exported(network).has_gradients(PIXELS)
