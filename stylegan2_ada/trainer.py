"""The adversarial training step."""

import copy
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stylegan2_ada.augment import adapted_probability, augment
from stylegan2_ada.discriminator import CompactDiscriminator, Critic, Discriminator
from stylegan2_ada.generator import Generator
from stylegan2_ada.layers import Dense
from stylegan2_ada.loop import Learner, in_precision, mirrored, seeded, step_stream
from stylegan2_ada.train_config import TrainingRecipe

_ADA_INTERVAL = 4
_W_AVG_DECAY = 0.995
_SHAPE_KEYS = {"z_dim", "w_dim", "channel_max", "mapping_layers"}


class Trainer(Learner):
    """A generator, its moving average, a discriminator and their optimisers."""

    ada_p: Tensor
    real_signs: Tensor
    path_length: Tensor

    def __init__(
        self,
        recipe: TrainingRecipe,
        classes: int,
        resolution: int,
        channels: int,
        device: torch.device,
        shapes: dict[str, Any] | None = None,
    ) -> None:
        """`shapes` holds the arguments of networks that do not follow from `recipe`, by name."""
        super().__init__()
        self.recipe, self.device, shapes = recipe, device, shapes or {}
        self._gamma = recipe.gamma_at(resolution)
        usual = recipe.model_dump(include=_SHAPE_KEYS) | {
            "channel_base": recipe.base_at(resolution)
        }
        with seeded(device, recipe.seed):
            sizes = {"c_dim": classes, "img_resolution": resolution, "img_channels": channels}
            self.generator = Generator(**shapes.get("generator", usual) | sizes)
            self.discriminator = (
                Discriminator(**shapes["discriminator"] | sizes)
                if "discriminator" in shapes
                else _discriminator(recipe, classes, resolution, channels)
            )
            self.class_head = Dense(self.discriminator.feature_width, classes)
        self._critic_parameters = [*self.discriminator.parameters(), *self.class_head.parameters()]
        self.average = copy.deepcopy(self.generator).requires_grad_(False).eval()
        for name in ("ada_p", "real_signs", "path_length"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))
        self.to(device)
        adam = partial(torch.optim.Adam, betas=(0.0, 0.99), fused=True)
        self.optimisers = {
            "generator": adam(self.generator.parameters()),
            "discriminator": adam(self._critic_parameters),
        }

    def step(self, number: int, images: Tensor, labels: Tensor) -> dict[str, float]:
        recipe, share = self.recipe, self.recipe.class_share(number)
        real = _centred(images.to(self.device), self.generator.img_resolution) / 127.5 - 1
        c = functional.one_hot(labels.to(self.device), self.generator.c_dim).float()
        with (
            step_stream(self.device, recipe.seed, number),
            in_precision(self.device, recipe.precision),
        ):
            real = mirrored(real) if recipe.mirror else real
            # One generator pass and one discriminator pass over its images serve both updates.
            fake_logit, fake_error = self._judge(self.generator.synthesis(self._styles(c)), c)
            g_loss = functional.softplus(-fake_logit).mean()
            g_total = g_loss + share * recipe.class_weight * fake_error
            if recipe.path_length_weight and number % recipe.path_length_interval == 0:
                weight = recipe.path_length_weight * recipe.path_length_interval
                g_total = g_total + weight * self._path_length_penalty(c[: -(-len(c) // 2)])

            with_r1 = self._gamma > 0 and number % recipe.r1_interval == 0
            real.requires_grad_(with_r1)
            real_logit, real_error = self._judge(real, c)
            d_loss = (functional.softplus(fake_logit) + functional.softplus(-real_logit)).mean()
            d_total = d_loss + share * real_error
            if with_r1:
                (slope,) = torch.autograd.grad(real_logit.sum(), real, create_graph=True)
                weight = self._gamma / 2 * recipe.r1_interval
                d_total = d_total + weight * slope.square().sum(dim=(1, 2, 3)).mean()

        self.zero_grad()
        g_total.backward(inputs=list(self.generator.parameters()), retain_graph=True)
        d_total.backward(inputs=self._critic_parameters)
        measured = torch.stack([g_loss, d_loss, real_logit.sign().mean()]).detach()
        self.share_gradients(measured, self.generator.mapping.w_avg, self.path_length)
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = self._rate(number)
            optimiser.step()
        self._update_average(number)
        self._adapt(number, measured[2])
        g_mean, d_mean, _ = measured.tolist()
        return {"g_loss": g_mean, "d_loss": d_mean, "ada_p": self.ada_p.item()}

    def _judge(self, images: Tensor, c: Tensor) -> tuple[Tensor, Tensor | float]:
        """The discriminator's logits, and the cross-entropy of the classes that it reads.

        The class head, as in an AC-GAN, learns from real images alone. It keeps
        a small generator from drawing shapes between classes, which would be no tests at all.
        """
        with in_precision(self.device, "float32"):  # bfloat16 cannot hold pixel coordinates
            images = augment(images.float(), self.ada_p.item(), self.recipe.augment)
        features = self.discriminator.features(images, c)
        logit = self.discriminator.logit(features, c).float()
        if not self.recipe.class_weight:
            return logit, 0.0
        return logit, functional.cross_entropy(self.class_head(features), c)

    def _styles(self, c: Tensor) -> Tensor:
        """ws for random z; with probability `mixing`, an image switches z at a random layer."""
        mapping, count = self.generator.mapping, len(c)
        z = torch.randn(2 * count, self.generator.z_dim, device=self.device)
        with in_precision(self.device, "float32"):
            first, second = mapping.latent(z, c.repeat(2, 1)).chunk(2)
        mapping.w_avg.lerp_(first.detach().mean(dim=0), 1 - _W_AVG_DECAY)
        switch = torch.randint(1, mapping.num_ws, (count, 1))
        mixed = (torch.arange(mapping.num_ws) >= switch) & (
            torch.rand(count, 1) < self.recipe.mixing
        )
        return torch.where(mixed[:, :, None].to(self.device), second[:, None], first[:, None])

    def _path_length_penalty(self, c: Tensor) -> Tensor:
        """(‖Jᵀy‖ − a)², where J = ∂image/∂w, y is noise and a is the running mean of ‖Jᵀy‖."""
        ws = self._styles(c)
        images = self.generator.synthesis(ws)
        probe = torch.randn_like(images) / math.sqrt(images[0, 0].numel())
        (slope,) = torch.autograd.grad((images * probe).sum(), ws, create_graph=True)
        lengths = slope.square().sum(dim=2).mean(dim=1).sqrt()
        self.path_length.lerp_(lengths.detach().mean().double(), 0.01)
        return (lengths - self.path_length.item()).square().mean()

    def _rate(self, number: int) -> float:
        left = 1 - number / self.recipe.steps
        if left >= self.recipe.decay_share:
            return self.recipe.rate
        return self.recipe.rate * (0.1 + 0.9 * left / self.recipe.decay_share)

    @torch.no_grad()
    def _update_average(self, number: int) -> None:
        batch = self.recipe.batch
        half_life = min(self.recipe.average_kimg * 1000, 0.05 * (number + 1) * batch)
        share = 1 - 0.5 ** (batch / half_life)
        for mean, value in zip(self.average.parameters(), self.generator.parameters(), strict=True):
            mean.lerp_(value, share)
        self.average.mapping.w_avg.copy_(self.generator.mapping.w_avg)

    def _adapt(self, number: int, real_sign: Tensor) -> None:
        recipe = self.recipe
        if not recipe.augment:
            return
        self.real_signs += real_sign
        if (number + 1) % _ADA_INTERVAL == 0:
            p = adapted_probability(
                self.ada_p.item(),
                sign=self.real_signs.item() / _ADA_INTERVAL,
                seen=recipe.batch * _ADA_INTERVAL,
                target=recipe.ada_target,
                span=recipe.ada_kimg * 1000,
            )
            self.ada_p.fill_(p)
            self.real_signs.zero_()


def _discriminator(recipe: TrainingRecipe, classes: int, size: int, channels: int) -> Critic:
    if recipe.discriminator == "compact":
        return CompactDiscriminator(
            classes, size, channels, recipe.discriminator_width, recipe.deviation_by_class
        )
    return Discriminator(
        classes,
        size,
        channels,
        channel_base=recipe.base_at(size),
        channel_max=recipe.discriminator_width,
    )


def _centred(images: Tensor, size: int) -> Tensor:
    """Pad with black to size × size. Cropping the centre undoes it."""
    spare = size - images.shape[-1]
    return functional.pad(images, [spare // 2, spare - spare // 2] * 2)
