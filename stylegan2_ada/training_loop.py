"""The resumable loop around a training step.

The batch and the randomness of a step depend only on the seed and the step's number, so a
resumed training repeats an uninterrupted one.
"""

import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stylegan2_ada import distributed
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.tensor_files import read_tensors, write_tensors

_KIND = "training state"
_SAVE_SECONDS = 30


@contextmanager
def seeded_rng(device: torch.device, *key: int) -> Iterator[None]:
    """Draw from a random stream that depends only on `key`, and leave the caller's alone."""
    gpus = [device] if device.type == "cuda" else []
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        yield


def step_rng(device: torch.device, seed: int, number: int) -> AbstractContextManager[None]:
    """Seed the random stream for one step in this process."""
    return seeded_rng(device, seed, 1 + distributed.rank(), number)


def random_mirror(images: Tensor) -> Tensor:
    """Mirror each of the N×C×H×W images with probability ½."""
    chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(chosen, images.flip(3), images)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


class BaseTrainer(nn.Module):
    """Networks, the optimisers that update them, and how many steps they have taken."""

    optimisers: dict[str, torch.optim.Optimizer]
    steps_done = 0

    def step(self, number: int, images: Tensor, labels: Tensor) -> dict[str, float]:
        """Learn from uint8 images, N×C×H×W, and return metrics such as the loss."""
        raise NotImplementedError

    def average_gradients(self, *also: Tensor) -> None:
        """Average the gradients, and `also`, over the processes of a `torchrun`."""
        distributed.average([*(p.grad for p in self.parameters() if p.grad is not None), *also])

    def save_state(self, path: Path, metadata: dict[str, Any]) -> None:
        if distributed.rank():
            return
        tensors = {f"model/{name}": tensor for name, tensor in self.state_dict().items()}
        for name, optimiser in self.optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{name}/{index}/{key}": value for key, value in moments.items()}
        write_tensors(path, _KIND, tensors, **metadata | {"steps_done": self.steps_done})

    def load_state(self, state: "TrainingState") -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): tensor
                for name, tensor in state.tensors.items()
                if name.startswith(prefix)
            }

        self.load_state_dict(under("model/"))
        for name, optimiser in self.optimisers.items():
            moments: dict[int, dict[str, Tensor]] = {}
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            for key, tensor in under(f"{name}/").items():
                index, moment = key.split("/")
                if tensor.ndim:  # fused Adam needs each moment in its weight's memory layout
                    tensor = torch.empty_like(weights[int(index)]).copy_(tensor)
                moments.setdefault(int(index), {})[moment] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.steps_done = state.metadata["steps_done"]


class TrainingState(NamedTuple):
    tensors: dict[str, Tensor]
    metadata: dict[str, Any]


def read_state(path: Path) -> TrainingState | None:
    return TrainingState(*read_tensors(path, _KIND)) if path.exists() else None


def fit(
    trainer: BaseTrainer,
    images: NDArray[np.uint8],
    labels: NDArray[np.int64],
    *,
    steps: int,
    batch: int,
    seed: int,
    state_file: Path,
    metadata: dict[str, Any],
) -> Generator[dict[str, float], None, None]:
    """Take the remaining steps over N×H×W×C images, yielding each step's metrics.

    The state is stored with `metadata` every 30 seconds, at the end, on Ctrl-C, and when the
    caller closes the iterator. Under `torchrun` the processes split each batch.
    """
    saved_at = time.monotonic()
    try:
        for number in range(trainer.steps_done, steps):
            rows = batch_rows(len(images), batch, seed, number)[
                distributed.rank() :: distributed.size()
            ]
            pixels = torch.from_numpy(images[rows]).permute(0, 3, 1, 2)
            with _defer_interrupt():
                metrics = trainer.step(number, pixels, torch.from_numpy(labels[rows]))
                if not all(map(math.isfinite, metrics.values())):
                    raise CheckpointError(
                        f"Training diverged at step {number + 1}: its loss is no longer a "
                        "number. Start again in a new folder with a lower `rate`."
                    )
                trainer.steps_done = number + 1
            if trainer.steps_done == steps or time.monotonic() - saved_at > _SAVE_SECONDS:
                trainer.save_state(state_file, metadata)
                saved_at = time.monotonic()
            yield metrics
    except (GeneratorExit, KeyboardInterrupt):
        trainer.save_state(state_file, metadata)
        raise


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Let Ctrl-C wait for the end of the block, so that no step is left half applied."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        handler(signal.SIGINT, None)


def batch_rows(count: int, batch: int, seed: int, number: int) -> NDArray[np.int64]:
    """Return the rows of batch `number` in an endless series of shuffled epochs."""
    epochs, places = np.divmod(np.arange(number * batch, (number + 1) * batch), count)
    return np.concatenate(
        [
            _epoch_order(count, seed, int(epoch))[places[epochs == epoch]]
            for epoch in np.unique(epochs)
        ]
    )


@lru_cache(maxsize=2)
def _epoch_order(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    # RandomState, because NumPy promises its streams for good and Generator's may change.
    return np.random.RandomState([seed, epoch]).permutation(count)
