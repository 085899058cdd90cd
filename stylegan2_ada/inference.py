"""Choosing the fastest way from ws to images."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cuda_ops._dispatch import is_eager, library_for
from cuda_ops.fused import fingerprint
from stylegan2_ada.compiled import CompiledMapping, CompiledSynthesis, can_compile
from stylegan2_ada.folded import FoldedSynthesis, can_fold
from stylegan2_ada.reuse import Variations

if TYPE_CHECKING:
    from stylegan2_ada.generator import Generator, Synthesis


class Frozen:
    """A conditional generator with constant noise, for as long as its weights do not change."""

    def __init__(self, generator: "Generator") -> None:
        synthesis, self._mapping = generator.synthesis, generator.mapping
        spec, device = synthesis.spec, self._mapping.w_avg.device
        self._in_torch: Callable[[Tensor], Tensor] = synthesis.plain
        self._compiled = self._variations = self._compiled_mapping = None
        if library := can_compile(synthesis) and library_for(device):
            self._compiled = CompiledSynthesis(synthesis, library)
            self._variations = Variations(self._compiled)
            if spec.mapping_activation == "lrelu" and spec.mapping_layers:
                self._compiled_mapping = CompiledMapping(self._mapping, library)
        elif device.type == "cpu" and can_fold(spec):
            with torch.no_grad():
                self._in_torch = FoldedSynthesis(synthesis)

    @property
    def is_compiled(self) -> bool:
        """Then it divides any number of ws into batches by itself."""
        return self._compiled is not None

    def map(self, z: Tensor, labels: Tensor) -> Tensor:
        """[N, z_dim] and class indices -> [N, w_dim]"""
        if self._compiled_mapping and not z.requires_grad:
            return self._compiled_mapping(z, labels)
        return self._mapping.latent(z, functional.one_hot(labels, self._mapping.c_dim))

    def synthesise(self, ws: Tensor, sources: Tensor | None = None) -> Tensor:
        """`sources` are ws from which these differ only in later layers. They are just a hint."""
        if self._compiled is None or self._variations is None:
            return self._in_torch(ws)
        if ws.requires_grad:
            return self._compiled.traced(ws)
        return self._compiled(ws) if sources is None else self._variations(ws, sources)


class Shortcut:
    """What `Synthesis` tries first in inference mode. It notices any change of the weights."""

    def __init__(self) -> None:
        self._made: tuple[object, CompiledSynthesis | None] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shortcut, ()  # a copy of the module starts afresh

    def __call__(self, synthesis: "Synthesis", ws: Tensor, noise_mode: str) -> Tensor | None:
        """None where only the plain path will do."""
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
        self, synthesis: "Synthesis", modules: list[nn.Module]
    ) -> CompiledSynthesis | None:
        tensors = [*synthesis.parameters(), *synthesis.buffers()]
        if not all(tensor.is_cpu and tensor.dtype is torch.float32 for tensor in tensors):
            return None
        if not (library := library_for(tensors[0].device)):
            return None
        # torch counts a tensor's changes, but not those made through `.data` or NumPy.
        layers = [(type(module), module.__dict__.get("clamp")) for module in modules]
        mark = library, fingerprint(library, tensors), layers
        if mark != self._made[0]:
            self._made = None, None  # frees the old weights first
            self._made = (
                mark,
                CompiledSynthesis(synthesis, library) if can_compile(synthesis) else None,
            )
        return self._made[1]
