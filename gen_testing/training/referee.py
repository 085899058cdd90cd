"""`train referee`: three networks that tell an image's class, and whether it shows anything."""

import math
from collections import deque
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from gen_testing.config.training import RefereeRecipe
from gen_testing.referees.ensemble import Referee
from gen_testing.referees.networks import Ensemble, RefereeSpec, load_ensemble, save_ensemble
from gen_testing.training.classifier import Supervised
from gen_testing.training.job import Job
from gen_testing.training.referee_augmentation import lesson
from stylegan2_ada import distributed
from stylegan2_ada.loop import in_precision, mirrored, seeded, step_stream

_CLEAN_WEIGHT = 0.3
_MIN_STEPS = 2000  # unless the epochs are stated: a small data set needs many passes
_EPOCHS = 12


class RefereeTrainer(Supervised):
    def __init__(
        self, recipe: RefereeRecipe, spec: RefereeSpec, steps: int, device: torch.device
    ) -> None:
        super().__init__()
        self.recipe, self.device = recipe, device
        with seeded(device, recipe.seed, 1):  # the 1 sets it apart from a classifier's weights
            self.ensemble = Ensemble(spec)
        self.begin(recipe.rate, recipe.weight_decay, steps, device)

    def step(self, number: int, images: Tensor, labels: Tensor) -> dict[str, float]:
        recipe, spec = self.recipe, self.ensemble.spec
        with step_stream(self.device, recipe.seed, number):
            images = functional.interpolate(images / 255, spec.side, mode="area")
            images = mirrored(images) if recipe.mirror else images
            taught = lesson(images.contiguous(), labels, len(spec.class_names))
        images, classes, weights, real, clean = (part.to(self.device) for part in taught)
        with in_precision(self.device, recipe.precision):
            found = self.ensemble(images)
        binary = functional.binary_cross_entropy_with_logits
        loss = -((found.classes.log_softmax(dim=2) * classes).sum(dim=2) * weights).mean()
        loss = loss + binary(found.real, real.expand_as(found.real))
        loss = loss + _CLEAN_WEIGHT * binary(found.clean, clean.expand_as(found.clean))
        return self.descend(number, loss)


def train_referee(job: Job, out: Path) -> dict[str, object]:
    recipe, (count, size, _, channels) = job.config.train.referee, job.dataset.images.shape
    steps = math.ceil((recipe.epochs or _EPOCHS) * count / recipe.batch)
    steps = steps if recipe.epochs else max(steps, _MIN_STEPS)
    spec = RefereeSpec(
        class_names=job.dataset.names, image_size=size, channels=channels, width=recipe.width
    )
    trainer = RefereeTrainer(recipe, spec, steps, job.device)
    file, accuracy = out / "referee.safetensors", None
    with job.writing(out):
        deque(job.run(trainer, steps, recipe.batch, recipe.seed), maxlen=0)
        if distributed.rank() == 0:
            save_ensemble(trainer.ensemble, file)
            if job.test:
                classes, _ = Referee(load_ensemble(file).to(job.device)).signals(job.test.images)
                accuracy = float((classes.argmax(axis=1) == job.test.labels).mean())
    return {"referee": str(file), "test_accuracy": accuracy}
