"""Each kernel against its PyTorch reference at the generator's shapes, and a training step.

    python -m benchmarks.kernels [--device cuda]

Exits 1 if a CPU kernel is less than twice as fast, or a CUDA kernel slower.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import kernel_mode, print_hardware, report_targets, time_interleaved
from cuda_ops import bias_act, upfirdn2d
from gen_testing.config.files import read_config
from gen_testing.utils.allocator import keep_freed_memory
from stylegan2_ada import Generator
from stylegan2_ada.compiled import CompiledSynthesis
from stylegan2_ada.inference import InferenceGenerator
from stylegan2_ada.layers import downsample, low_pass, upsample
from stylegan2_ada.train_config import TrainConfig
from stylegan2_ada.trainer import Trainer

# batch, channels, size
SHAPES = {"MNIST, 32²": (32, 16, 32), "MNIST, 16²": (32, 32, 16), "512 channels": (8, 512, 32)}
Case = tuple[str, Callable[[], object]]


def operators(shape: tuple[int, int, int], device: str, dtype: torch.dtype) -> Iterator[Case]:
    batch, channels, size = shape

    def images(side: int) -> Tensor:
        x = torch.randn(batch, side, side, channels, device=device, dtype=dtype)
        return x.permute(0, 3, 1, 2)

    x, b, f = images(size), torch.randn(channels, device=device), low_pass([1, 3, 3, 1]).to(device)
    with_grad = x.clone().requires_grad_()
    activate = partial(bias_act, b=b, act="lrelu", clamp=256)
    yield "bias_act", partial(activate, x)
    yield (
        "bias_act and its gradient",
        lambda: torch.autograd.grad(activate(with_grad), with_grad, x),
    )
    yield "upfirdn2d, blur", partial(upfirdn2d, images(size + 1), f, padding=1, gain=4)
    yield "upfirdn2d, up", partial(upsample, images(size // 2), f)
    yield "upfirdn2d, down", partial(downsample, x, f)


def fused_layers(shape: tuple[int, int, int]) -> Iterator[tuple[str, Callable, Callable]]:
    """The last block's three layers, and the gradient of the whole synthesis."""
    batch, channels, size = shape
    widths = {"channel_base": channels * size, "channel_max": max(channels, 64)}
    generator = Generator(64, 10, 64, size, 3, **widths).requires_grad_(False)
    inference, block = InferenceGenerator(generator), generator.synthesis.blocks[-1]
    fast: CompiledSynthesis = inference._compiled
    ws = torch.randn(batch, generator.num_ws, 64)
    *_, low, middle, top, _ = fast.run_steps(ws, 0, fast.start(batch), keep_states=True)

    def from_blocks(rows) -> Tensor:
        return rows.tensor.movedim(1, 3).flatten(3).permute(0, 3, 1, 2)

    w, y = ws[:, 0], torch.empty_like(top.x.tensor)
    for name, layer, conv, x in (
        ("doubling convolution", block.conv0, fast._convs[-2], low.x),
        ("convolution", block.conv1, fast._convs[-1], middle.x),
    ):
        ours = partial(conv.kernel, x, w, conv.constant_noise, y)
        yield f"fused {name}", ours, partial(layer, from_blocks(x), w, "const")
    x, before = from_blocks(top.x), top.image.tensor
    yield (
        "fused drawing",
        partial(fast._to_images[fast.steps - 1], top.x, w, top.image),
        lambda: upsample(before, block.resample_filter) + block.torgb(x, w),
    )
    with_grad = ws.clone().requires_grad_()

    def grad(synthesise: Callable[[Tensor], Tensor]) -> object:
        return torch.autograd.grad(synthesise(with_grad).sum(), with_grad)

    yield (
        "fused synthesis and its gradient",
        *(partial(grad, s) for s in (fast.with_grad, generator.synthesis.plain)),
    )


def training_step(preset: str, channels: int, device: str, **changes: object) -> Callable[[], None]:
    """Sixteen steps, so that the lazy penalties have their share."""
    train_config = TrainConfig(**read_config(preset)["train"]["generator"] | changes)
    trainer = Trainer(train_config, 10, 32, channels, torch.device(device))
    trainer.ada_p.fill_(0.3 if train_config.augment else 0)
    images = torch.randint(256, (train_config.batch, channels, 32, 32), dtype=torch.uint8)

    def steps() -> None:
        for number in range(16):
            trainer.step(number, images, torch.arange(train_config.batch) % 10)

    return steps


def speed_up(name: str, ours: Callable, theirs: Callable | None = None, rounds: int = 5) -> float:
    def run(path: str, call: Callable, repeats: int) -> None:
        with kernel_mode(path):
            for _ in range(repeats):
                call()

    repeats = 10 if time_interleaved({"": ours}, 1, 0.02)[""] < 0.005 else 1
    calls = {"compiled": ours, "pytorch": theirs or ours}
    fast, slow = time_interleaved(
        {path: partial(run, path, call, repeats) for path, call in calls.items()}, rounds, 0.06
    ).values()
    times = f"{fast / repeats * 1e3:.3f} ms for {slow / repeats * 1e3:.3f}"
    print(f"  {name}: {times}, {slow / fast:.2f}×")
    return slow / fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    keep_freed_memory()
    print_hardware(device)
    on_cpu, missed = device == "cpu", []
    shapes = SHAPES if on_cpu else {"512 channels": (64, 512, 32), "256²": (16, 128, 256)}
    for title, shape in shapes.items():
        for dtype in [torch.float32] if on_cpu else [torch.float32, torch.float16, torch.bfloat16]:
            print(f"{title}, {dtype}")
            cases = [*operators(shape, device, dtype), *(fused_layers(shape) if on_cpu else ())]
            for name, *calls in cases:
                if speed_up(name, *calls) < (2 if on_cpu else 1):
                    missed.append(f"{name} ({title})")
    print("16 training steps")
    speed_up("mnist", training_step("mnist", 1, device), rounds=3)
    speed_up("cifar10, in bfloat16", training_step("cifar10", 3, device), rounds=3)
    speed_up("cpu, with ADA at p = 0.3", training_step("cpu", 3, device), rounds=3)
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
