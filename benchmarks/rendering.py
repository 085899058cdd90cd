"""The generator against the machine's limit, and against what a user would try instead.

    python -m benchmarks.rendering

The rate is images a second × direct-convolution FLOPs an image ÷ the FLOP/s of a large matrix
product, in torch or NumPy, whichever is faster. Exits 1 if a target is missed.
"""

import argparse
import io
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.timing import (
    kernel_mode,
    peak_bytes,
    print_hardware,
    report_targets,
    time_interleaved,
)
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.model_files import locate
from stylegan2_ada import Generator, load_generator, save_generator

MAX_BYTES, MAX_ERROR, SIDE = 4e9, 1e-3, 2048


def direct_flops(generator: Generator) -> int:
    spec, products = generator._spec, 0
    for size in spec.resolutions:
        products += spec.width(size) ** 2 * size**2
        if size > 4:
            products += spec.width(size // 2) * spec.width(size) * (size // 2) ** 2
    return 2 * 9 * products


class Plain(nn.Module):
    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.synthesis = generator.synthesis

    def forward(self, ws: Tensor) -> Tensor:
        return self.synthesis.plain(ws)


def in_onnx_runtime(plain: Plain, ws: Tensor) -> Callable[[], object]:
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(plain, (ws,), content, input_names=["ws"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content.getvalue(), options)
    return lambda: torch.from_numpy(session.run(None, {"ws": ws.numpy()})[0])


def measure(name: str, generator: Generator, batch: int, target: float) -> list[str]:
    c = torch.eye(generator.c_dim)[torch.arange(batch) % generator.c_dim]
    ws, plain = generator.mapping(torch.randn(batch, generator.z_dim), c), Plain(generator).eval()
    compiled = torch.compile(plain, dynamic=False, options={"freezing": True})

    def ours(path: str, count: int = batch) -> Tensor:
        with kernel_mode(path), torch.inference_mode():
            return generator.synthesis(ws[:count], noise_mode="const")

    renderers = {
        "ours": lambda: ours("compiled"),
        "ours, without kernels": lambda: ours("pytorch"),
        "torch.compile": torch.no_grad()(lambda: compiled(ws)),
        "ONNX Runtime": in_onnx_runtime(plain, ws),
    }
    with kernel_mode("pytorch"):
        expected = plain(ws)
    errors = {method: (call() - expected).abs().max().item() for method, call in renderers.items()}
    matrix = torch.randn(SIDE, SIDE)
    others = {"torch": lambda: matrix @ matrix, "NumPy": lambda: matrix.numpy() @ matrix.numpy()}
    seconds = time_interleaved(
        renderers | others | {"alone": lambda: ours("compiled", 1)}, min_seconds=0.4
    )
    limit = 2 * SIDE**3 / min(seconds[method] for method in others)
    rates = {
        method: batch / seconds[method] * direct_flops(generator) / limit for method in renderers
    }

    print(f"{name}, {batch} a call; matrix product {limit / 1e9:.0f} GFLOP/s")
    for method, rate in rates.items():
        speed = batch / seconds[method]
        print(f"  {method}: {speed:,.1f} a second, rate {rate:.2f}, error {errors[method]:.0e}")
    print(f"  ours, one a call: {1 / seconds['alone']:,.1f} a second")
    met = {
        "rate": rates["ours"] >= target,
        "lead": rates["ours"] == max(rates.values()),
        "error": errors["ours"] <= MAX_ERROR,
    }
    return [f"{what} ({name})" for what, is_met in met.items() if not is_met]


def random_generator(resolution: int, **options: int) -> Generator:
    """Random weights, with noise and biases that are not zero."""
    generator = Generator(512, 10, 512, resolution, 3, **options).requires_grad_(False).eval()
    for name, value in generator.synthesis.named_parameters():
        if name.endswith(("bias", "noise_strength")):
            value += 0.2 * torch.randn_like(value)
    return generator


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_hardware()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        save_generator(random_generator(1024), file := Path(scratch, "large.safetensors"))
        flags = f"--generator={file}", "--classes=0-3", "--seeds=0-1", f"--out={scratch}/large.npz"
        peak = peak_bytes("-m", "gen_testing", "sample", "--device=cpu", *flags)
    print(f"`sample` of eight images at 1024×1024 peaks at {peak / 1e9:.2f} GB")
    keep_freed_memory()  # as the command does; all rivals get it
    missed = ["memory"] * (peak > MAX_BYTES)
    missed += measure("512 channels", random_generator(32), 16, 1.4)
    missed += measure(
        "MNIST", load_generator(locate("bundled:mnist-generator.safetensors")), 96, 0.6
    )
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
