"""Turn the layers of an NVIDIA pickle into our networks' arguments and tensors.

Each layer's own attributes and shapes are trusted, never `_init_kwargs`: NVIDIA's two
repositories nest those differently and give them different defaults.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.safe_pickle import Layer, read_pickle

_MAX_LAYERS = 2000  # a 1024-pixel generator has about 80
_MAX_PARTS, _MAX_NAME = 300, 200  # a layer's tensors, and a dotted name's characters

NetworkData = tuple[dict[str, Any], dict[str, Tensor]]


def read_generator(path: Path) -> NetworkData:
    network = _read_network(path, "G_ema")
    synthesis = network["synthesis"]
    if synthesis.get("input") is not None:
        raise CheckpointError(
            f"{path} is an alias-free StyleGAN3 generator, which is not supported. "
            "Use a StyleGAN2 one (--cfg=stylegan2 in the stylegan3 repository)."
        )
    blocks = [block for _, block in _list_children(synthesis)]
    conv = blocks[0]["conv1"]
    arguments = _read_shared_arguments(network) | {
        "z_dim": network["z_dim"],
        "w_dim": network["w_dim"],
        "channels": {block["resolution"]: len(block["conv1"]["weight"]) for block in blocks},
        "architecture": blocks[-1]["architecture"],
        "activation": conv.get("activation", "lrelu"),
        "kernel_size": conv["weight"].shape[-1],
        "use_noise": conv.get("use_noise", True),
    }
    return arguments, _collect_tensors(network, path)


def read_discriminator(path: Path) -> NetworkData:
    network = _read_network(path, "D")
    head = network["b4"]
    deviation = head.get("mbstd")
    channels = {
        block["resolution"]: len(block.get("conv0", head["conv"])["weight"])
        for name, block in _list_children(network)
        if name != "mapping"
    }
    arguments = _read_shared_arguments(network) | {
        "channels": channels,
        "architecture": head["architecture"],
        "activation": head["conv"]["activation"],
        # An unconditional discriminator has one output, which is no projection.
        "projection_width": len(head["out"]["weight"]) if network["c_dim"] else None,
        "mbstd_group": deviation["group_size"] if deviation else None,
        "mbstd_channels": deviation["num_channels"] if deviation else 0,
    }
    return arguments, _collect_tensors(network, path)


def _read_network(path: Path, key: str) -> Layer:
    content = read_pickle(path)
    network = content.get(key) if isinstance(content, dict) else None
    if not isinstance(network, Layer):
        raise CheckpointError(
            f"{path} is a pickle, but holds no StyleGAN2 network under {key!r}. "
            "Use a network-snapshot .pkl from NVIDIA's training code."
        )
    return network


def _read_shared_arguments(network: Layer) -> dict[str, Any]:
    arguments = {name: network[name] for name in ("c_dim", "img_resolution", "img_channels")}
    arguments["layer_clamps"] = {
        name: layer["conv_clamp"]
        for name, layer in _walk(network)
        if layer.get("conv_clamp") is not None
    }
    arguments["num_fp16_res"] = sum(bool(layer.get("use_fp16")) for _, layer in _walk(network))
    if mapping := network.get("mapping"):
        arguments["mapping_layers"] = mapping["num_layers"]
        if embed := mapping.get("embed"):
            arguments["embed_width"] = len(embed["weight"])
        if first := mapping.get("fc0"):
            arguments["mapping_width"] = len(first["weight"])
            arguments["mapping_rate"] = first.get("bias_gain", 0.01)
            arguments["mapping_activation"] = first.get("activation", "lrelu")
    return arguments


def _list_children(layer: Layer) -> list[tuple[str, Layer]]:
    modules = layer.state["_modules"]
    if len(modules) > _MAX_PARTS or not all(map(_is_name, modules)):
        raise ValueError("a layer has too many sublayers, or invalid names")
    return [(name, child) for name, child in modules.items() if child is not None]


def _is_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= _MAX_NAME


def _walk(network: Layer) -> Iterator[tuple[str, Layer]]:
    """Yield every layer with its dotted name, up to a limit, since a pickle can hold a cycle."""
    waiting = [("", network)]
    for count, (path, layer) in enumerate(waiting):
        if len(waiting) > _MAX_LAYERS:
            raise ValueError(f"more than {_MAX_LAYERS} layers")
        names = [*layer.state.get("_parameters", ()), *layer.state.get("_buffers", ())]
        if len(names) > _MAX_PARTS or len(path) > _MAX_NAME or not all(map(_is_name, names)):
            raise ValueError("its layers nest too deeply, or have too many or invalid parts")
        yield path, layer
        prefix = f"{path}." if count else ""
        waiting += [(prefix + name, child) for name, child in _list_children(layer)]


def _collect_tensors(network: Layer, file: Path) -> dict[str, Tensor]:
    tensors = {
        f"{path}.{name}": tensor
        for path, layer in _walk(network)
        for group in ("_parameters", "_buffers")
        for name, tensor in layer.state[group].items()
        if tensor is not None
    }
    if sum(tensor.numel() for tensor in tensors.values()) > file.stat().st_size:
        raise ValueError("its tensors are larger than the file")  # they share their data
    return tensors
