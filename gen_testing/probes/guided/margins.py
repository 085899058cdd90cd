"""How far the classifier is from the wanted error, for N×C×H×W grey levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gen_testing.classifiers.outputs import log_odds
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.guided import gradient_estimation
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.stability import Jitter

# The image itself, and a copy toward each corner. They differ from those that measure `stability`.
SEARCHED = (
    Jitter(0, 0, 0),
    *(Jitter(0.5, 0.5, 3), Jitter(-0.5, -0.5, 3), Jitter(0.5, -0.5, -3), Jitter(-0.5, 0.5, -3)),
)
_GRAD_DECAY = 0.85  # of an estimated gradient, from step to step


@dataclass(frozen=True)
class ClassifierMargins:
    evaluator: Evaluator
    options: GuidedOptions
    rng: np.random.RandomState

    def log_probabilities(self, images: Tensor) -> Tensor:
        """Ask the classifier in its own runtime, which for ONNX is not torch."""
        probabilities = self.evaluator.classifier.precise_probabilities(to_pixels(images))
        logs = torch.from_numpy(np.log(probabilities + 1e-300)).to(images.device, torch.float32)
        return sharpen(logs, self.options.sharpness)

    def trace(self, images: Tensor) -> Tensor:
        """As `log_probabilities`, with gradients."""
        return sharpen(self.evaluator.classifier.log_probabilities(images), self.options.sharpness)

    def margin(self, logs: Tensor, labels: Tensor) -> Tensor:
        """Return the log-odds that must fall below 0 for the wanted error."""
        target = self.options.target_class
        if target is None:
            return log_odds(logs, labels)
        return -log_odds(logs, torch.full_like(labels, int(target)))

    def lead(self, logs: Tensor, labels: Tensor) -> Tensor:
        """Return by how many logits the wanted wrong answer leads, from [K, N, classes]."""
        target = self.options.target_class
        labels = labels if target is None else torch.full_like(labels, int(target))
        own = torch.nn.functional.one_hot(labels, logs.shape[-1]).bool()
        lead = logs.masked_fill(own, -torch.inf).amax(dim=-1) - (logs * own).sum(dim=-1)
        return lead if target is None else -lead

    @torch.no_grad()
    def estimate_gradient(
        self, images: Tensor, margin: Tensor, labels: Tensor, previous: Sequence[np.ndarray | None]
    ) -> Tensor:
        """Estimate the margin's gradient from the classifier's answers, and from the last one."""

        def measure(perturbed: Tensor) -> Tensor:
            logs = self.log_probabilities(perturbed.flatten(0, 1))
            return self.margin(logs.unflatten(0, perturbed.shape[:2]).transpose(0, 1), labels).T

        nothing = np.zeros(images.shape[1:], np.float32)
        last_grads = np.stack([nothing if grad is None else grad for grad in previous])
        prior = _GRAD_DECAY * torch.from_numpy(last_grads).to(images.device, torch.float32)
        return gradient_estimation.estimate_gradient(
            images, margin, prior, self.options.nudges, measure, self.rng
        )


def sharpen(logs: Tensor, factor: float) -> Tensor:
    """Return the log-probabilities that logits multiplied by `factor` would give."""
    return logs if factor == 1 else (factor * logs).log_softmax(dim=-1)


def gradient(values: Tensor, of: Tensor) -> Tensor:
    return torch.autograd.grad(values.sum(), of, retain_graph=True)[0].nan_to_num(0, 0, 0)


def to_pixels(images: Tensor) -> Pixels:
    return images.detach().permute(0, 2, 3, 1).byte().contiguous().cpu().numpy()
