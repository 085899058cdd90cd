"""Measure w_avg, the centre that truncation pulls toward."""

import copy

import numpy as np
import torch
from torch.nn import functional

from stylegan2_ada.generator import Generator

_SAMPLES, _BATCH = 16_384, 512  # the standard error is under 1% of the spread of w


@torch.no_grad()
def recompute_w_avg(generator: Generator) -> Generator:
    """Return a copy whose w_avg is the mean of its own w, over all classes equally.

    The running mean that training keeps starts at zero and lags behind the weights, so after a
    short training it is far from the mean of the moving-average generator that is saved.
    """
    measured = copy.deepcopy(generator)
    mapping, rng = measured.mapping, np.random.RandomState(0)
    count = -(-_SAMPLES // generator.c_dim) * generator.c_dim
    total = torch.zeros_like(mapping.w_avg, dtype=torch.float64)
    for labels in (torch.arange(count, device=total.device) % generator.c_dim).split(_BATCH):
        z = torch.from_numpy(rng.randn(len(labels), generator.z_dim)).to(mapping.w_avg)
        total += mapping.latent(z, functional.one_hot(labels, generator.c_dim)).double().sum(dim=0)
    mapping.w_avg.copy_(total / count)
    return measured
