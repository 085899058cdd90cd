"""`train classifier`: a LeNet-style network, written as ONNX."""

import io
import math
import warnings
from collections import deque
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from gen_testing.config.classifier_recipe import ClassifierRecipe
from gen_testing.datasets import Dataset, find_dataset
from gen_testing.errors import InputError, writing_to
from gen_testing.locking import exclusive
from gen_testing.training.job import Job
from stylegan2_ada.files import write_atomically
from stylegan2_ada.loop import Learner, seeded

_WARM_UP = 0.1  # share of the steps


def lenet(channels: int, size: int, classes: int, dropout: float) -> nn.Sequential:
    """Takes 0-1 NCHW images and returns logits."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * (size // 4) ** 2, 128),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(128, classes),
    )


class _ClassifierTrainer(Learner):
    def __init__(self, recipe: ClassifierRecipe, dataset: Dataset, device: torch.device) -> None:
        super().__init__()
        count, size, _, channels = dataset.images.shape
        self.recipe, self.device = recipe, device
        self.steps = math.ceil(recipe.epochs * count / recipe.batch)
        with seeded(device, recipe.seed):
            self.network = lenet(channels, size, len(dataset.class_counts), recipe.dropout)
        self.to(device)
        adam = torch.optim.AdamW(self.parameters(), weight_decay=recipe.weight_decay, fused=True)
        self.optimisers = {"adam": adam}

    def step(self, number: int, images: Tensor, labels: Tensor) -> dict[str, float]:
        with seeded(self.device, self.recipe.seed, 1, number):
            logits = self.network(images.to(self.device) / 255)
        loss = functional.cross_entropy(logits, labels.to(self.device))
        self.zero_grad()
        loss.backward()
        done = (number + 0.5) / self.steps  # the rate rises in a line, then falls in one
        adam = self.optimisers["adam"]
        adam.param_groups[0]["lr"] = self.recipe.rate * min(
            done / _WARM_UP, (1 - done) / (1 - _WARM_UP)
        )
        adam.step()
        return {"loss": loss.item()}


def train_classifier(job: Job, out: Path) -> dict[str, object]:
    recipe, shape = job.config.train.classifier, job.dataset.images.shape[1:]
    test = find_dataset(Path(job.config.data.path or ""), "test")
    if test is not None and test.images.shape[1:] != shape:
        raise InputError(
            f"The test images in {job.config.data.path} have another size than the training "
            "images. Keep one data set in the folder."
        )
    trainer = _ClassifierTrainer(recipe, job.dataset, job.device)
    file = out / "classifier.onnx"
    with exclusive(out, "train"), writing_to(out):
        deque(job.run(trainer, trainer.steps, recipe.batch, recipe.seed), maxlen=0)
        network = trainer.network.cpu().eval()
        write_atomically(file, to_onnx(network, shape[2], shape[0]))
    return {"classifier": str(file), "test_accuracy": test and _accuracy(network, test)}


def to_onnx(network: nn.Module, channels: int, size: int) -> bytes:
    # The tracing exporter needs no further package and puts no source paths in the file.
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.zeros(2, channels, size, size),),
            content,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
    return content.getvalue()


@torch.inference_mode()
def _accuracy(network: nn.Module, test: Dataset) -> float:
    batches = torch.from_numpy(test.images).permute(0, 3, 1, 2).split(500)
    predicted = torch.cat([network(batch / 255).argmax(dim=1) for batch in batches])
    return float((predicted.numpy() == test.labels).mean())
