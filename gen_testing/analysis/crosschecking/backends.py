"""The backends that run one classifier, and the batching of their inputs and outputs."""

import importlib.util
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.crosschecking import runtimes
from gen_testing.analysis.crosschecking.oracles import Outputs
from gen_testing.analysis.crosschecking.workers import RunResult, RuntimeWorker
from gen_testing.analysis.inputs import Model
from gen_testing.classifiers.onnx_graph import Graph
from gen_testing.classifiers.specs import short_name
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_BATCH_FLOATS, _MAX_BATCH = 2**19, 32
NO_OPENVINO = "it needs the extra 'openvino'; in a checkout, pip install -e '.[openvino]'"


class Batcher:
    """Converts pixels to a classifier's batches, and its output to probabilities."""

    def __init__(self, classifier: "Classifier", pixels: Pixels) -> None:
        self.classifier, sample = classifier, classifier.preprocess(pixels[:1])
        batch_size = min(max(_BATCH_FLOATS // sample.size, 1), _MAX_BATCH, len(pixels))
        self.shape = classifier.batch_size(batch_size), *sample.shape[1:]

    def batches(self, pixels: Pixels) -> list[NDArray[Any]]:
        """Return preprocessed batches of equal size. The last is padded with repeats."""
        size = self.shape[0]
        parts = (pixels[at : at + size] for at in range(0, len(pixels), size))
        return [self.classifier.preprocess(np.resize(p, (size, *pixels.shape[1:]))) for p in parts]

    def outputs(self, output: NDArray[Any], count: int) -> Outputs:
        raw = output.reshape(-(-count // self.shape[0]) * self.shape[0], -1)[:count]
        with np.errstate(all="ignore"):
            return Outputs(raw, self.classifier.from_scores(raw.astype(np.float64)))


class Backend(NamedTuple):
    name: str
    batcher: Batcher
    runtime: runtimes.Runtime
    model: Any  # what the runtime takes
    graph: Graph | None  # the model as an ONNX graph, if it can be exported
    graph_runtime: runtimes.Runtime  # runs `graph` and its subgraphs
    is_copy: bool = False

    def with_graph(self, graph: Graph) -> "Backend":
        return self._replace(runtime=self.graph_runtime, model=graph.content, graph=graph)


class BackendWorkers:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._by_name: dict[str, RuntimeWorker] = {}

    def run(
        self, backend: Backend, batches: list[NDArray[Any]], part: bytes | None = None
    ) -> RunResult:
        """Run the backend's model or, if `part` is given, that serialised subgraph."""
        worker = self._by_name.setdefault(backend.name, RuntimeWorker(self.timeout))
        if part is None:
            return worker.run(backend.runtime, backend.model, batches)
        return worker.run(backend.graph_runtime, part, batches)

    def close(self) -> None:
        for worker in self._by_name.values():
            worker.close()


def make_backends(
    model: Model, batcher: Batcher, names: Sequence[str]
) -> tuple[list[Backend], dict[str, str]]:
    """Return the backends, the model's own runtime first, and why any others are unavailable."""
    from gen_testing.analysis.crosschecking.onnx_export import can_compile, export_onnx

    classifier, backends, unavailable = batcher.classifier, [], {}
    adapter, is_onnx = classifier.adapter, classifier.adapter.onnx() is not None
    try:
        content = export_onnx(classifier, batcher.shape)
        graph = Graph.read(content, classifier.output if is_onnx else None, batcher.shape)
    except Exception as error:  # the exporter and the user's model may raise anything
        graph, export_failure = None, f"the model cannot be traced to ONNX ({one_line(error)})"
    for name in sorted(names, key=lambda name: name != ("onnxruntime" if is_onnx else "pytorch")):
        runtime = runtimes.RUNTIMES[name]
        if name == "openvino" and not importlib.util.find_spec("openvino"):
            unavailable[name] = NO_OPENVINO
        elif not is_onnx and (
            name == "pytorch" or (name == "torch-compile" and can_compile(adapter))
        ):
            job = _require_picklable(model), classifier.output, name != "pytorch"
            backends.append(Backend(name, batcher, runtimes.load_classifier, job, graph, runtime))
        elif graph is None:
            unavailable[name] = export_failure
        elif is_onnx and name.startswith("onnxruntime") and _has_one_output(content):
            backends.append(Backend(name, batcher, runtime, content, graph, runtime))
        else:
            backends.append(Backend(name, batcher, runtime, graph.content, graph, runtime))
    return backends, unavailable


def make_copy_backend(model: Model, batcher: Batcher) -> Backend:
    classifier, graph = batcher.classifier, None
    if content := classifier.adapter.onnx():
        graph = Graph.read(content, classifier.output, batcher.shape)
    name = short_name(classifier.adapter.name)
    job = _require_picklable(model), classifier.output, False
    graph_runtime = runtimes.onnxruntime_optimised
    return Backend(
        f"copy {name}", batcher, runtimes.load_classifier, job, graph, graph_runtime, is_copy=True
    )


def _has_one_output(content: bytes) -> bool:
    import onnx

    return len(onnx.load_model_from_string(content).graph.output) == 1


def _require_picklable(model: Model) -> Model:
    try:
        pickle.dumps(model)
    except Exception as error:
        raise InputError(
            f"Each runtime has its own process, and this model cannot be sent to one "
            f"({one_line(error)}). Name it as file.py:attribute."
        ) from error
    return model
