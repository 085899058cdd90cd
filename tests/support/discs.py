"""A tiny diffusion model of the discs of `field`, a referee for them, and a flawed classifier.

The model is a real `DDPMPipeline`, trained for a moment.
"""

from pathlib import Path

import diffusers
import numpy as np
import torch
from PIL import Image

from tests.support import field

SIZE = 16
NAMES = field.NAMES
_COLOURS = torch.tensor(list(field.DISCS.values())) / 255


def draw(name, rng):
    return field.draw(name, "sand", rng)[::2, ::2]


def _distances(images):
    return torch.cdist(images[:, :, 7:9, 7:9].mean(dim=(2, 3)), _COLOURS)


def classifier(images):
    """It goes by the disc, and also by which corners are the brighter ones."""
    tilt = images[:, :, :4, :4].mean(dim=(1, 2, 3)) - images[:, :, -4:, -4:].mean(dim=(1, 2, 3))
    return -10 * _distances(images) + 60 * tilt[:, None] * torch.tensor([-1.0, 0, 1])


def only_answers(images):
    return classifier(images).detach().numpy()


def by_disc(images):
    return -10 * _distances(images)


class Referee:
    def scores(self, images, labels):
        batch = torch.tensor(images).permute(0, 3, 1, 2) / 255
        return (-12 * _distances(batch)).softmax(dim=1)[range(len(labels)), labels]


def make_unet(**changes):
    sizes = {"sample_size": SIZE, "block_out_channels": (16, 16), "layers_per_block": 1}
    blocks = {"down_block_types": ("DownBlock2D",) * 2, "up_block_types": ("UpBlock2D",) * 2}
    return diffusers.UNet2DModel(**sizes | blocks | {"norm_num_groups": 4} | changes)


@torch.enable_grad()
def write_pipeline(folder):
    torch.manual_seed(0)
    rng = np.random.RandomState(0)
    pixels = np.stack([draw(name, rng) for name in NAMES * 100])
    images = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    unet = make_unet()
    scheduler = diffusers.DDPMScheduler()
    optimiser = torch.optim.Adam(unet.parameters())
    steps = 250
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        clean = images[torch.randint(len(images), (8,))]
        noise = torch.randn_like(clean)
        timesteps = torch.randint(800, (len(clean),))
        predicted = unet(scheduler.add_noise(clean, noise, timesteps), timesteps).sample
        optimiser.zero_grad()
        (predicted - noise).abs().mean().backward()
        optimiser.step()
        rates.step()
    diffusers.DDPMPipeline(unet, scheduler).save_pretrained(folder)
    return Path(folder)


def write_config(pipeline):
    file = pipeline.parent / "discs.toml"
    file.write_text(
        f"data.class_names = {list(NAMES)}\n"
        f'generator.file = "{pipeline.name}"\n'
        'referee.file = "tests.support.discs:Referee"\n'
        'diffusion.examples = "1000-1015"\n'
        "search.block_size = 8\n"
        "probe.style_mix.layers = [[0], [1]]\n"
        "[classifier]\n"
        'file = "tests.support.discs:classifier"\n'
        "range = [0, 1]\n"
        f"resize = [{SIZE}, {SIZE}]\n"
    )
    return file


def write_photos(folder="photos", count=8):
    rng = np.random.RandomState(3)
    for name in NAMES:
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(draw(name, rng)).save(Path(folder, name, f"{number}.png"))
    return Path(folder)
