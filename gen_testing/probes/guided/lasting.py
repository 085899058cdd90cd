"""The margin of a lasting find: the image must be wrong, and so must jittered copies of it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.stability import Jitter, apply_jitters

# The image itself, and a copy toward each corner. They differ from those that measure `stability`.
SEARCHED = (
    Jitter(0, 0, 0),
    *(Jitter(0.5, 0.5, 3), Jitter(-0.5, -0.5, 3), Jitter(0.5, -0.5, -3), Jitter(-0.5, 0.5, -3)),
)
_GUIDING_COPIES = 2  # the hardest ones give the gradient; all five would cost more than they gain


class Copies(NamedTuple):
    logs: Tensor  # the log-probabilities for the images themselves, [N, classes]
    hardest: Tensor  # the copies that are furthest from the wanted answer, [K, N, C, H, W]
    hardest_logs: Tensor  # [K, N, classes]
    shortfall: Tensor  # the logits that are missing for a lasting find, [N]


def classify_copies(
    images: Tensor, labels: Tensor, options: GuidedOptions, classify: Callable[[Tensor], Tensor]
) -> Copies:
    """`classify` gives log-probabilities. Gradients pass from `hardest` to `images`."""
    copies = apply_jitters(images, SEARCHED)
    copies = copies + (copies.round() - copies).detach()
    logs = classify(copies.flatten(0, 1)).unflatten(0, copies.shape[:2])
    leads = _measure_lead(logs, labels, options.target_class)
    places = leads.argsort(dim=0, stable=True)[:_GUIDING_COPIES], torch.arange(len(images))
    return Copies(logs[0], copies[places], logs[places], options.min_margin - leads.amin(dim=0))


def _measure_lead(logs: Tensor, labels: Tensor, target: int | str | None) -> Tensor:
    """Return by how many logits the wanted wrong answer leads, from [K, N, classes]."""
    labels = labels if target is None else torch.full_like(labels, int(target))
    own = torch.nn.functional.one_hot(labels, logs.shape[-1]).bool()
    lead = logs.masked_fill(own, -torch.inf).amax(dim=-1) - (logs * own).sum(dim=-1)
    return lead if target is None else -lead
