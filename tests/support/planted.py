"""A real StyleGAN2 with hand-set weights, and a classifier with planted weaknesses.

An image is a fixed texture on a grey level. The level is linear in w[0] of layer 5 and depends
on no other layer, so the ψ and the λ at which the classifier flips can be worked out by hand.
"""

import math

import numpy as np
import torch
from torch import nn

import gen_testing
from gen_testing.probes import registry
from gen_testing.referees.ensemble import _shifted_copies
from gen_testing.referees.networks import Ensemble, RefereeSpec, save_ensemble
from gen_testing.sources.stylegan import StyleGanSource
from gen_testing.training.networks import to_onnx
from stylegan2_ada import Generator, save_generator
from stylegan2_ada.training_loop import seeded_rng

PROBES = {name: p for name, p in registry.PROBES.items() if p.needs <= StyleGanSource.capabilities}
NAMES = ("dark", "middle", "bright")
LEVELS = (75.0, 120.0, 200.0)  # the mean grey level of each class
GLOBAL_LEVEL = 120.0
JITTER = 3.0  # times the first entry of the normalised z
LAYER = 5
SIZE = 20

DARK_EDGE, BRIGHT_EDGE = 85.0, 190.0  # far too near classes 0 and 2
GLARE = 203.0  # anything brighter is read as class 0
MARGIN_LEVELS = math.log(1.01 / 0.99)  # a lead of 0.01 in probability, at one logit a level


def level(label, number, psi=1.0, centre=GLOBAL_LEVEL):
    z = np.random.RandomState(number).randn(4)
    return centre + psi * (LEVELS[label] + JITTER * z[0] / np.sqrt(np.mean(z**2)) - centre)


@torch.no_grad()
def generator():
    g = Generator(4, 3, 4, 32, 1, channel_max=1, mapping_layers=1).requires_grad_(False).eval()
    for parameter in g.parameters():
        parameter.zero_()
    root2 = math.sqrt(2)

    # w[0] = level / 100. The embedding, once normalised, is twice the one-hot class.
    g.mapping.embed.weight[:3] = torch.eye(3)
    wanted = torch.tensor([JITTER, 0, 0, 0, *(value / 2 for value in LEVELS), 0]) / 100
    g.mapping.fc0.weight[0] = wanted / root2 * math.sqrt(8) / 0.01
    g.mapping.w_avg[0] = GLOBAL_LEVEL / 100

    # b16 draws the level, as (level − 127.5) / 127.5 from a constant feature of 1.
    block = g.synthesis.b16
    block.conv1.bias.fill_(1 / root2)
    block.torgb.affine.weight[0, 0] = 2 * 100 / 127.5
    block.torgb.weight.fill_(1)
    block.torgb.bias.fill_(-1)

    # b32 adds the texture, whose mean over the crop is 0. It also dithers the rounding.
    block = g.synthesis.b32
    texture = torch.rand(32, 32, generator=torch.Generator().manual_seed(0))
    block.conv1.noise_const.copy_(texture)
    block.conv1.noise_strength.fill_(1 / root2)
    block.torgb.affine.bias.fill_(1)
    block.torgb.weight.fill_(0.3)
    block.torgb.bias.fill_(-0.3 * texture[6:26, 6:26].mean())
    return g


class Classifier(nn.Module):
    def forward(self, images):
        grey = images.mean(dim=(1, 2, 3)) * 255
        middle = grey - DARK_EDGE
        bright = middle + grey - BRIGHT_EDGE
        dark = torch.relu(grey - 195) * ((2 * GLARE - DARK_EDGE - BRIGHT_EDGE) / (GLARE - 195))
        return torch.stack([dark, middle, bright], dim=1)


def write_models(folder):
    save_generator(generator(), folder / "generator.safetensors")
    (folder / "classifier.onnx").write_bytes(to_onnx(Classifier(), 1, SIZE))
    path = folder / "planted.toml"
    path.write_text(
        f"""
        [data]
        class_names = ["dark", "middle", "bright"]
        image_size = {SIZE}
        [generator]
        file = "generator.safetensors"
        [classifier]
        file = "classifier.onnx"
        [search]
        seeds = "0-11"
        block_size = 4
        [probe.style_mix]
        budget = 40
        """
    )
    return path


@torch.no_grad()
def referee():
    """Real networks whose last layers are solved for the classes' true edges, at 100 and 160."""
    levels = torch.linspace(40, 240, 201)
    drawn = generator()(torch.ones(1, 4), torch.eye(3)[1:2], noise_mode="const")[:, :, 6:26, 6:26]
    images = (levels[:, None, None, None] + 127.5 * (drawn - drawn.mean())).round().clamp(0, 255)
    images, levels = torch.cat(_shifted_copies(images)), levels.repeat(5)
    sure = torch.full_like(levels, 12)
    wanted = torch.stack([0.7 * (100 - levels), 0 * levels, 0.7 * (levels - 160), sure, sure], 1)
    spec = RefereeSpec(class_names=NAMES, image_size=SIZE, channels=1, width=6)
    with seeded_rng(torch.device("cpu"), 0):
        ensemble = Ensemble(spec)
    for _ in range(60):  # so that the normalisation learns the images' statistics
        ensemble(images[::16] / 255)
    for member in ensemble.eval().members:
        hidden = nn.Sequential(*list(member)[:-1])(images / 127.5 - 1).double()
        hidden = torch.cat([hidden, torch.ones(len(levels), 1)], dim=1)
        gram = hidden.T @ hidden + 1e-3 * torch.eye(hidden.shape[1])
        solved = torch.linalg.solve(gram, hidden.T @ wanted.double())
        member[-1].weight.copy_(solved[:-1].T)
        member[-1].bias.copy_(solved[-1])
    return ensemble


def write_referee(config):
    """A config like `config`, with the referee."""
    save_ensemble(referee(), config.with_name("referee.safetensors"))
    path = config.with_name("refereed.toml")
    path.write_text(
        f'base = "{config.name}"\nreferee.file = "referee.safetensors"\nprobe.guided.budget = 8'
    )
    return path


def distinct_run(folder, config, **flags):
    """A first-flip run whose candidates are all different images: 24 of them by default.

    Bisection would take every seed of a class to the same grey level, so one far rung stands in.
    """
    settings = {"base": str(config), "search": {"ladder": [1, 0.95, 0.6]}}
    settings["probe"] = {"first_flip": {"bisection_steps": 0, "screen": False}}
    return gen_testing.generate(folder, config=settings, probes="first-flip", quiet=True, **flags)
