"""Embeddings whose squared Euclidean distance is a perceptual distance."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from gen_testing.errors import InputError, one_line
from gen_testing.models.recipe import Pixels
from gen_testing.reports.weights import LPIPS, Metric
from stylegan2_ada.files import is_safetensors

_SMALLEST = 64  # AlexNet's last layers need this many pixels
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Embed = Callable[[Pixels], Tensor]


def load_embedding(metric: Metric) -> Embed:
    """A function from N×H×W×C pixels to N rows of float64."""
    # Building a network draws initial weights, which must not disturb the caller's stream.
    with torch.random.fork_rng(devices=[]):
        try:
            layers = (_lpips if metric.name == LPIPS else _resnet)(_read(metric.weights))
        except Exception as error:  # torch and safetensors fail with many types
            raise InputError(
                f"{metric.weights} does not hold the weights for {metric.name} "
                f"({one_line(error)}). {metric.remedy}"
            ) from error

    @torch.inference_mode()
    def embed(pixels: Pixels) -> Tensor:
        # Dividing by √area turns the sum over positions into LPIPS's spatial mean.
        maps = layers(as_input(pixels))
        return torch.cat([m.flatten(1) / m[0, 0].numel() ** 0.5 for m in maps], dim=1).double()

    return embed


def as_input(pixels: Pixels) -> Tensor:
    """Three channels in −1 to 1, enlarged bilinearly if small."""
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    if images.shape[-1] < _SMALLEST:
        images = functional.interpolate(images, size=_SMALLEST, mode="bilinear")
    return images.expand(-1, 3, -1, -1)


def _read(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        if is_safetensors(file.read(9)):
            return load_file(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch's message would advise loading it unsafely
            raise ValueError("it is no state dict of plain tensors") from error


def _lpips(weights: dict[str, Tensor]) -> Callable[[Tensor], list[Tensor]]:
    import lpips

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # lpips calls torchvision with deprecated arguments
        model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    # lpips calls torchvision's features.3.weight slice2.3.weight.
    trunk = {key: weights[f"features.{key.partition('.')[2]}"] for key in model.net.state_dict()}
    if not all(tensor.isfinite().all() for tensor in trunk.values()):
        raise ValueError("some weights are not numbers")
    model.net.load_state_dict(trunk)
    scales = [head.model[-1].weight.detach().sqrt() for head in model.lins]

    def layers(images: Tensor) -> list[Tensor]:
        features = model.net(model.scaling_layer(images))
        return [lpips.normalize_tensor(f) * s for f, s in zip(features, scales, strict=True)]

    return layers


def _resnet(weights: dict[str, Tensor]) -> Callable[[Tensor], list[Tensor]]:
    from torchvision.models import resnet18

    net = resnet18().eval()
    net.load_state_dict(weights)  # timm's ResNet-18 has torchvision's layout
    mean, deviation = (
        torch.tensor(v)[:, None, None] for v in (_IMAGENET_MEAN, _IMAGENET_DEVIATION)
    )

    def layers(images: Tensor) -> list[Tensor]:
        maps = [net.relu(net.bn1(net.conv1(((images + 1) / 2 - mean) / deviation)))]
        x = net.maxpool(maps[0])
        for stage in (net.layer1, net.layer2, net.layer3, net.layer4):
            x = stage(x)
            maps.append(x)
        return [functional.normalize(m, dim=1, eps=1e-10) for m in maps]

    return layers
