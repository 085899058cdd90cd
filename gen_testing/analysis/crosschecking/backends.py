"""The ways to run one classifier, and what they answer."""

import importlib.util
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.crosschecking import runtimes
from gen_testing.analysis.crosschecking.graph import Graph
from gen_testing.analysis.crosschecking.oracles import Outputs
from gen_testing.analysis.crosschecking.workers import Answer, Worker
from gen_testing.analysis.inputs import Model
from gen_testing.classifiers.specs import short_name
from gen_testing.errors import InputError, one_line
from gen_testing.images import Pixels

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_BATCH_FLOATS, _MOST_IN_BATCH = 2**19, 32
NO_OPENVINO = "it needs the extra 'openvino'; in a checkout, pip install -e '.[openvino]'"


class Feed:
    """From pixels to a classifier's batches, and from its output to probabilities."""

    def __init__(self, classifier: "Classifier", pixels: Pixels) -> None:
        self.classifier, fed = classifier, classifier.preprocess(pixels[:1])
        usual = min(max(_BATCH_FLOATS // fed.size, 1), _MOST_IN_BATCH, len(pixels))
        self.shape = classifier.batch_size(usual), *fed.shape[1:]

    def batches(self, pixels: Pixels) -> list[NDArray[Any]]:
        """All of one size: the last is filled up with repeats."""
        size = self.shape[0]
        parts = (pixels[at : at + size] for at in range(0, len(pixels), size))
        return [self.classifier.preprocess(np.resize(p, (size, *pixels.shape[1:]))) for p in parts]

    def outputs(self, output: NDArray[Any], count: int) -> Outputs:
        raw = output.reshape(-(-count // self.shape[0]) * self.shape[0], -1)[:count]
        with np.errstate(all="ignore"):
            return Outputs(raw, self.classifier.from_scores(raw.astype(np.float64)))


class Entrant(NamedTuple):
    name: str
    feed: Feed
    runtime: runtimes.Runtime
    model: Any  # what the runtime takes
    graph: Graph | None  # the same as layers, if there is a way to them
    on_graphs: runtimes.Runtime  # what runs those
    is_copy: bool = False

    def with_graph(self, graph: Graph) -> "Entrant":
        return self._replace(runtime=self.on_graphs, model=graph.content, graph=graph)


class Workers:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._by_name: dict[str, Worker] = {}

    def run(
        self, entrant: Entrant, batches: list[NDArray[Any]], part: bytes | None = None
    ) -> Answer:
        """The entrant's model or, in its runtime, part of a graph."""
        worker = self._by_name.setdefault(entrant.name, Worker(self.timeout))
        if part is None:
            return worker.run(entrant.runtime, entrant.model, batches)
        return worker.run(entrant.on_graphs, part, batches)

    def close(self) -> None:
        for worker in self._by_name.values():
            worker.close()


def lineup(model: Model, feed: Feed, names: Sequence[str]) -> tuple[list[Entrant], dict[str, str]]:
    """The entrants, with the model's own runtime first, and why the others cannot take part."""
    from gen_testing.analysis.crosschecking.onnx_export import as_onnx, can_compile

    classifier, entrants, absent = feed.classifier, [], {}
    adapter, is_onnx = classifier.adapter, classifier.adapter.onnx() is not None
    try:
        content = as_onnx(classifier, feed.shape)
        graph = Graph.read(content, classifier.output if is_onnx else None, feed.shape)
    except Exception as error:  # the exporter and the user's model may raise anything
        graph, untraced = None, f"the model cannot be traced to ONNX ({one_line(error)})"
    for name in sorted(names, key=lambda name: name != ("onnxruntime" if is_onnx else "pytorch")):
        runtime = runtimes.RUNTIMES[name]
        if name == "openvino" and not importlib.util.find_spec("openvino"):
            absent[name] = NO_OPENVINO
        elif not is_onnx and (
            name == "pytorch" or (name == "torch-compile" and can_compile(adapter))
        ):
            job = _portable(model), classifier.output, name != "pytorch"
            entrants.append(Entrant(name, feed, runtimes.as_loaded, job, graph, runtime))
        elif graph is None:
            absent[name] = untraced
        elif is_onnx and name.startswith("onnxruntime") and _has_one_output(content):
            entrants.append(Entrant(name, feed, runtime, content, graph, runtime))
        else:
            entrants.append(Entrant(name, feed, runtime, graph.content, graph, runtime))
    return entrants, absent


def copy_entrant(model: Model, feed: Feed) -> Entrant:
    classifier, graph = feed.classifier, None
    if content := classifier.adapter.onnx():
        graph = Graph.read(content, classifier.output, feed.shape)
    name, job = short_name(classifier.adapter.name), (_portable(model), classifier.output, False)
    on_graphs = runtimes.onnxruntime_optimised
    return Entrant(f"copy {name}", feed, runtimes.as_loaded, job, graph, on_graphs, is_copy=True)


def _has_one_output(content: bytes) -> bool:
    import onnx

    return len(onnx.load_model_from_string(content).graph.output) == 1


def _portable(model: Model) -> Model:
    try:
        pickle.dumps(model)
    except Exception as error:
        raise InputError(
            f"Each runtime has its own process, and this model cannot be handed to one "
            f"({one_line(error)}). Name it as file.py:attribute."
        ) from error
    return model
