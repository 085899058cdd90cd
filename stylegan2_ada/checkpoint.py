"""Load a network from either checkpoint format, and save a generator in ours."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from stylegan2_ada import nvidia
from stylegan2_ada.discriminator import Discriminator
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.generator import Generator
from stylegan2_ada.tensor_files import is_safetensors, read_tensors, write_tensors

MAX_FILE_BYTES = 4 * 2**30  # NVIDIA's largest StyleGAN2 snapshots have under 0.4 GB
_KIND = "generator"
_WANTED = "a .safetensors file from `gen-testing train generator`, or an NVIDIA StyleGAN2 .pkl"

_Network = TypeVar("_Network", bound=nn.Module)


def load_generator(path: str | os.PathLike[str]) -> Generator:
    """Load our own checkpoint, or `G_ema` from an NVIDIA pickle, without running any of its code.

    The content decides the format, not the file's name. The generator comes on the CPU, in
    eval mode, with gradients for its weights turned off.

    Args:
        path: A .safetensors or .pkl file.

    Returns:
        The generator.

    Raises:
        CheckpointError: The file is missing, damaged, or not a StyleGAN2 generator.

    Example:
        >>> stylegan2_ada.load_generator("training/mnist/generator.safetensors").c_dim
        10
    """
    path = Path(path)
    with _report_read_errors(path, "generator"):
        if _detect_format(path) == "pickle":
            return _assemble(Generator, *nvidia.read_generator(path))
        tensors, metadata = read_tensors(path, _KIND)
        return _assemble(Generator, metadata["network"], tensors)


def load_discriminator(path: str | os.PathLike[str]) -> Discriminator:
    """Load `D` from an NVIDIA pickle, without running any of its code.

    Args:
        path: The .pkl file.

    Returns:
        The discriminator, on the CPU and in eval mode.

    Example:
        >>> D = stylegan2_ada.load_discriminator("network.pkl")  # doctest: +SKIP
    """
    path = Path(path)
    with _report_read_errors(path, "discriminator"):
        if _detect_format(path) != "pickle":
            raise CheckpointError(f"{path} holds no discriminator; only NVIDIA's .pkl files do.")
        return _assemble(Discriminator, *nvidia.read_discriminator(path))


def save_generator(generator: Generator, path: str | os.PathLike[str]) -> None:
    """Write a generator atomically, as safetensors with versioned metadata.

    Args:
        generator: The network.
        path: The file to write.

    Returns:
        None.

    Example:
        >>> G = stylegan2_ada.Generator(8, 2, 8, 16, 3, channel_max=8)
        >>> stylegan2_ada.save_generator(G, "untrained.safetensors")
    """
    save_with_metadata(generator, Path(path))


def save_with_metadata(generator: Generator, path: Path, **metadata: Any) -> None:
    network = generator._spec.model_dump(mode="json")
    write_tensors(path, _KIND, generator.state_dict(), network=network, **metadata)


def read_data_info(path: Path) -> dict[str, Any]:
    """Return the `class_names` and `image_size` of the training data, if the file has them."""
    with _report_read_errors(path, "generator"):
        data = (
            {} if _detect_format(path) == "pickle" else read_tensors(path, _KIND)[1].get("data", {})
        )
        return {key: data[key] for key in ("class_names", "image_size") if key in data}


@contextmanager
def _report_read_errors(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except CheckpointError:
        raise
    except FileNotFoundError as error:
        raise CheckpointError(f"{path} does not exist. Name {_WANTED}.") from error
    except OSError as error:
        raise CheckpointError(
            f"{path} cannot be read: {error.strerror}. Name {_WANTED}."
        ) from error
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise CheckpointError(
            f"{path} is not a StyleGAN2 {what} that this release can read "
            f"({_describe_error(error)}). Use {_WANTED}."
        ) from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"[:200]
    return (f"it has no {error}" if isinstance(error, KeyError) else str(error))[:200]


def _detect_format(path: Path) -> Literal["pickle", "safetensors"]:
    with path.open("rb") as file:
        start = file.read(64)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CheckpointError(f"{path} is over the limit of 4 GiB. Name {_WANTED}.")
    if is_safetensors(start):
        return "safetensors"
    if start[:1] == b"\x80":
        return "pickle"
    if not start:
        found = "empty"
    elif start.startswith(b"PK"):
        found = "a zip archive, perhaps from torch.save"
    elif start.startswith(b"version https://git-lfs"):
        found = "a Git LFS pointer (run `git lfs pull`)"
    elif start.lstrip().startswith(b"<"):
        found = "a web page, so its download probably failed"
    else:
        found = "not a generator checkpoint"
    raise CheckpointError(f"{path} is {found}. Use {_WANTED}.")


def _assemble(
    build: Callable[..., _Network], arguments: dict[str, object], tensors: dict[str, Tensor]
) -> _Network:
    # On the meta device nothing is allocated for shapes that the file merely claims.
    with torch.device("meta"):
        network = build(**arguments)
    expected = network.state_dict()
    if odd := sorted(expected.keys() ^ tensors.keys()):
        raise ValueError(f"{odd[0]} is {'missing' if odd[0] in expected else 'unexpected'}")

    for name, tensor in tensors.items():
        owner, _, attribute = name.rpartition(".")
        if attribute == "resample_filter" and tensor.ndim in (1, 2) and tensor.numel():
            network.get_submodule(owner).register_buffer(attribute, tensor)  # of any length
        elif tensor.shape != expected[name].shape:
            raise ValueError(f"{name} is {list(tensor.shape)}, not {list(expected[name].shape)}")
        if not (tensor.is_floating_point() and tensor.float().isfinite().all()):
            raise ValueError(f"{name} holds values that are not finite numbers")
    own = {name: tensor.float().contiguous().clone() for name, tensor in tensors.items()}
    network.load_state_dict(own, assign=True)
    return network.requires_grad_(False).eval()
