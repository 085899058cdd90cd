"""Load the weights for transfer learning from a checkpoint."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from stylegan2_ada.checkpoint import load_discriminator, load_generator
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.training_loop import read_state

STATE_FILE = "generator-state.safetensors"


class Pretrained(NamedTuple):
    shapes: dict[str, Any]  # the arguments of the "generator" and, if known, the "discriminator"
    tensors: dict[str, Tensor]  # under their names in a Trainer


def read_pretrained(path: Path) -> Pretrained:
    """Read a generator, and any discriminator in its pickle or in the training state beside it."""
    generator = load_generator(path)
    shapes = {"generator": generator._spec.model_dump(mode="json")}
    networks: dict[str, nn.Module] = {"generator": generator, "average": generator}
    tensors: dict[str, Tensor] = {}
    with suppress(CheckpointError):
        networks["discriminator"] = discriminator = load_discriminator(path)
        shapes["discriminator"] = discriminator._spec.model_dump(mode="json")
    if "discriminator" not in shapes and (state := read_state(path.with_name(STATE_FILE))):
        own = {name.removeprefix("model/"): value for name, value in state.tensors.items()}
        if has_weights(generator, own, prefix="average."):  # the state is of this training
            tensors = {n: v for n, v in own.items() if n.startswith(("discriminator", "class_"))}
            shapes = (state.metadata.get("shapes") or {}) | shapes
    for prefix, network in networks.items():
        tensors |= network.state_dict(prefix=f"{prefix}.")
    return Pretrained(shapes, tensors)


def has_weights(network: nn.Module, tensors: dict[str, Tensor], prefix: str = "") -> bool:
    """Return whether `tensors` holds the network's exact parameters. Buffers are not compared."""
    return all(
        prefix + name in tensors and torch.equal(value.cpu(), tensors[prefix + name].cpu())
        for name, value in network.named_parameters()
    )


def copy_weights(trainer: nn.Module, start: Pretrained) -> list[str]:
    """Copy every tensor that fits. Returns the names of the parameters that start afresh."""
    own = trainer.state_dict()
    fitting = {n: v for n, v in start.tensors.items() if n in own and v.shape == own[n].shape}
    trainer.load_state_dict(fitting, strict=False)
    return [name for name, _ in trainer.named_parameters() if name not in fitting]
