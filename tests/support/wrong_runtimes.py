"""Runtimes with planted faults. Each imports what it needs, since scripts copy them."""


def averaging(model):
    """Its second MaxPool averages."""
    import onnx
    import onnxruntime

    parsed = onnx.load_model_from_string(model)
    for node in parsed.graph.node:
        if node.op_type == "MaxPool" and node.name.startswith("/5/"):
            kept = [item for item in node.attribute if item.name in ("kernel_shape", "strides")]
            node.CopyFrom(onnx.helper.make_node("AveragePool", node.input, node.output))
            node.attribute.extend(kept)
    session = onnxruntime.InferenceSession(parsed.SerializeToString())
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def fusing(model):
    """It drops a Relu after a Gemm, but only where nobody looks at that Gemm."""
    import onnx
    import onnxruntime

    parsed = onnx.load_model_from_string(model)
    hidden = {node.output[0] for node in parsed.graph.node if node.op_type == "Gemm"}
    hidden -= {value.name for value in parsed.graph.output}
    for node in parsed.graph.node:
        if node.op_type == "Relu" and node.input[0] in hidden:
            node.op_type = "Identity"
    session = onnxruntime.InferenceSession(parsed.SerializeToString())
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def rooting(model):
    """Its last Relu is a square root, which gives NaN."""
    import onnx
    import onnxruntime

    parsed = onnx.load_model_from_string(model)
    for node in parsed.graph.node:
        node.op_type = "Sqrt" if node.name == "/8/Relu" else node.op_type
    session = onnxruntime.InferenceSession(parsed.SerializeToString())
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def crashing(model):
    import os
    import signal

    import onnxruntime

    if b"Flatten" in model:
        os.kill(os.getpid(), signal.SIGSEGV)
    session = onnxruntime.InferenceSession(model)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def hanging(model):
    import time

    import onnxruntime

    session = onnxruntime.InferenceSession(model)

    def run(batch):
        time.sleep(1000 * (b"Gemm" in model))
        return session.run(None, {session.get_inputs()[0].name: batch})

    return run


def without_sigmoids(model):
    """Right on any model that has no Tanh and no Sigmoid."""
    import onnx
    import onnxruntime

    parsed = onnx.load_model_from_string(model)
    for node in parsed.graph.node:
        node.op_type = "Softsign" if node.op_type in ("Tanh", "Sigmoid") else node.op_type
    session = onnxruntime.InferenceSession(parsed.SerializeToString())
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def rounding(model):
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(model)

    def run(batch):
        outputs = session.run(None, {session.get_inputs()[0].name: batch})
        return [y * (1 + 1e-5 * np.sin(1e3 * y)) for y in outputs]

    return run
