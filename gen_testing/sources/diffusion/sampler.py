"""Denoise in a few steps of DPM-Solver++ (Lu et al., arXiv 2211.01095).

The first steps of a draw settle what the image shows. Probes act only on the last ones, the tail,
so a changed image reuses what the U-Net predicted before that.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gen_testing.errors import InputError
from gen_testing.sources.diffusion.options import DiffusionOptions
from gen_testing.sources.diffusion.pipeline import Pipeline
from gen_testing.utils.device import map_slices

_FREE_LEVEL = 0.76  # of the schedule, where a draw of 32 pixels starts
_TONE_GAIN = 0.35
_SPACING = 1.8  # the power by which the steps get smaller toward the end
_TAIL_SHARE = 5 / 8  # of the steps
_SLICE_PIXELS = 20 * 32**2  # for one thread. Each slice pays for rearranging all the weights
_MIN_SLICE = 4  # with less, a slice could be empty

# Takes a step of the tail and its predicted clean images, and returns what to add to them.
Move = Callable[[int, Tensor], Tensor]


class Denoised(NamedTuple):
    images: Tensor  # N×C×H×W in −1 to 1
    predictions: list[Tensor]  # of the clean images, up to the first step of the tail


class Sampler:
    """A photo's variation has only a tail.

    Attributes:
        head: The number of steps before the tail.
        moves: The number of the tail's steps that can be steered. The last one only cleans up.
    """

    def __init__(self, pipeline: Pipeline, options: DiffusionOptions, *, varies: bool) -> None:
        self._pipeline = pipeline
        alphas = self._make_scheduler().alphas_cumprod
        self._signal: Tensor = alphas.sqrt()
        self._noise: Tensor = (1 - alphas).sqrt()
        tail = round(_TAIL_SHARE * options.steps)
        if varies:
            self.timesteps = _space_timesteps(alphas, options.variation, tail)
        else:
            level = _choose_free_level(pipeline.image_shape[0])
            self.timesteps = _space_timesteps(alphas, level, options.steps)
        self.head = 0 if varies else options.steps - tail
        self.moves = len(self.timesteps) - self.head - 1

    def add_tones(self, noise: Tensor) -> Tensor:
        """Strengthen the noise's broadest tones, to stand for an image that still shows in it.

        Without that, a draw of few steps is duller than the data, and seldom has a bright sky.
        """
        quarters = functional.adaptive_avg_pool2d(noise, 2)
        tones = functional.interpolate(quarters, noise.shape[2:], mode="bilinear")
        return noise + _TONE_GAIN * tones

    def add_noise(self, images: Tensor, noise: Tensor) -> Tensor:
        first = self.timesteps[0]
        return self._signal[first] * images + self._noise[first] * noise

    def denoise(
        self,
        samples: Tensor,
        known: Sequence[Tensor] = (),
        change: Tensor | None = None,
        move: Move | None = None,
    ) -> Denoised:
        """Take all the steps.

        Args:
            samples: The noisy images at the first timestep.
            known: The predictions of the first steps, from an earlier call.
            change: Added to the images within the noise, where the tail begins.
            move: Changes the predictions in the tail.
        """
        scheduler = self._make_scheduler()
        scheduler.set_timesteps(timesteps=self.timesteps)
        predictions = []
        for step, timestep in enumerate(self.timesteps):
            if step == self.head and change is not None:
                samples = samples + self._signal[timestep] * change
                known = ()
            clean = known[step] if step < len(known) else self._predict(samples, timestep)
            predictions.append(clean)
            if move and 0 <= step - self.head < self.moves:
                clean = clean + move(step - self.head, clean)
            samples = scheduler.step(clean, timestep, samples).prev_sample
        if not samples.isfinite().all():
            raise InputError(
                f"{self._pipeline.name} draws NaN or infinite pixels. Check its weights."
            )
        return Denoised(samples, predictions[: self.head + 1])

    def _predict(self, samples: Tensor, timestep: int) -> Tensor:
        """Return the clean images that the U-Net sees in noisy ones."""
        unet = self._pipeline.unet

        def predict_noise(part: slice) -> Tensor:
            batch = samples[part].to(unet.device, unet.dtype, memory_format=torch.channels_last)
            with torch.no_grad():
                noise: Tensor = unet(batch, timestep).sample
            return noise.to("cpu", torch.float32, memory_format=torch.contiguous_format)

        size = min(_SLICE_PIXELS // samples[0, 0].numel(), len(samples))
        size = max(size, _MIN_SLICE)
        parts = map_slices(predict_noise, len(samples), size, unet.device)
        clean = (samples - self._noise[timestep] * torch.cat(parts)) / self._signal[timestep]
        return clean.clamp(-1, 1)

    def _make_scheduler(self) -> Any:
        from diffusers import DPMSolverMultistepScheduler

        return DPMSolverMultistepScheduler(**self._pipeline.schedule, prediction_type="sample")


def _choose_free_level(side: int) -> float:
    """A larger image shows through more noise. The signal's variance falls as exp(−10·level²)."""
    return min(math.sqrt(_FREE_LEVEL**2 + math.log(side**2 / 32**2) / 10), 0.999)


def _space_timesteps(alphas: Tensor, highest: float, count: int) -> list[int]:
    """Space the steps in the linear schedule of Ho et al. (arXiv 2006.11239).

    A model with another schedule gets its timesteps with the same amounts of noise.
    """
    levels = highest * (np.arange(count, 0, -1) / count) ** _SPACING
    linear = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
    wanted = np.log(linear[np.round(1000 * levels).astype(int)])
    nearest = np.abs(alphas.double().log().numpy() - wanted[:, None]).argmin(axis=1)
    return sorted(set(nearest.tolist()), reverse=True)
