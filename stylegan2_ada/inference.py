"""Choose the fastest way to compute images from ws."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from cuda_ops._dispatch import library_for
from stylegan2_ada.activation_cache import ActivationCache
from stylegan2_ada.compiled import CompiledMapping, CompiledSynthesis, can_compile
from stylegan2_ada.constant_folding import FoldedSynthesis, can_fold
from stylegan2_ada.generator import Generator


class InferenceGenerator:
    """A conditional generator with constant noise, valid until its weights change."""

    def __init__(self, generator: Generator) -> None:
        synthesis, self._mapping = generator.synthesis, generator.mapping
        spec, device = synthesis.spec, self._mapping.w_avg.device
        self._in_torch: Callable[[Tensor], Tensor] = synthesis.plain
        self._compiled = self._cache = self._compiled_mapping = None
        if library := can_compile(synthesis) and library_for(device):
            self._compiled = CompiledSynthesis(synthesis, library)
            self._cache = ActivationCache(self._compiled)
            if spec.mapping_activation == "lrelu" and spec.mapping_layers:
                self._compiled_mapping = CompiledMapping(self._mapping, library)
        elif device.type == "cpu" and can_fold(spec):
            with torch.no_grad():
                self._in_torch = FoldedSynthesis(synthesis)

    @property
    def is_compiled(self) -> bool:
        """Whether it uses the fused kernels, which split any number of ws into batches."""
        return self._compiled is not None

    def map(self, z: Tensor, labels: Tensor) -> Tensor:
        """Map [N, z_dim] and class indices to [N, w_dim]."""
        if self._compiled_mapping and not z.requires_grad:
            return self._compiled_mapping(z, labels)
        return self._mapping.latent(z, functional.one_hot(labels, self._mapping.c_dim))

    def synthesise(self, ws: Tensor, sources: Tensor | None = None) -> Tensor:
        """Return the images. `sources`, a caching hint, are ws that differ only in later layers."""
        if self._compiled is None or self._cache is None:
            return self._in_torch(ws)
        if ws.requires_grad:
            return self._compiled.with_grad(ws)
        return self._compiled(ws) if sources is None else self._cache(ws, sources)
