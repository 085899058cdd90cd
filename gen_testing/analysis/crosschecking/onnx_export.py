"""Export a classifier to ONNX, if it can be traced."""

import copy
import io
import sys
import warnings
from contextlib import redirect_stdout

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.outputs import named_outputs


def can_compile(adapter: Adapter) -> bool:
    """Return whether torch.compile takes the module itself. TorchScript and Keras need export."""
    module = adapter.module
    is_keras = any(kind.__module__.startswith("keras") for kind in type(module).__mro__)
    return module is not None and not isinstance(module, torch.jit.ScriptModule) and not is_keras


class _OneOutput(torch.nn.Module):
    def __init__(self, adapter: Adapter, output: str) -> None:
        super().__init__()
        self._adapter, self._output, self.inner = adapter, output, adapter.module
        self.training = False

    def train(self, mode: bool = True) -> "_OneOutput":
        return self  # the adapter sets the mode, and the exporter must leave it alone

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = named_outputs(self._adapter.trace(batch))[self._output]
        return scores


def export_onnx(classifier: Classifier, shape: tuple[int, ...]) -> bytes:
    adapter = classifier.adapter
    if content := adapter.onnx():
        return content
    module: torch.nn.Module = _OneOutput(adapter, classifier.output)
    if isinstance(adapter.module, torch.jit.ScriptModule):  # which cannot be traced from outside
        module = copy.deepcopy(adapter.module).eval()
    example, file = torch.ones(shape, dtype=getattr(torch, adapter.dtype.name)), io.BytesIO()
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr), torch.no_grad():
        torch.onnx.export(module, (example,), file, opset_version=17, dynamo=False)  # type: ignore[arg-type]
    return file.getvalue()
