"""A simulated CUDA device, for machines without one.

Tensors hold real values on the CPU, and each storage is marked with the device that it stands for.
As on a GPU, an operation on tensors of two devices raises, and so does `.numpy()` off the CPU.
Unlike torch's FakeTensorMode, this lets a whole search run and its results be compared.
"""

import re
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_ANY = None  # the mark of a temporary tensor that torch's C++ code made for itself
_aten = torch.ops.aten
_INDEXING = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "simulated_device", CPU)


def _mark(tensors, device):
    for tensor in tree_leaves(tensors):
        if isinstance(tensor, torch.Tensor):
            tensor.untyped_storage().simulated_device = device
    return tensors


def _parse(device):
    return GPU if str(device).startswith("cuda") else torch.device(device)


class _Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, device):
        ctx.source = device_of(tensor)
        return _mark(tensor.clone(), device)

    @staticmethod
    def backward(ctx, grad):
        return _mark(grad.clone(), ctx.source), None


def _to(tensor, *args, device=None, dtype=None, **others):
    for arg in args:
        if isinstance(arg, torch.Tensor):
            device, dtype = device_of(arg), arg.dtype
        elif isinstance(arg, torch.dtype):
            dtype = arg
        elif isinstance(arg, str | torch.device):
            device = arg
    tensor = tensor.to(dtype=dtype or tensor.dtype, **others)
    if device is None or _parse(device) == device_of(tensor):
        return tensor
    if tensor.is_meta or _parse(device).type == "meta":
        return tensor.to(device)
    return _Transfer.apply(tensor, _parse(device))


class _PythonCalls(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__" and func.__self__.__name__ == "device" and device_of(args[0]) == GPU:
            return GPU
        if name in ("to", "cpu", "cuda"):
            return _to(*args, **kwargs) if name == "to" else _to(args[0], name)
        if name in ("numpy", "__array__") and device_of(args[0]) == GPU:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "_parse_to":
            return func(*args, **kwargs)
        if (device := kwargs.get("device")) is not None and _parse(device) != torch.device("meta"):
            return _to(func(*args, **kwargs | {"device": CPU}), device)
        if name.startswith("new_"):
            return _mark(func(*args, **kwargs), device_of(args[0]))
        result = func(*args, **kwargs)
        is_factory = not any(isinstance(arg, torch.Tensor) for arg in tree_leaves((args, kwargs)))
        return _mark(result, CPU) if is_factory else result


class _Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.products = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        checked = (args[0], *args[2:]) if func.overloadpacket in _INDEXING else (args, kwargs)
        tensors = [arg for arg in tree_leaves(checked) if isinstance(arg, torch.Tensor)]
        devices = {device_of(t) for t in tensors if t.ndim or device_of(t) == GPU} - {_ANY}
        if len(devices) > 1 and func is not _aten.copy_.default:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {func}")
        device = device_of(args[0]) if len(devices) > 1 else next(iter(devices), _ANY)
        if re.match("_?conv|linear|matmul|(add|b)?mm", func.__name__):
            self.products.append((device, allows_tf32()))
        result = func(*args, **kwargs)
        return result if func is _aten.lift_fresh.default else _mark(result, device)


class _CpuGenerator(torch.Generator):
    def __new__(cls, device=None):
        return super().__new__(cls)


def allows_tf32():
    backends = torch.backends
    if hasattr(backends, "fp32_precision"):
        return "tf32" in (backends.cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision)
    return backends.cudnn.allow_tf32 or backends.cuda.matmul.allow_tf32


@contextmanager
def fake_gpu():
    """Yields a list that grows by (device, allows TF32) with each convolution or matrix product."""
    load = getattr(torch.jit, "load", None)

    def load_torchscript(path, map_location):
        module = load(path)
        constants = module.graph.findAllNodes("prim::Constant")  # a frozen module's weights
        _mark([node.output().toIValue() for node in constants], _parse(map_location))
        _mark(list(module.state_dict().values()), _parse(map_location))
        return module

    with (
        mock.patch.object(torch.jit, "load", load_torchscript, create=True),
        mock.patch.object(torch.cuda, "_lazy_init"),  # torch calls it on seeing device="cuda"
        mock.patch.object(torch, "Generator", _CpuGenerator),
        _PythonCalls(),
        _Operators() as operators,
    ):
        yield operators.products
