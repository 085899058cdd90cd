"""The photo sets and the models that the benchmarks of `scan` use.

Each model is a pretrained ImageNet network with a linear head. The classifiers' heads are fitted
on five eighths of the training photos. The other three eighths, `dev`, are for choosing settings,
so that the test photos are used only to score.
"""

import argparse
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch import Tensor, nn

from gen_testing.training.networks import to_onnx
from gen_testing.utils.cache import cache_folder

SIZE = 224
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALISATION = {"resnet18": _IMAGENET, "resnet50": _IMAGENET, "vit": ((0.5,) * 3, (0.5,) * 3)}
PREPROCESSING = {"resnet18": "imagenet", "resnet50": "imagenet", "vit": "inception"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", type=Path, help="a tar with train/CLASS/ and test/CLASS/")
    parser.add_argument("--work", type=Path, default=cache_folder() / "benchmarks" / "photos")


def unpack(archive: Path, work: Path) -> Path:
    """Return a folder with the splits `fit`, `dev` and `test`, and `field` if the set has it."""
    folder = work / archive.stem
    if not (folder / "dev").is_dir():
        with tarfile.open(archive) as tar:
            tar.extractall(folder / "unpacked", filter="data")
        root = next((folder / "unpacked").rglob("train")).parent
        for split in (*root.glob("test"), *root.glob("field")):
            shutil.copytree(split, folder / split.name, dirs_exist_ok=True)
        for number, file in enumerate(sorted((root / "train").glob("*/*"))):
            target = folder / ("fit" if number % 8 < 5 else "dev") / file.parent.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    return folder


def list_photos(split: Path) -> tuple[list[Path], np.ndarray]:
    files, names = sorted(split.glob("*/*")), sorted(path.name for path in split.iterdir())
    return files, np.array([names.index(file.parent.name) for file in files])


def read_photo(file: Path) -> Image.Image:
    return ImageOps.fit(Image.open(file).convert("RGB"), (SIZE, SIZE), Image.Resampling.LANCZOS)


def to_batch(images: Sequence[Image.Image], name: str) -> Tensor:
    mean, std = (torch.tensor(values)[:, None, None] for values in NORMALISATION[name])
    pixels = torch.tensor(np.stack([image.convert("RGB") for image in images]))
    return (pixels.permute(0, 3, 1, 2) / 255 - mean) / std


class _Vit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "google/vit-base-patch16-224"
        self.model = transformers.ViTForImageClassification.from_pretrained(name).vit

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).last_hidden_state[:, 0]


@torch.no_grad()
def run_model(model: nn.Module, images: Sequence[Image.Image], name: str) -> np.ndarray:
    parts = [model(to_batch(images[at : at + 16], name)) for at in range(0, len(images), 16)]
    return torch.cat(parts).numpy()


def load_body(name: str) -> nn.Module:
    body = _Vit() if name == "vit" else timm.create_model(f"{name}.a1_in1k", True, num_classes=0)
    return body.eval()


def read_features(folder: Path, name: str, split: str) -> np.ndarray:
    """Return the network's features of `list_photos`. They are kept in `folder`."""
    file = folder / f"{name}-{split}.npy"
    if not file.exists():
        files, _ = list_photos(folder / split)
        np.save(file, run_model(load_body(name), list(map(read_photo, files)), name))
    return np.load(file)


def fit_model(folder: Path, name: str, splits: Sequence[str] = ("fit",)) -> nn.Sequential:
    """Return the network with a head for these splits."""
    features = [read_features(folder, name, split) for split in splits]
    labels = [list_photos(folder / split)[1] for split in splits]
    head = fit_head(np.concatenate(features), np.concatenate(labels))
    return nn.Sequential(load_body(name), head).eval()


def fit_head(features: np.ndarray, labels: np.ndarray) -> nn.Linear:
    grid = {"C": np.logspace(-3, 1, 5)}
    search = GridSearchCV(LogisticRegression(max_iter=500), grid, scoring="neg_log_loss", cv=3)
    fitted = search.fit(features, labels).best_estimator_
    weight, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    if len(weight) == 1:  # two classes
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    head = nn.Linear(weight.shape[1], len(weight))
    head.load_state_dict({"weight": weight, "bias": bias})
    return head


def write_onnx(folder: Path, name: str) -> Path:
    """Export the classifier. The file does not say how its input is normalised."""
    if not (file := folder / f"{name}.onnx").exists():
        file.write_bytes(to_onnx(fit_model(folder, name), 3, SIZE))
    return file
