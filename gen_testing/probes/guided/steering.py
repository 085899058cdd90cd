"""The guided search on a diffusion model: steer the last steps of the denoising.

At each of them the predicted clean image is moved a little, so that the classifier errs while the
guide stays sure of the class. Nothing is differentiated through the U-Net, whose next step removes
what is not natural. The referee takes no part in that, and then screens the result.

A find must also stay wrong in four shifted and turned copies. If it does not, the next attempt
pushes harder. If the referee rejects it, the next is gentler.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.guided.margins import SEARCHED, ClassifierMargins, gradient
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.search import thin_ladder
from gen_testing.probes.screening import measure_change
from gen_testing.probes.stability import Jitter, apply_jitters
from gen_testing.probes.trial import Flip, Render, Trial, advance
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.diffusion.source import DiffusionSource
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.device import full_precision, map_slices

_UPDATES = 4  # of the move, at each step
_DEPTH = 9.0  # the log-odds by which a first attempt wants the classifier wrong, at least
_MOMENTUM = 0.8
_COLOUR = 0.3  # the share of a gradient's hue that is kept, since blotches of colour look unreal
_MAX_SHIFT = 1.0
_MAX_DEGREES = 5.0
_SLICE = 8


class Attempt(NamedTuple):
    source: Recipe
    depth: float
    pace: float = 1  # a factor of the step
    extra_margin: float = 0  # added to the logit that the guide must give the class

    def harder(self) -> "Attempt":
        return self._replace(depth=self.depth + 2, pace=self.pace * 1.4)

    def gentler(self) -> "Attempt":
        return self._replace(
            depth=self.depth / 2, pace=self.pace * 0.8, extra_margin=self.extra_margin + 2
        )


class Outcome(NamedTuple):
    render: Render  # with the referee's score, if it is the wanted error
    is_error: bool
    nudges: int


class Steering:
    def __init__(self, evaluator: Evaluator, options: GuidedOptions, seed: int) -> None:
        self._evaluator = evaluator
        self._options = options
        self._source = cast(DiffusionSource, evaluator.source)
        self._guide = evaluator.referee.guide if evaluator.referee else None
        self._rng = np.random.RandomState(seed)
        self._margins = ClassifierMargins(evaluator, options, self._rng)

    def run(self, trials: Sequence[Trial]) -> None:
        advance([(trial, self._search(trial)) for trial in trials], self._answer)

    def _search(self, trial: Trial) -> Generator[Any, Any, None]:
        assert self._options.budget
        trial.budget = self._options.budget
        trial.ladder = thin_ladder(trial.ladder)
        source = yield from trial.accept(trial.arm.psi)
        if source is None or trial.seed.label == self._options.target_class:
            return
        attempt = Attempt(source.recipe, max(_DEPTH, 2 * self._options.min_margin))
        while trial.can_render:
            outcome: Outcome = yield attempt
            trial.nudges += outcome.nudges
            if not outcome.is_error:
                attempt = attempt.harder()
                continue
            render = outcome.render
            is_valid = (render.score or 0) >= trial.min_score
            screening = measure_change(source.pixels, render.pixels)
            screening = screening._replace(failed=None if is_valid else "referee")
            trial.flips.append(Flip(render, source, source, screening))
            if is_valid:
                return
            attempt = attempt.gentler()

    def _answer(self, asked: Sequence[Recipe | Attempt]) -> list[Render | Outcome]:
        recipes = [item for item in asked if isinstance(item, Recipe)]
        attempts = [item for item in asked if isinstance(item, Attempt)]
        renders = iter(self._evaluator.evaluate(recipes) if recipes else ())
        outcomes = iter(self._try(attempts) if attempts else ())
        return [next(renders) if isinstance(item, Recipe) else next(outcomes) for item in asked]

    def _try(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        mover = _Mover(self._source, self._margins, self._guide, self._options, attempts)
        recipes = self._source.steer([attempt.source for attempt in attempts], mover.choose)
        renders = self._evaluator.evaluate(recipes)
        are_errors = self._are_wanted_errors(renders)
        renders = self._evaluator.scored(renders, are_errors)
        return [Outcome(*pair, mover.nudges) for pair in zip(renders, are_errors, strict=True)]

    def _are_wanted_errors(self, renders: Sequence[Render]) -> list[bool]:
        options = self._options
        are_errors = [r.is_flip and options.target_class in (None, r.predicted) for r in renders]
        if not options.lasting:
            return are_errors
        images = torch.tensor(np.stack([r.pixels for r in renders])).permute(0, 3, 1, 2).float()
        copies = apply_jitters(images, SEARCHED).round()
        logs = self._margins.log_probabilities(copies.flatten(0, 1)).unflatten(0, copies.shape[:2])
        leads = self._margins.lead(logs, torch.tensor([r.recipe.seed.label for r in renders]))
        do_last = (leads.amin(dim=0) >= options.min_margin).tolist()
        return [is_error and lasts for is_error, lasts in zip(are_errors, do_last, strict=True)]


class _Mover:
    """Chooses the moves of one batch of attempts, by descent on the sum of hinge losses."""

    def __init__(
        self,
        source: DiffusionSource,
        margins: ClassifierMargins,
        guide: LoadedReferee | None,
        options: GuidedOptions,
        attempts: Sequence[Attempt],
    ) -> None:
        self._source = source
        self._margins = margins
        self._guide = guide
        self._options = options
        self._labels = torch.tensor([attempt.source.seed.label for attempt in attempts])
        self._depths = torch.tensor([attempt.depth for attempt in attempts])
        self._steps = options.step * torch.tensor([attempt.pace for attempt in attempts])
        self._extra_margins = torch.tensor([attempt.extra_margin for attempt in attempts])
        self._velocity = torch.zeros(len(attempts), *source.move_shape)
        self._estimates: Sequence[np.ndarray | None] = [None] * len(attempts)
        self.nudges = 0  # for each attempt

    def choose(self, step: int, clean: Tensor) -> Tensor:
        moves = torch.zeros_like(self._velocity)
        for _ in range(_UPDATES):
            grads, is_met = self._differentiate(clean, moves)
            grads = grads.mean(dim=1, keepdim=True).lerp(grads, _COLOUR)
            self._velocity = (grads + _MOMENTUM * self._velocity) * ~is_met[:, None, None, None]
            sizes = self._source.enlarge(self._velocity).square().mean(dim=(1, 2, 3)).sqrt()
            factors = self._steps / sizes.clamp(min=1e-12)
            moves = moves - factors[:, None, None, None] * self._velocity
        return moves

    @torch.enable_grad()
    @full_precision()
    def _differentiate(self, clean: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss's gradient in the moves, and for each image whether its loss is 0."""
        moves = moves.clone().requires_grad_()
        images = ((clean + self._source.enlarge(moves) + 1) * 127.5).clamp(0, 255)
        if self._options.lasting:
            (images,) = apply_jitters(images, [self._draw_jitter()])
        losses, grads = self._measure_classifier(images.detach())
        if self._guide:
            parts = map_slices(
                lambda part: self._measure_guide(images.detach(), part),
                len(images),
                _SLICE,
                images.device,
            )
            losses = losses + torch.cat([loss for loss, _ in parts])
            grads = grads + torch.cat([grad for _, grad in parts])
        return gradient(images * grads, moves), losses == 0

    def _measure_classifier(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits that the classifier lacks to be wrong enough, and their gradient."""
        margins = self._margins
        if self._options.gradients:
            images = images.requires_grad_()
            losses = (margins.margin(margins.trace(images), self._labels) + self._depths).relu()
            with margins.evaluator.classifier.deterministic():
                return losses.detach(), gradient(losses, images)
        images = images.round()
        margin = margins.margin(margins.log_probabilities(images), self._labels)
        estimates = margins.estimate_gradient(images, margin, self._labels, self._estimates)
        self._estimates = list(estimates.numpy())
        self.nudges += self._options.nudges
        losses = (margin + self._depths).relu()
        return losses, estimates * (losses > 0)[:, None, None, None]

    def _measure_guide(self, images: Tensor, part: slice) -> tuple[Tensor, Tensor]:
        """Return the logits that the guide lacks to be sure enough, and their gradient."""
        assert self._guide is not None
        own = images[part].clone().requires_grad_()
        with torch.enable_grad():
            logits = self._guide.margins(own / 255, self._labels[part])["sure"]
            wanted = (self._options.sure or 0) + self._extra_margins[part]
            losses = (wanted - logits).relu().mean(dim=0)
            return losses.detach(), gradient(losses, own)

    def _draw_jitter(self) -> Jitter:
        right, down, turn = self._margins.rng.uniform(-1, 1, 3).tolist()
        return Jitter(_MAX_SHIFT * right, _MAX_SHIFT * down, _MAX_DEGREES * turn)
