"""Write the few lines of Python that would load a state dict, by recognising its architecture."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gen_testing.classifiers.state_dicts import read_wrapped_state_dict
from gen_testing.errors import InputError

_PREFIXES = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning
_TORCHVISION = (
    *("resnet18", "resnet34", "resnet50", "resnet101", "resnext50_32x4d", "densenet121"),
    *("mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large", "efficientnet_b0"),
    *("efficientnet_v2_s", "convnext_tiny", "vgg16", "alexnet", "vit_b_16"),
)
_TIMM = (
    *("efficientnet_b0", "mobilenetv3_large_100", "convnext_tiny"),
    *(f"vit_{size}_patch16_224" for size in ("tiny", "small", "base")),
)


def explain_state_dict(path: Path) -> str:
    """Return advice that ends with the code."""
    tensors: Mapping[str, Any] = {}
    wrappers: list[str] = []
    with suppress(InputError):
        tensors, wrappers = read_wrapped_state_dict(path)
    if not tensors:
        return (
            "If it is a whole model from torch.save, export that as ONNX, or load it in Python of "
            "your own and pass --classifier file.py:function."
        )
    prefix = ""
    while found := next((p for p in _PREFIXES if _all_start(tensors, prefix + p)), None):
        prefix += found
    shapes = {key.removeprefix(prefix): tuple(tensor.shape) for key, tensor in tensors.items()}
    module, call = _recognise(shapes) or (
        "",
        "MyNetwork()  # build it as your training script does",
    )
    name = repr(os.fspath(path))
    load = f'torch.load({name}, map_location="cpu", weights_only=True)'
    imports = ["torch", *filter(None, [module])]
    if path.suffix.lower() == ".safetensors":
        load, imports = f"safetensors.torch.load_file({name})", ["safetensors.torch", *imports[1:]]
    lines = [
        f"import {', '.join(imports)}",
        f"model = {call}",
        f"weights = {load}{''.join(f'[{key!r}]' for key in wrappers)}",
        *[f"weights = {{k.removeprefix({prefix!r}): v for k, v in weights.items()}}"]
        * bool(prefix),
        "model.load_state_dict(weights)",
    ]
    return (
        "Name Python that builds the model, as in --classifier file.py:function. For this file, "
        "save these lines as model.py, and pass --classifier model.py:model\n\n    "
        + "\n    ".join(lines)
    )


def _all_start(tensors: Mapping[str, Any], prefix: str) -> bool:
    return bool(tensors) and all(key.startswith(prefix) for key in tensors)


def _recognise(shapes: Mapping[str, tuple[int, ...]]) -> tuple[str, str] | None:
    """Return the library and the call that build a network with exactly these tensors."""
    if len(shapes) < 16:  # fewer than any of the architectures has
        return None
    heads = [
        s
        for key, s in shapes.items()
        if len(s) == 2 and {"fc", "head", "classifier"} & {*key.split(".")}
    ]
    last = max((k for k, s in shapes.items() if s in heads), default=None)
    for module, call, build in _list_architectures(shapes[last][0]) if last else ():
        with torch.device("meta"), suppress(RuntimeError, NotImplementedError):
            if {k: tuple(v.shape) for k, v in build().state_dict().items()} == shapes:
                return module, call
    return None


def _list_architectures(classes: int) -> Iterator[tuple[str, str, Callable[[], torch.nn.Module]]]:
    import torchvision

    for name in _TORCHVISION:
        call = f"torchvision.models.{name}(num_classes={classes})"
        yield "torchvision", call, partial(torchvision.models.get_model, name, num_classes=classes)

    import timm

    for name in _TIMM:
        call = f'timm.create_model("{name}", num_classes={classes})'
        yield "timm", call, partial(timm.create_model, name, num_classes=classes)
