"""Embeddings whose squared Euclidean distance is a perceptual distance."""

import warnings
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from gen_testing.errors import one_line
from gen_testing.images import Pixels
from gen_testing.reports.metric_weights import LPIPS, Metric
from gen_testing.utils.legacy_torch import is_legacy_file, read_legacy_file
from stylegan2_ada.tensor_files import is_safetensors

_MIN_SIZE = 64  # AlexNet's last layers need this many pixels
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
# Its convolutions under torchvision's keys: inputs, outputs, kernel, stride and padding.
_ALEXNET = {
    "0": (3, 64, 11, 4, 2),
    "3": (64, 192, 5, 1, 2),
    "6": (192, 384, 3, 1, 1),
    "8": (384, 256, 3, 1, 1),
    "10": (256, 256, 3, 1, 1),
}
_AFTER_POOLING = ("3", "6")


class WeightsError(Exception):
    """A file does not hold the weights of the metric's network."""


def load_embedding(metric: Metric) -> Callable[[Pixels], Tensor]:
    """Return a function from N×H×W×C pixels to N rows of float64."""
    # Building a network draws initial weights, which must not disturb the caller's stream.
    with torch.random.fork_rng(devices=[]):
        layers = (_load_lpips if metric.name == LPIPS else _load_resnet)(metric.weights)

    @torch.inference_mode()
    def embed(pixels: Pixels) -> Tensor:
        # Dividing by √area turns the sum over positions into LPIPS's spatial mean.
        maps = layers(preprocess(pixels))
        return torch.cat([m.flatten(1) / m[0, 0].numel() ** 0.5 for m in maps], dim=1).double()

    return embed


def preprocess(pixels: Pixels) -> Tensor:
    """Return three channels in −1 to 1, enlarged bilinearly if small."""
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    if min(images.shape[2:]) < _MIN_SIZE:
        size = [max(side, _MIN_SIZE) for side in images.shape[2:]]
        images = functional.interpolate(images, size=size, mode="bilinear")
    return images.expand(-1, 3, -1, -1)


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        if is_safetensors(file.read(9)):
            return load_file(path)
    if is_legacy_file(path):
        return dict(read_legacy_file(path))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch's message would advise loading it unsafely
            raise ValueError("it is no state dict of plain tensors") from error


def _load_weights(network: nn.Module, path: Path) -> None:
    """The network may be on the meta device."""
    try:
        stored = _read_state_dict(path)
        weights = {key: stored[key].to(own.dtype) for key, own in network.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("some weights are not numbers")
        network.load_state_dict(weights, assign=True)
    except Exception as error:  # torch and safetensors fail with many types
        raise WeightsError(one_line(error)) from error


def _load_lpips(alexnet: Path) -> Callable[[Tensor], list[Tensor]]:
    """Take the learnt scales from the package lpips, without importing it.

    It imports torchvision, and that torch's compiler, which would take half of a report's time.
    """
    file = distribution("lpips").locate_file("lpips/weights/v0.1/alex.pth")
    heads = _read_state_dict(Path(str(file)))
    scales = [heads[f"lin{index}.model.1.weight"].sqrt() for index in range(len(_ALEXNET))]
    with torch.device("meta"):
        features = nn.ModuleDict({key: nn.Conv2d(*sizes) for key, sizes in _ALEXNET.items()})
    _load_weights(nn.ModuleDict({"features": features}), alexnet)

    def layers(images: Tensor) -> list[Tensor]:
        x = _normalize(images)
        maps = []
        for key, convolution in features.items():
            if key in _AFTER_POOLING:
                x = functional.max_pool2d(x, 3, 2)
            x = convolution(x).relu_()
            maps.append(x)
        pairs = zip(maps, scales, strict=True)
        return [functional.normalize(m, dim=1, eps=1e-10) * scale for m, scale in pairs]

    return layers


def _normalize(images: Tensor) -> Tensor:
    mean, deviation = images.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
    return torch.div((images + 1) / 2 - mean, deviation)


def _load_resnet(weights: Path) -> Callable[[Tensor], list[Tensor]]:
    try:
        from torchvision.models import resnet18
    except (ImportError, RuntimeError) as error:  # as beside a torch of another release
        raise RuntimeError(
            f"torchvision does not load ({one_line(error)}). Install the one for your torch."
        ) from error

    net = resnet18().eval()
    _load_weights(net, weights)  # timm's ResNet-18 has torchvision's layout

    def layers(images: Tensor) -> list[Tensor]:
        maps = [net.relu(net.bn1(net.conv1(_normalize(images))))]
        x = net.maxpool(maps[0])
        for stage in (net.layer1, net.layer2, net.layer3, net.layer4):
            x = stage(x)
            maps.append(x)
        return [functional.normalize(m, dim=1, eps=1e-10) for m in maps]

    return layers
