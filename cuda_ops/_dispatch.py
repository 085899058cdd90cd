"""Decide whether a device uses the compiled kernels or the PyTorch path, and record why."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from cuda_ops import _toolchains
from cuda_ops._build import build, kernels_folder
from cuda_ops._library import Library
from cuda_ops._toolchains import KernelError
from cuda_ops.threads import openmp_entry

MODE_VARIABLE = "GEN_TESTING_KERNELS"
# Each operator adds a function that raises KernelError if a GPU's kernel gives wrong results.
SELF_CHECKS: list[Callable[[Library], None]] = []

_PLAIN_TYPES = {Tensor, nn.Parameter, type(None)}
# torch has no public way to ask these. Should a release drop them, the PyTorch path is taken.
_in_function_transform = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_in_dispatch_mode = getattr(torch._C, "_len_torch_dispatch_stack", lambda: True)
_lock = threading.RLock()
_libraries: dict[torch.device, Library | str] = {}  # or why there is none


def read_mode() -> str:
    value = os.environ.get(MODE_VARIABLE, "").strip().lower() or "auto"
    if value not in ("auto", "compiled", "pytorch"):
        raise KernelError(f"{MODE_VARIABLE} is {value!r}. Set it to auto, compiled or pytorch.")
    return value


def library_for(device: torch.device) -> Library | None:
    """Return the device's kernels, built on first use, or None for the PyTorch path."""
    wanted = read_mode()
    found = _libraries.get(device)
    if wanted == "pytorch" or (found is None and device.type not in ("cpu", "cuda")):
        return None
    found = found or _load_once(device, warn=wanted == "auto")
    if not isinstance(found, str):
        return found
    if wanted == "compiled":
        raise KernelError(
            f"{MODE_VARIABLE} requires the compiled kernels, but {found}. Fix that, or unset it."
        )
    return None


def describe(device: torch.device) -> str:
    device = torch.empty(0, device=device).device  # with its index
    if library := library_for(device):
        alone = not library.is_cuda and not openmp_entry()
        return f"compiled ({library.target}{', one thread' * alone})"
    reason = f"{MODE_VARIABLE} says so" if read_mode() == "pytorch" else _libraries[device]
    return f"PyTorch ({reason})"


def is_eager(*tensors: Tensor | None) -> bool:
    """Return False while torch compiles, exports or transforms, which needs the PyTorch path."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined]
        or _in_function_transform()
        or _in_dispatch_mode()
        or not _PLAIN_TYPES.issuperset(map(type, tensors))
        or any(t is not None and forward_ad.unpack_dual(t).tangent is not None for t in tensors)
    )


def register(
    name: str,
    parameters: str,
    run_kernel: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    save: Callable[..., None],
    backward: Callable[..., Any],
) -> Any:
    """Make `run_kernel(library, x, ...)` the operator `torch.ops.cuda_ops.<name>`."""

    def run(x: Tensor, *others: Any) -> Tensor:
        if library := library_for(x.device):
            return run_kernel(library, x, *others)
        raise KernelError(f"There is no kernel for {x.device}. Call cuda_ops.{name} instead.")

    full = f"cuda_ops::{name}"
    torch.library.define(full, f"{parameters} -> Tensor")
    torch.library.impl(full, ("cpu", "cuda"), run)
    torch.library.register_fake(full, fake)
    torch.library.register_autograd(full, backward, setup_context=save)
    operator = getattr(torch.ops.cuda_ops, name).default

    def call(*arguments: Any) -> Any:
        # Without gradients, the dispatcher only adds overhead.
        is_traced = torch.is_grad_enabled() and any(
            isinstance(argument, Tensor) and argument.requires_grad for argument in arguments[:3]
        )
        return run(*arguments) if not is_traced and is_eager(arguments[0]) else operator(*arguments)

    return call


def _load_once(device: torch.device, *, warn: bool) -> Library | str:
    with _lock:
        if device not in _libraries:
            try:
                _libraries[device] = _load(device)
            except (KernelError, OSError) as error:
                _libraries[device] = str(error)
                if warn:
                    line = f"Running on {device} without the compiled kernels, so slower: {error}."
                    print(line, file=sys.stderr)
        return _libraries[device]


def _load(device: torch.device) -> Library:
    if device.type == "cpu":
        toolchain = _toolchains.for_cpu(_toolchains.instruction_set())
    elif torch.version.hip:
        raise KernelError("they are not written for ROCm")
    else:
        toolchain = _toolchains.for_cuda(["{}{}".format(*torch.cuda.get_device_capability(device))])
    try:
        library = Library(build(toolchain, kernels_folder()), toolchain.target, device)
    except OSError:  # the cache is read-only or full, or forbids programs
        with tempfile.TemporaryDirectory() as folder:
            library = Library(build(toolchain, Path(folder)), toolchain.target, device)
    return run_self_checks(library) if library.is_cuda else library


def run_self_checks(library: Library) -> Library:
    """Compare each kernel with its reference. That is done on a GPU before the first use."""
    with torch.autocast("cpu", enabled=False):
        for check in SELF_CHECKS:
            check(library)
    return library


def require_close(name: str, found: Tensor, expected: Tensor) -> None:
    tolerance = max(torch.finfo(found.dtype).eps, 1e-4)
    if not torch.allclose(found.cpu().double(), expected.double(), rtol=tolerance, atol=1e-4):
        raise KernelError(f"{name} in {found.dtype} does not match its reference on this GPU")
