"""The networks of a trained referee, three small ones or a distilled ResNet, and its file format.

Each takes 0-1 NCHW images. Its last two outputs are the logits of "shows one real thing" and
of "is as clean as the data"; those before are the classes'.
"""

import math
from itertools import pairwise, starmap
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import Field, ValidationError
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from gen_testing.classifiers.scalings import SCALINGS
from gen_testing.errors import InputError
from gen_testing.utils.config_types import Section
from gen_testing.utils.convolution import convolve
from gen_testing.utils.paths import is_file
from stylegan2_ada.errors import CheckpointError
from stylegan2_ada.tensor_files import is_safetensors, read_tensors, write_tensors

MAX_SIDE = 48  # larger images are reduced to this
_RESNET_SIDE = 64
_KINDS = "referee", "distilled referee"  # by `is_resnet`


class RefereeSpec(Section):
    class_names: tuple[str, ...] = Field(min_length=2, max_length=100_000)
    image_size: int = Field(ge=4)
    channels: int = Field(ge=1, le=3)
    width: int = Field(ge=1, le=256)
    is_resnet: bool = Field(default=False, exclude=True)  # a file says it by its kind

    @property
    def side(self) -> int:
        return _RESNET_SIDE if self.is_resnet else min(self.image_size, MAX_SIDE)


class Logits(NamedTuple):
    classes: Tensor  # [members, N, classes]
    real: Tensor  # [members, N]
    clean: Tensor


class Ensemble(nn.Module):
    def __init__(self, spec: RefereeSpec) -> None:
        super().__init__()
        self.spec = spec
        builders = (_resnet,) if spec.is_resnet else (_strided, _pooled, _patched)
        self.members = nn.ModuleList(build(spec) for build in builders)
        self.to(memory_format=torch.channels_last)

    def prepare(self, images: Tensor) -> Tensor:
        side = self.spec.side
        if images.shape[-1] != side:
            images = functional.interpolate(images, side, mode="bilinear", antialias=True)
        return (2 * images - 1).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Logits:
        centred = self.prepare(images)
        outputs = torch.stack([member(centred) for member in self.members]).float()
        return Logits(outputs[..., :-2], outputs[..., -2], outputs[..., -1])

    def fuse_batch_norm(self) -> "Ensemble":
        """Fold each batch normalisation into its convolution, and freeze the weights."""
        for unit in self.eval().modules():
            if isinstance(unit, _ConvBnRelu):
                unit[0] = fuse_conv_bn_eval(unit[0], unit[1])  # type: ignore[type-var, arg-type]
                unit[1] = nn.Identity()
        return self.requires_grad_(False).to(memory_format=torch.channels_last)


class _Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.bias, self.stride, self.padding)  # type: ignore[arg-type]


class _ConvBnRelu(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        convolution = _Conv(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _ConvBnRelu(inputs, outputs, 3, stride)
        self.second = _ConvBnRelu(outputs, outputs)
        self.skip = nn.Identity() if stride == 1 else _ConvBnRelu(inputs, outputs, 1, stride)
        for unit in (self.second, self.skip):
            if isinstance(unit, _ConvBnRelu):
                del unit[2]  # the ReLU follows the sum

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.second(self.first(x)) + self.skip(x))


class _ImageNetInput(nn.Module):
    """From −1 to 1, grey or RGB, to ImageNet's normalisation."""

    def forward(self, images: Tensor) -> Tensor:
        imagenet = SCALINGS["imagenet"]
        mean, std = images.new_tensor([imagenet.mean, imagenet.std])[..., None, None]
        return torch.div(images + 1 - 2 * mean, 2 * std)


def _resnet(spec: RefereeSpec) -> nn.Module:
    """Build the first three stages of a ResNet-18."""
    w = spec.width
    return nn.Sequential(
        _ImageNetInput(),
        _ConvBnRelu(3, w, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        *starmap(_Residual, pairwise((w, w, w, 2 * w, 2 * w, 4 * w, 4 * w))),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * w, len(spec.class_names) + 2),
    )


def _head(inputs: int, spec: RefereeSpec) -> list[nn.Module]:
    hidden = 8 * spec.width
    outputs = len(spec.class_names) + 2
    return [nn.Flatten(), nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs)]


def _strided(spec: RefereeSpec) -> nn.Module:
    w = spec.width
    last = math.ceil(spec.side / 8)
    return nn.Sequential(
        _ConvBnRelu(spec.channels, w, 5, 2),
        _ConvBnRelu(w, 2 * w, stride=2),
        _ConvBnRelu(2 * w, 3 * w),
        _ConvBnRelu(3 * w, 4 * w, stride=2),
        *_head(4 * w * last**2, spec),
    )


def _pooled(spec: RefereeSpec) -> nn.Module:
    w = spec.width
    last = math.ceil(spec.side // 2 / 4)
    return nn.Sequential(
        _ConvBnRelu(spec.channels, w, 4, 2),
        _ConvBnRelu(w, 2 * w),
        nn.MaxPool2d(2, ceil_mode=True),
        _ConvBnRelu(2 * w, 4 * w),
        nn.MaxPool2d(2, ceil_mode=True),
        *_head(4 * w * last**2, spec),
    )


def _patched(spec: RefereeSpec) -> nn.Module:
    """Build a network that ends in global average pooling, and so ignores position."""
    w = spec.width
    return nn.Sequential(
        _ConvBnRelu(spec.channels, 3 * w, 7, 4),
        _ConvBnRelu(3 * w, 3 * w),
        _ConvBnRelu(3 * w, 4 * w, stride=2),
        _ConvBnRelu(4 * w, 6 * w),
        nn.AdaptiveAvgPool2d(1),
        *_head(6 * w, spec),
    )


def save_ensemble(ensemble: Ensemble, path: Path) -> None:
    tensors = {
        name: tensor.half() if tensor.is_floating_point() else tensor
        for name, tensor in ensemble.state_dict().items()
    }
    spec = ensemble.spec
    write_tensors(path, _KINDS[spec.is_resnet], tensors, spec=spec.model_dump(mode="json"))


def load_ensemble(path: Path) -> Ensemble:
    advice = "Name a file that `gen-testing train referee` wrote."
    if not is_file(path):
        raise InputError(f"The referee {path} is not a file. {advice}")
    try:
        with path.open("rb") as file:
            if not is_safetensors(file.read(9)):
                raise InputError(
                    f"{path} is no referee's file. {advice} A classifier of your own can join "
                    "one as referee.members, in a config."
                )
        tensors, facts = read_tensors(path, *_KINDS)
        spec = RefereeSpec.model_validate(facts.get("spec"))
        with torch.device("meta"):  # allocates nothing that the file does not hold
            ensemble = Ensemble(spec.model_copy(update={"is_resnet": facts["kind"] == _KINDS[1]}))
        weights = {k: v.float() if v.is_floating_point() else v for k, v in tensors.items()}
        ensemble.load_state_dict(weights, assign=True)
    except CheckpointError as error:
        raise InputError(str(error)) from error
    except (ValidationError, RuntimeError, OSError) as error:
        raise InputError(f"The referee {path} is damaged. {advice}") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"The referee {path} holds NaN or infinite weights. Train it again.")
    return ensemble.fuse_batch_norm()
