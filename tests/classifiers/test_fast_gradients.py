"""The faster forms of small networks give the gradients of the plain ones."""

import io

import pytest
import torch
from torch import nn
from torch.nn import functional

from gen_testing.classifiers.onnx_graph import Graph
from gen_testing.classifiers.torch_graph import TorchGraph, for_any_batch
from gen_testing.utils.convolution import convolve


def find_gradient(function, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x).sin().sum(), x)[0]


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "padding"),
    [(1, (5, 5), (1, 1), (2, 2)), (1, (7, 7), (4, 4), (3, 3)), (3, (4, 2), (2, 3), (0, 1))],
)
def test_a_first_layer_has_the_gradient_of_conv2d(channels, kernel, stride, padding):
    x = torch.randn(3, channels, 14, 17, dtype=torch.float64)
    weight = torch.randn(6, channels, *kernel, dtype=torch.float64)
    layer = weight.to(memory_format=torch.channels_last), weight.sum((1, 2, 3)), stride, padding
    assert "FirstLayer" in convolve(x.clone().requires_grad_(), *layer).grad_fn.name()
    expected = find_gradient(lambda x: functional.conv2d(x, *layer), x)
    torch.testing.assert_close(find_gradient(lambda x: convolve(x, *layer), x), expected)


class Small(nn.Module):
    """Its second rectifier is read twice, so it must stay before its pooling."""

    def __init__(self, flatten):
        super().__init__()
        self.first = nn.Conv2d(1, 4, 3, padding=1)
        self.second = nn.Conv2d(4, 4, 3, padding=1)
        self.flatten = flatten

    def forward(self, x):
        x = self.second(functional.max_pool2d(self.first(x).relu(), 3, 2, 1)).relu()
        return self.flatten(functional.max_pool2d(x, 2) + functional.avg_pool2d(x, 2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("flatten", [lambda x: x.flatten(1), lambda x: x.reshape(1, -1)])
def test_a_graph_takes_any_batch_even_if_it_holds_its_size(flatten):
    model = Small(flatten).requires_grad_(False)
    x = torch.randn(5, 1, 8, 8)
    file = io.BytesIO()
    torch.onnx.export(model, (x[:1],), file, output_names=["y"], dynamo=False)
    graph = TorchGraph(Graph.read(file.getvalue(), "y", (1, 1, 8, 8)).content).optimize()
    run = for_any_batch(graph, (1, 1, 8, 8))

    def one_by_one(x):
        return torch.cat([model(image[None]) for image in x])

    torch.testing.assert_close(run(x), one_by_one(x))
    torch.testing.assert_close(find_gradient(run, x), find_gradient(one_by_one, x))
