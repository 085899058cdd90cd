"""The adversarial training step."""

import copy
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stylegan2_ada.augment import adapt_probability, augment
from stylegan2_ada.discriminator import BaseDiscriminator, CompactDiscriminator, Discriminator
from stylegan2_ada.generator import Generator
from stylegan2_ada.layers import Dense
from stylegan2_ada.train_config import TrainConfig
from stylegan2_ada.training_loop import BaseTrainer, autocast, random_mirror, seeded_rng, step_rng

_ADA_INTERVAL = 4
_W_AVG_DECAY = 0.995
_SHAPE_KEYS = {"z_dim", "w_dim", "channel_max", "mapping_layers"}


class Trainer(BaseTrainer):
    """A generator, its moving average, a discriminator and their optimisers."""

    ada_p: Tensor
    real_signs: Tensor
    path_length: Tensor

    def __init__(
        self,
        config: TrainConfig,
        classes: int,
        resolution: int,
        channels: int,
        device: torch.device,
        shapes: dict[str, Any] | None = None,
    ) -> None:
        """Build the networks. `shapes` holds, by name, network arguments that override `config`."""
        super().__init__()
        self.config, self.device, shapes = config, device, shapes or {}
        self._gamma = config.resolve_r1_gamma(resolution)
        default = config.model_dump(include=_SHAPE_KEYS) | {
            "channel_base": config.resolve_channel_base(resolution)
        }
        with seeded_rng(device, config.seed):
            sizes = {"c_dim": classes, "img_resolution": resolution, "img_channels": channels}
            self.generator = Generator(**shapes.get("generator", default) | sizes)
            self.discriminator = (
                Discriminator(**shapes["discriminator"] | sizes)
                if "discriminator" in shapes
                else _build_discriminator(config, classes, resolution, channels)
            )
            self.class_head = Dense(self.discriminator.feature_width, classes)
        self._discriminator_parameters = [
            *self.discriminator.parameters(),
            *self.class_head.parameters(),
        ]
        self.average = copy.deepcopy(self.generator).requires_grad_(False).eval()
        for name in ("ada_p", "real_signs", "path_length"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))
        self.to(device)
        adam = partial(torch.optim.Adam, betas=(0.0, 0.99), fused=True)
        self.optimisers = {
            "generator": adam(self.generator.parameters()),
            "discriminator": adam(self._discriminator_parameters),
        }

    def step(self, number: int, images: Tensor, labels: Tensor) -> dict[str, float]:
        config, ramp = self.config, self.config.class_loss_ramp(number)
        real = _pad_to(images.to(self.device), self.generator.img_resolution) / 127.5 - 1
        c = functional.one_hot(labels.to(self.device), self.generator.c_dim).float()
        with (
            step_rng(self.device, config.seed, number),
            autocast(self.device, config.precision),
        ):
            real = random_mirror(real) if config.mirror else real
            # One generator pass and one discriminator pass over its images serve both updates.
            fake_logit, fake_error = self._discriminate(
                self.generator.synthesis(self._sample_ws(c)), c
            )
            g_loss = functional.softplus(-fake_logit).mean()
            g_total = g_loss + ramp * config.class_weight * fake_error
            if config.path_length_weight and number % config.path_length_interval == 0:
                weight = config.path_length_weight * config.path_length_interval
                g_total = g_total + weight * self._path_length_penalty(c[: -(-len(c) // 2)])

            with_r1 = self._gamma > 0 and number % config.r1_interval == 0
            real.requires_grad_(with_r1)
            real_logit, real_error = self._discriminate(real, c)
            d_loss = (functional.softplus(fake_logit) + functional.softplus(-real_logit)).mean()
            d_total = d_loss + ramp * real_error
            if with_r1:
                (grad,) = torch.autograd.grad(real_logit.sum(), real, create_graph=True)
                weight = self._gamma / 2 * config.r1_interval
                d_total = d_total + weight * grad.square().sum(dim=(1, 2, 3)).mean()

        self.zero_grad()
        g_total.backward(inputs=list(self.generator.parameters()), retain_graph=True)
        d_total.backward(inputs=self._discriminator_parameters)
        measured = torch.stack([g_loss, d_loss, real_logit.sign().mean()]).detach()
        self.average_gradients(measured, self.generator.mapping.w_avg, self.path_length)
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = self._learning_rate(number)
            optimiser.step()
        self._update_average(number)
        self._update_ada(number, measured[2])
        g_mean, d_mean, _ = measured.tolist()
        return {"g_loss": g_mean, "d_loss": d_mean, "ada_p": self.ada_p.item()}

    def _discriminate(self, images: Tensor, c: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the discriminator's logits, and the cross-entropy of its class head.

        The class head, as in an AC-GAN, learns from real images alone. It keeps a small generator
        from drawing shapes between classes, which would be invalid as tests.
        """
        with autocast(self.device, "float32"):  # bfloat16 cannot hold pixel coordinates
            images = augment(images.float(), self.ada_p.item(), self.config.augment)
        features = self.discriminator.features(images, c)
        logit = self.discriminator.logit(features, c).float()
        if not self.config.class_weight:
            return logit, 0.0
        return logit, functional.cross_entropy(self.class_head(features), c)

    def _sample_ws(self, c: Tensor) -> Tensor:
        """Sample ws. With probability `mixing`, an image switches z at a random layer."""
        mapping, count = self.generator.mapping, len(c)
        z = torch.randn(2 * count, self.generator.z_dim, device=self.device)
        with autocast(self.device, "float32"):
            first, second = mapping.latent(z, c.repeat(2, 1)).chunk(2)
        mapping.w_avg.lerp_(first.detach().mean(dim=0), 1 - _W_AVG_DECAY)
        switch = torch.randint(1, mapping.num_ws, (count, 1))
        mixed = (torch.arange(mapping.num_ws) >= switch) & (
            torch.rand(count, 1) < self.config.mixing
        )
        return torch.where(mixed[:, :, None].to(self.device), second[:, None], first[:, None])

    def _path_length_penalty(self, c: Tensor) -> Tensor:
        """Return (‖Jᵀy‖ − a)², with J = ∂image/∂w, noise y and a the running mean of ‖Jᵀy‖."""
        ws = self._sample_ws(c)
        images = self.generator.synthesis(ws)
        noise = torch.randn_like(images) / math.sqrt(images[0, 0].numel())
        (grad,) = torch.autograd.grad((images * noise).sum(), ws, create_graph=True)
        lengths = grad.square().sum(dim=2).mean(dim=1).sqrt()
        self.path_length.lerp_(lengths.detach().mean().double(), 0.01)
        return (lengths - self.path_length.item()).square().mean()

    def _learning_rate(self, number: int) -> float:
        left = 1 - number / self.config.steps
        if left >= self.config.decay_share:
            return self.config.rate
        return self.config.rate * (0.1 + 0.9 * left / self.config.decay_share)

    @torch.no_grad()
    def _update_average(self, number: int) -> None:
        batch = self.config.batch
        half_life = min(self.config.average_kimg * 1000, 0.05 * (number + 1) * batch)
        blend = 1 - 0.5 ** (batch / half_life)
        for mean, value in zip(self.average.parameters(), self.generator.parameters(), strict=True):
            mean.lerp_(value, blend)
        self.average.mapping.w_avg.copy_(self.generator.mapping.w_avg)

    def _update_ada(self, number: int, real_sign: Tensor) -> None:
        config = self.config
        if not config.augment:
            return
        self.real_signs += real_sign
        if (number + 1) % _ADA_INTERVAL == 0:
            p = adapt_probability(
                self.ada_p.item(),
                sign=self.real_signs.item() / _ADA_INTERVAL,
                seen=config.batch * _ADA_INTERVAL,
                target=config.ada_target,
                span=config.ada_kimg * 1000,
            )
            self.ada_p.fill_(p)
            self.real_signs.zero_()


def _build_discriminator(
    config: TrainConfig, classes: int, size: int, channels: int
) -> BaseDiscriminator:
    if config.discriminator == "compact":
        return CompactDiscriminator(
            classes, size, channels, config.discriminator_width, config.deviation_by_class
        )
    return Discriminator(
        classes,
        size,
        channels,
        channel_base=config.resolve_channel_base(size),
        channel_max=config.discriminator_width,
    )


def _pad_to(images: Tensor, size: int) -> Tensor:
    """Pad with black to size × size. Cropping the centre undoes it."""
    spare = size - images.shape[-1]
    return functional.pad(images, [spare // 2, spare - spare // 2] * 2)
