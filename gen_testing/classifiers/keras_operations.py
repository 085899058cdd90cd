"""Convert arithmetic outside layers in an .h5 file, such as that of `preprocess_input`.

Each operation is rewritten as Keras 3 describes it in a .keras file. An operation is only ever
looked up in the table below or among Keras's own, so a file cannot name other code.
"""

from typing import Any

import keras

Config = dict[str, Any]

# Keras's operation for each of TensorFlow's, as TFOpLambda and as TensorFlowOpLayer name them.
_BINARY = {
    "Add": ("math.add", "__operators__.add", "nn.bias_add", "Add", "AddV2", "BiasAdd"),
    "Subtract": ("math.subtract", "Sub"),
    "Multiply": ("math.multiply", "Mul"),
    "TrueDivide": ("math.truediv", "math.divide", "RealDiv"),
    "Maximum": ("math.maximum", "Maximum"),
    "Minimum": ("math.minimum", "Minimum"),
}
_UNARY = {
    "Relu": ("nn.relu", "Relu"),
    "Relu6": ("nn.relu6", "Relu6"),
    "Sigmoid": ("math.sigmoid", "Sigmoid"),
    "Silu": ("nn.silu",),
    "Softmax": ("nn.softmax", "Softmax"),
    "Tanh": ("math.tanh", "Tanh"),
}
_ELLIPSIS = {"class_name": "__ellipsis__", "config": {}}
_REVERSED_CHANNELS = [{"class_name": "__ellipsis__"}, {"start": None, "stop": None, "step": -1}]


def mark_as_operation(layer: Config) -> bool:
    """Set the module of the Keras operation with this name, and return whether one exists."""
    operations = keras.Operation.__subclasses__()
    for operation in operations:
        if operation.__module__.startswith("keras.") and not issubclass(operation, keras.Layer):
            if operation.__name__ == layer["class_name"]:
                layer["module"], layer["registered_name"] = operation.__module__, operation.__name__
                return True
            operations += operation.__subclasses__()
    return False


def convert_indexing(layer: Config) -> None:
    """Spell out the `...` in Keras 3's `x[..., 2]`, which it cannot read back from an .h5 file."""
    for node in layer["inbound_nodes"] if layer["class_name"] == "GetItem" else ():
        tensor, key = node["args"]
        if not isinstance(key, list) or _ELLIPSIS not in key:
            continue
        if key == [_ELLIPSIS, _slice(step=-1)]:  # torch has no negative steps
            layer["class_name"], node["args"] = "Flip", [tensor]
            layer["config"]["axis"] = -1
            mark_as_operation(layer)
        else:
            place, indexed = key.index(_ELLIPSIS), len(key) - 1 - key.count(None)
            key[place : place + 1] = [_slice()] * (len(tensor["config"]["shape"]) - indexed)


def _slice(step: int | None = None) -> Config:
    return {"class_name": "__slice__", "config": {"start": None, "stop": None, "step": step}}


def convert_tensorflow_operation(layer: Config) -> None:
    """Replace a layer that tf.keras made for a TensorFlow function. Leave any other alone."""
    if layer["class_name"] in ("TFOpLambda", "SlicingOpLambda"):
        name = layer["config"]["function"]
        calls = [_read_lambda_call(node) for node in layer["inbound_nodes"]]
    elif layer["class_name"] == "TensorFlowOpLayer":
        name = layer["config"]["node_def"]["op"]
        calls = [_read_graph_call(node, layer["config"]) for node in layer["inbound_nodes"]]
    else:
        return
    kind, settings, count = _choose_operation(name, *calls[0])
    layer["class_name"], layer["config"] = kind, {"name": layer["name"], **settings}
    layer["inbound_nodes"] = [
        {"args": list(map(_serialize, [*args, *kwargs.values()][:count])), "kwargs": {}}
        for args, kwargs in calls
    ]
    mark_as_operation(layer)


def _choose_operation(name: str, args: list[Any], kwargs: Config) -> tuple[str, Config, int]:
    """Return the matching Keras operation, its settings, and its number of operands."""
    for count, table in ((1, _UNARY), (2, _BINARY)):
        for kind, names in table.items():
            if name in names and len(args) + len(kwargs) == count:
                return kind, {}, count
    if name == "cast":
        return "Cast", {"dtype": kwargs["dtype"]}, 1
    if name == "nn.softmax":
        return "Softmax", {"axis": kwargs["axis"]}, 1
    if name == "math.reduce_mean":
        return "Mean", {key: kwargs[key] for key in ("axis", "keepdims") if key in kwargs}, 1
    if name == "__operators__.getitem" and kwargs == {"slice_spec": _REVERSED_CHANNELS}:
        return "Flip", {"axis": -1}, 1
    if name == "StridedSlice" and args[1:] == [[0, 0], [0, 0], [1, -1]]:  # x[..., ::-1]
        return "Flip", {"axis": -1}, 1
    raise ValueError(f"it calls TensorFlow's {name} in a way that is not supported")


def _read_lambda_call(node: list[Any]) -> tuple[list[Any], Config]:
    """Parse a call: [layer, call, output, keywords], or with a constant in place of the output."""
    node = node[0] if len(node) == 1 else node
    if not isinstance(node[0], str):
        raise ValueError("it calls a TensorFlow function on a list of tensors")
    first = node[2] if node[0] == "_CONSTANT_VALUE" else node[:3]
    kwargs = {
        key: value["items"] if isinstance(value, dict) and "items" in value else value
        for key, value in (node[3] if len(node) > 3 else {}).items()
        if key != "name" and value is not None and (key, value) != ("data_format", "NHWC")
    }
    return [first], kwargs


def _read_graph_call(node: list[Any], config: Config) -> tuple[list[Any], Config]:
    args = [reference[:3] for reference in node]
    for place in sorted(config.get("constants", {}), key=int):
        args.insert(int(place), config["constants"][place])
    return args, {}


def _serialize(operand: Any) -> Any:
    if not isinstance(operand, list):
        return operand
    if operand and isinstance(operand[0], str):  # Keras takes the shape from the layer it names
        config = {"shape": [], "dtype": "float32", "keras_history": operand[:3]}
        return {"class_name": "__keras_tensor__", "config": config}
    return {"class_name": "__numpy__", "config": {"value": operand, "dtype": "float32"}}
