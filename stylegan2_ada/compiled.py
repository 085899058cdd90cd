"""Run the generator on the fused CPU kernels. `synthesis.py` defines the result.

Synthesis goes in steps, one for each row of ws. Step k draws the image of the block that has just
ended, if k is odd, and then applies convolution k.
"""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cuda_ops import fused
from cuda_ops._library import Library
from cuda_ops.fused import Rows
from stylegan2_ada.constant_folding import fold_affine
from stylegan2_ada.layers import LatentMapping, normalise
from stylegan2_ada.synthesis import ReferenceSynthesis, StyledConv, SynthesisBlock

_BATCH_BYTES = 8 * 2**20  # of one layer's activations, unless the weights are larger


class State(NamedTuple):
    """The activations and the image after some steps."""

    x: Rows
    image: Rows | None = None


def can_compile(synthesis: ReferenceSynthesis) -> bool:
    spec = synthesis.spec
    filters = [b for name, b in synthesis.named_buffers() if name.endswith("resample_filter")]
    return (
        (spec.architecture != "resnet" and spec.activation == "lrelu" and spec.kernel_size == 3)
        and all(p.is_cpu and p.dtype == torch.float32 for p in synthesis.parameters())
        and all(map(fused.upsampling_taps, filters))
        and _matches_spec(synthesis)
    )


def _matches_spec(synthesis: ReferenceSynthesis) -> bool:
    """Return whether the layers still match the spec, which the kernels rely on."""

    def structure(network: ReferenceSynthesis) -> tuple[list[Any], list[Any]]:
        shapes = [tensor.shape for tensor in network.parameters()]
        return list(map(type, network.modules()))[1:], shapes

    with torch.device("meta"):
        return structure(ReferenceSynthesis(synthesis.spec)) == structure(synthesis)


class CompiledMapping:
    """Maps z and class indices to w, for a mapping network with lrelu and at least one layer."""

    @torch.no_grad()
    def __init__(self, mapping: LatentMapping, library: Library) -> None:
        self._embedded = normalise(mapping.embed(torch.eye(mapping.c_dim).to(mapping.embed.weight)))
        layers = (mapping.get_submodule(f"fc{index}") for index in range(mapping.num_layers))
        affines = (fold_affine(layer, math.sqrt(2)) for layer in layers)  # type: ignore[arg-type]
        self._layers = [fused.Dense(library, *affine) for affine in affines]

    def __call__(self, z: Tensor, labels: Tensor) -> Tensor:
        x = torch.cat([normalise(z), self._embedded[labels]], dim=1)
        for layer in self._layers:
            x = layer(x)
        return x


class CompiledSynthesis:
    """A compiled form of `synthesis`, valid until its weights change."""

    @torch.no_grad()
    def __init__(self, synthesis: ReferenceSynthesis, library: Library) -> None:
        self._const = fused.to_blocks(synthesis.blocks[0].const, library.lanes)[None]
        self._convs: list[_Conv] = []
        self._to_images: dict[int, fused.ToImage] = {}
        for size, block in zip(synthesis.spec.resolutions, synthesis.blocks, strict=True):
            layers = [block.conv1] if block.is_first else [block.conv0, block.conv1]
            self._convs += [_Conv(library, layer, size) for layer in layers]
            if block.has_torgb:
                self._to_images[len(self._convs)] = _make_to_image(library, block, size)
        self.steps = len(self._convs) + 1
        self._largest = max(math.prod(conv.shape) for conv in self._convs)
        # A wide layer's weights come from main memory, once for each batch.
        weights = max(conv.kernel.packed.nbytes for conv in self._convs)
        self.batch = max(max(_BATCH_BYTES, weights) // (4 * self._largest), 1)
        self._memory = threading.local()

    def __call__(self, ws: Tensor, noise_mode: str = "const") -> Tensor:
        return self.resume(ws, 0, self.start(len(ws)), noise_mode)

    def with_grad(self, ws: Tensor) -> Tensor:
        """Synthesise with constant noise, and with first derivatives with respect to ws."""
        images: Tensor = _CompiledSynthesisFunction.apply(ws, self)
        return images

    def start(self, count: int) -> State:
        return State(Rows(self._const, torch.zeros(count, dtype=torch.int64, device="cpu")))

    def resume(self, ws: Tensor, step: int, state: State, noise_mode: str = "const") -> Tensor:
        """Finish the images from the state before `step`, whose `Rows` must have `indices`."""
        noises = [conv.noise(noise_mode, len(ws)) for conv in self._convs]
        batches, images = math.ceil(len(ws) / self.batch), []
        for number in range(batches):
            part = slice(len(ws) * number // batches, len(ws) * (number + 1) // batches)
            own = State(_slice_rows(state.x, part), state.image and _slice_rows(state.image, part))
            noise = [noise[part] if noise.ndim == 3 else noise for noise in noises]
            *_, (_, image) = self.run_steps(ws[part], step, own, noise)
            assert image is not None
            images.append(image.tensor)
        empty = ws.new_empty(0, *self._to_images[self.steps - 1].output_shape)
        return images[0] if batches == 1 else torch.cat([empty, *images])

    def run_steps(
        self,
        ws: Tensor,
        first: int,
        state: State,
        noises: list[Tensor] | None = None,
        *,
        keep_states: bool = False,
    ) -> Iterator[State]:
        """Yield the state after each step.

        Without `keep_states`, ws is at most one batch, and x is overwritten two steps later.
        """
        (x, image), styles = state, ws.detach().contiguous().unbind(1)
        for step in range(first, self.steps):
            if to_image := self._to_images.get(step):
                image = Rows(to_image(x, styles[step], image))
            if step < len(self._convs):
                conv = self._convs[step]
                shape = len(ws), *conv.shape
                y = ws.new_empty(shape) if keep_states else self._buffer(step % 2, shape)
                conv.kernel(x, styles[step], noises[step] if noises else conv.constant_noise, y)
                x = Rows(y)
            yield State(x, image)

    def gradient(self, ws: Tensor, states: list[State], d_image: Tensor) -> Tensor:
        """Return the gradient with respect to ws. `states` are those before each step."""
        d_ws, dx = torch.zeros_like(ws), torch.zeros_like(states[-1].x.tensor)
        styles, grads = ws.contiguous().unbind(1), d_ws.unbind(1)
        for step in reversed(range(self.steps)):
            x, w = states[step].x, styles[step]
            if step < len(self._convs):
                conv, y = self._convs[step], states[step + 1].x.tensor
                dx, dw = conv.kernel.backward(x, w, conv.constant_noise, y, dx)
                grads[step].add_(dw)
            if to_image := self._to_images.get(step):
                d_image, dw = to_image.backward(x.tensor, w, d_image, dx)
                grads[step].add_(dw)
        return d_ws

    def _buffer(self, which: int, shape: tuple[int, ...]) -> Tensor:
        """Return one of two alternating buffers, which is faster than allocating for each layer."""
        if not hasattr(self._memory, "buffers"):
            self._memory.buffers = [self._const.new_empty(self.batch * self._largest) for _ in "xy"]
        buffer: Tensor = self._memory.buffers[which]
        return buffer[: math.prod(shape)].view(shape)


class _CompiledSynthesisFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ws: Tensor, synthesis: CompiledSynthesis) -> Tensor:
        start = synthesis.start(len(ws))
        *states, (_, image) = start, *synthesis.run_steps(ws, 0, start, keep_states=True)
        assert image is not None
        ctx.save_for_backward(ws)
        ctx.synthesis, ctx.states = synthesis, states
        return image.tensor

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor, None]:
        return ctx.synthesis.gradient(*ctx.saved_tensors, ctx.states, d_image), None


def _slice_rows(rows: Rows, part: slice) -> Rows:
    assert rows.indices is not None
    return Rows(rows.tensor, rows.indices[part])


class _Conv:
    def __init__(self, library: Library, layer: StyledConv, size: int) -> None:
        matrix, offset = fold_affine(layer.affine)
        weights = fused.Weights(
            matrix,
            offset,
            layer.weight,
            layer.bias,
            size // 2 if layer.up else size,
            layer.clamp,
            fused.upsampling_taps(layer.resample_filter) if layer.up else None,
        )
        self.kernel = fused.StyledConv(library, weights)
        self.shape, self._is_noisy = self.kernel.output_shape, layer.use_noise
        self.constant_noise = layer.weight.new_zeros(size, size)
        if layer.use_noise:
            self._strength = layer.noise_strength * math.sqrt(2)
            self.constant_noise += layer.noise_const * self._strength

    def noise(self, mode: str, count: int) -> Tensor:
        noise = self.constant_noise
        if mode == "const" or not self._is_noisy:
            return noise
        if mode == "none":
            return torch.zeros_like(noise)
        return noise.new_empty(count, *noise.shape).normal_().mul_(self._strength)


def _make_to_image(library: Library, block: SynthesisBlock, size: int) -> fused.ToImage:
    layer, taps = block.torgb, fused.upsampling_taps(block.resample_filter)
    affine = fold_affine(layer.affine, 1 / math.sqrt(layer.weight.shape[1]))
    weights = fused.Weights(*affine, layer.weight, layer.bias, size, layer.clamp, taps)
    return fused.ToImage(library, weights)
