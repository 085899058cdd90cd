"""An ONNX graph as a torch module, for the operators of convolutional networks."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from gen_testing.utils.convolution import convolve

Attributes = dict[str, Any]


class UnsupportedError(Exception):
    """The graph uses an operator that this module lacks, which is not a fault in PyTorch."""


def _apply_padding(a: Attributes, x: Tensor, kernel: list[int], value: float = 0) -> Tensor:
    pads = a.get("pads", [0] * 4)
    if (mode := a.get("auto_pad", b"")).startswith(b"SAME"):
        steps = zip(
            x.shape[2:], kernel, a.get("strides", [1, 1]), a.get("dilations", [1, 1]), strict=True
        )
        totals = [max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in steps]
        pads = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
        pads += [total - before for total, before in zip(totals, pads, strict=True)]
    return functional.pad(x, [pads[1], pads[3], pads[0], pads[2]], value=value) if any(pads) else x


def _conv(a: Attributes, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    x = _apply_padding(a, x, list(w.shape[2:]))
    return functional.conv2d(
        x, w, b, a.get("strides", 1), 0, a.get("dilations", 1), a.get("group", 1)
    )


def _fast_conv(a: Attributes, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    top, left, bottom, right = a.get("pads", [0] * 4)
    is_plain = a.get("group", 1) == 1 and set(a.get("dilations", [1])) == {1}
    if not is_plain or (top, left) != (bottom, right) or a.get("auto_pad", b"").startswith(b"SAME"):
        return _conv(a, x, w, b)
    return convolve(x, w, b, a.get("strides", [1, 1]), [top, left])


def _max_pool(a: Attributes, x: Tensor) -> Tensor:
    x = _apply_padding(a, x, a["kernel_shape"], -math.inf)
    is_ceil = bool(a.get("ceil_mode"))
    steps = a.get("strides", 1), 0, a.get("dilations", 1)
    pooled: Tensor = functional.max_pool2d(x, a["kernel_shape"], *steps, ceil_mode=is_ceil)
    return pooled


def _average_pool(a: Attributes, x: Tensor) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        padded = _apply_padding(a, values, a["kernel_shape"])
        is_ceil = bool(a.get("ceil_mode"))
        return functional.avg_pool2d(padded, a["kernel_shape"], a.get("strides", 1), 0, is_ceil)

    return pool(x) if a.get("count_include_pad") else pool(x) / pool(torch.ones_like(x[:1, :1]))


def _gemm(a: Attributes, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    x = x.T if a.get("transA") else x
    w = w.T if a.get("transB") else w
    y: Tensor = a.get("alpha", 1) * (x @ w)
    return y if b is None else y + a.get("beta", 1) * b


def _pad(a: Attributes, x: Tensor, pads: Any = None, value: Any = None) -> Tensor:
    pads = pads or a["pads"]
    value = a.get("value", 0) if value is None else value
    sides = [pads[axis + after] for axis in reversed(range(x.ndim)) for after in (0, x.ndim)]
    return functional.pad(x, sides, value=value[0] if isinstance(value, list) else value)


def _mean(a: Attributes, x: Tensor, axes: Any = None) -> Tensor:
    return x.mean(axes or a.get("axes"), keepdim=bool(a.get("keepdims", 1)))


def _layer_norm(a: Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    shape = x.shape[a.get("axis", -1) :]
    return functional.layer_norm(x, shape, scale, bias, a.get("epsilon", 1e-5))


def _unsqueeze(a: Attributes, x: Tensor, axes: Any = None) -> Tensor:
    axes = axes or a["axes"]
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def _softmax(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(a: Attributes, x: Tensor) -> Tensor:
        if a["opset"] >= 13:
            return function(x, a.get("axis", -1))
        return function(x.flatten(a.get("axis", 1)), -1).reshape(x.shape)

    return run


def _without_attributes(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": _without_attributes(torch.add),
    "AveragePool": _average_pool,
    "BatchNormalization": lambda a, x, scale, bias, mean, variance: functional.batch_norm(
        x, mean, variance, scale, bias, eps=a.get("epsilon", 1e-5)
    ),
    "Clip": lambda a, x, low=None, high=None: x.clamp(
        a.get("min", -math.inf) if low is None else low,
        a.get("max", math.inf) if high is None else high,
    ),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": _conv,
    "Div": _without_attributes(torch.div),
    "Dropout": lambda a, x, *_: x,
    "Elu": lambda a, x: functional.elu(x, a.get("alpha", 1)),
    "Erf": _without_attributes(torch.erf),
    "Exp": _without_attributes(torch.exp),
    "Flatten": lambda a, x: x.reshape(math.prod(x.shape[: a.get("axis", 1)]), -1),
    "Gelu": lambda a, x: functional.gelu(x, approximate=a.get("approximate", b"none").decode()),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda a, x: x.amax((2, 3), keepdim=True),
    "HardSigmoid": lambda a, x: (a.get("alpha", 0.2) * x + a.get("beta", 0.5)).clamp(0, 1),
    "HardSwish": _without_attributes(functional.hardswish),
    "Identity": lambda a, x: x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda a, x: functional.leaky_relu(x, a.get("alpha", 0.01)),
    "Log": _without_attributes(torch.log),
    "LogSoftmax": _softmax(torch.log_softmax),
    "MatMul": _without_attributes(torch.matmul),
    "MaxPool": _max_pool,
    "Mul": _without_attributes(torch.mul),
    "Pad": _pad,
    "Pow": _without_attributes(torch.pow),
    "PRelu": lambda a, x, slope: torch.where(x < 0, slope * x, x),
    "ReduceMean": _mean,
    "Relu": _without_attributes(torch.relu),
    "Reshape": lambda a, x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Sigmoid": _without_attributes(torch.sigmoid),
    "Softmax": _softmax(torch.softmax),
    "Sqrt": _without_attributes(torch.sqrt),
    "Squeeze": lambda a, x, axes=None: x.squeeze(axes or a.get("axes") or [*range(x.ndim)]),
    "Sub": _without_attributes(torch.sub),
    "Tanh": _without_attributes(torch.tanh),
    "Transpose": lambda a, x: x.permute(a.get("perm") or [*range(x.ndim)][::-1]),
    "Unsqueeze": _unsqueeze,
}
# After their first input, these take numbers instead of tensors.
_TAKE_NUMBERS = ("Clip", "Pad", "ReduceMean", "Reshape", "Squeeze", "Unsqueeze")


class _Step(NamedTuple):
    kind: str
    attributes: Attributes
    inputs: list[str]
    numbers: list[Any]
    output: str


class TorchGraph(torch.nn.Module):
    """Runs an ONNX graph whose constants are all initializers, as they are in a `Graph`."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        model = onnx.load_model_from_string(content)
        graph = model.graph
        opset = next(o.version for o in model.opset_import if not o.domain)
        arrays = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        self._input = next(value.name for value in graph.input if value.name not in arrays)
        self._outputs = [value.name for value in graph.output]
        self._tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        self._operators = _OPERATORS
        self._steps = []
        for node in graph.node:
            a = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            names = list(node.input[: 1 if node.op_type in _TAKE_NUMBERS else None])
            rest = node.input[len(names) :]
            is_supported = (
                len(a.get("kernel_shape", "xy")) == 2 and a.get("mode", b"constant") == b"constant"
            )
            is_known = node.op_type in _OPERATORS and not node.domain and len(rest) <= 2
            if not is_known or not is_supported or set(rest) - {"", *arrays}:
                raise UnsupportedError(f"its {node.op_type} operator is not supported")
            numbers = [arrays[name].tolist() if name else None for name in rest]
            a["opset"] = opset
            self._steps.append(_Step(node.op_type, a, names, numbers, node.output[0]))

    def optimize(self) -> "TorchGraph":
        """Make the graph and its gradient faster on a CPU. Only their rounding changes."""
        for name, tensor in self._tensors.items():
            if tensor.ndim == 4:
                self._tensors[name] = tensor.to(memory_format=torch.channels_last)
        self._operators = _OPERATORS | {"Conv": _fast_conv}
        uses = Counter(self._outputs + [name for step in self._steps for name in step.inputs])
        for place in range(len(self._steps) - 1):
            relu, pool = self._steps[place : place + 2]
            is_pair = (relu.kind, pool.kind) == ("Relu", "MaxPool") and pool.inputs == [relu.output]
            if is_pair and uses[relu.output] == 1:  # pooling first leaves fewer values to rectify
                self._steps[place] = pool._replace(inputs=relu.inputs, output=relu.output)
                self._steps[place + 1] = relu._replace(inputs=pool.inputs, output=pool.output)
        return self

    def forward(self, x: Tensor) -> list[Tensor]:
        values = {**self._tensors, self._input: x}
        for kind, attributes, names, numbers, output in self._steps:
            inputs = [values[name] if name else None for name in names]
            values[output] = self._operators[kind](attributes, *inputs, *numbers)
        return [values[name] for name in self._outputs]


def for_any_batch(graph: TorchGraph, shape: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
    """Return the first output of a graph for input of this shape, for any multiple of its batch.

    Its constants can hold the batch size. Then it runs through vmap, which is slower.
    """

    def run_in_parts(batch: Tensor) -> Tensor:
        parts: Tensor = torch.vmap(graph)(batch.reshape(-1, *shape))[0]
        return parts.flatten(0, 1)

    def run_whole(batch: Tensor) -> Tensor:
        return graph.forward(batch)[0]

    noise = torch.rand(3 * shape[0], *shape[1:], generator=torch.Generator().manual_seed(0))
    with suppress(RuntimeError):
        whole = run_whole(noise)
        in_parts = run_in_parts(noise)
        if whole.shape == in_parts.shape and torch.allclose(whole, in_parts, 1e-4, 1e-5):
            return run_whole
    return run_in_parts


def on_arrays(module: Callable[[Tensor], list[Tensor]]) -> Callable[[Any], list[Any]]:
    @torch.no_grad()
    def run(batch: Any) -> list[Any]:
        return [output.numpy() for output in module(torch.tensor(batch))]

    return run
