"""The recipes that `sample` draws with a diffusion model."""

from contextlib import ExitStack

import torch

from gen_testing.config.request import Request
from gen_testing.errors import InputError
from gen_testing.sources.recipe import Seed
from gen_testing.utils.progress import progress
from gen_testing.workloads.diffusion.typical import draw_and_name
from gen_testing.workloads.diffusion.workload import Diffusion


def open_for_sampling(request: Request, device: torch.device) -> Diffusion:
    """Load the model for free draws, even if the config names data."""
    request = request.without_path("data").with_keys("search", probes="random")
    return Diffusion.open(request, device, ExitStack())


def name_draws(workload: Diffusion, *, quiet: bool) -> list[Seed]:
    """Return the draws whose likeliest class is a chosen one, by class and integer."""
    settings = workload.settings
    referee = workload.load_plain_referee()
    integers = list(settings.search.seeds)
    seeds: list[Seed] = []
    draws = draw_and_name(workload.source, referee, integers, len(settings.names))
    with progress("images", len(integers), show=not quiet) as show:
        for number, (_, label, _) in zip(integers, draws, strict=True):
            seeds.append(Seed(label, number))
            show(len(seeds), "drawing")
    chosen = sorted(seed for seed in seeds if seed.label in settings.labels)
    if not chosen:
        raise InputError(
            f"None of the {len(seeds):,} draws shows one of the classes "
            f"{settings.search.classes}. Ask for more --seeds."
        )
    return chosen
