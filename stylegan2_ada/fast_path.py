"""Choose the fastest way to run the synthesis network in inference mode."""

from typing import Any

import torch
from torch import Tensor, nn

from cuda_ops._dispatch import is_eager, library_for
from cuda_ops.fused import fingerprint
from stylegan2_ada.compiled import CompiledSynthesis, can_compile
from stylegan2_ada.constant_folding import FoldedSynthesis, can_fold
from stylegan2_ada.synthesis import ReferenceSynthesis


class FastPath:
    """The path that `Synthesis` tries first in inference mode. It detects changed weights."""

    def __init__(self) -> None:
        self._cached: tuple[object, CompiledSynthesis | None] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return FastPath, ()  # a copy of the module starts afresh

    def __call__(self, synthesis: ReferenceSynthesis, ws: Tensor, noise_mode: str) -> Tensor | None:
        """Return the images, or None if only the reference path can compute them."""
        if not ws.is_cpu or not is_eager(ws) or torch.is_autocast_enabled("cpu"):
            return None
        modules = list(synthesis.modules())
        # torch has no public way to ask whether a module has hooks.
        if any(module._forward_hooks or module._forward_pre_hooks for module in modules[1:]):
            return None
        if compiled := self._compiled(synthesis, modules):
            return compiled(ws, noise_mode)
        is_foldable = noise_mode == "const" and can_fold(synthesis.spec)
        return FoldedSynthesis(synthesis)(ws) if is_foldable else None

    def _compiled(
        self, synthesis: ReferenceSynthesis, modules: list[nn.Module]
    ) -> CompiledSynthesis | None:
        tensors = [*synthesis.parameters(), *synthesis.buffers()]
        if not all(tensor.is_cpu and tensor.dtype is torch.float32 for tensor in tensors):
            return None
        if not (library := library_for(tensors[0].device)):
            return None
        # torch counts a tensor's changes, but not those made through `.data` or NumPy.
        layers = [(type(module), module.__dict__.get("clamp")) for module in modules]
        key = library, fingerprint(library, tensors), layers
        if key != self._cached[0]:
            self._cached = None, None  # frees the old weights first
            self._cached = (
                key,
                CompiledSynthesis(synthesis, library) if can_compile(synthesis) else None,
            )
        return self._cached[1]
