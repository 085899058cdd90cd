"""Evaluate the guided search's queries in batches: the two margins, and their gradients."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor

from cuda_ops.threads import single_threaded_matmul
from gen_testing.classifiers.outputs import log_odds
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.guided.margins import (
    SEARCHED,
    ClassifierMargins,
    gradient,
    sharpen,
    to_pixels,
)
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.search import Evaluation, Query
from gen_testing.probes.guided.step import Gradients
from gen_testing.probes.stability import apply_jitters
from gen_testing.probes.trial import Render
from gen_testing.sources.protocol import SupportsGradients
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.device import full_precision, map_slices

_APART_LOGITS = 20  # for being twice as far from an earlier find as need be
_PERTURBED_FLOATS = 2**22
_SLICE = 50  # queries for one thread, at most

_GUIDING_COPIES = 2  # the hardest ones give the gradient; all five would cost more than they gain


class Objective:
    def __init__(self, evaluator: Evaluator, options: GuidedOptions, seed: int) -> None:
        assert evaluator.referee is not None
        self._evaluator = evaluator
        self._referee = evaluator.referee.guide or evaluator.referee
        self._options = options
        self._device = evaluator.source.device
        self._rng = np.random.RandomState(seed)
        self._margins = ClassifierMargins(evaluator, options, self._rng)
        perturbed = _PERTURBED_FLOATS // (options.nudges * math.prod(evaluator.source.image_shape))
        room = evaluator.classifier.safe_batch_size if options.gradients else max(perturbed, 1)
        if options.lasting and options.gradients:
            room = max(room // 2, 1)
        self._batch = min(evaluator.source.batch, room)
        self._is_sliced = options.lasting and options.gradients and evaluator.suits_threads()

    def evaluate(self, asked: Sequence[Recipe | Query]) -> list[Render | Evaluation]:
        answers: dict[int, Render | Evaluation] = {}
        recipes = {n: item for n, item in enumerate(asked) if isinstance(item, Recipe)}
        if recipes:
            renders = self._evaluator.evaluate(list(recipes.values()))
            answers.update(zip(recipes, renders, strict=True))
        for with_grads in (False, True):
            items = [
                (n, item)
                for n, item in enumerate(asked)
                if isinstance(item, Query) and item.needs_grads == with_grads
            ]
            for at in range(0, len(items), self._batch):
                places, queries = zip(*items[at : at + self._batch], strict=True)
                answers.update(zip(places, self._evaluate_batch(queries, with_grads), strict=True))
        return [answers[n] for n in range(len(asked))]

    def _evaluate_batch(self, queries: Sequence[Query], with_grads: bool) -> list[Evaluation]:
        def evaluate(part: slice) -> list[Evaluation]:
            with torch.set_grad_enabled(with_grads), full_precision():
                return self._evaluate_queries(queries[part], with_grads)

        if self._is_sliced:
            parts = map_slices(evaluate, len(queries), _SLICE, self._device)
        else:
            parts = [evaluate(slice(None))]
        return [
            each._replace(grads=self._randomize_if_flat(each.grads)) if each.grads else each
            for each in chain.from_iterable(parts)
        ]

    def _evaluate_queries(self, queries: Sequence[Query], with_grads: bool) -> list[Evaluation]:
        evaluator = self._evaluator
        options = self._options
        recipes = [query.recipe for query in queries]
        labels = torch.tensor([recipe.seed.label for recipe in recipes], device=self._device)
        if with_grads:
            with single_threaded_matmul():
                moves, drawn = cast(SupportsGradients, evaluator.source).trace(recipes)
                drawn = drawn.to(self._device)
            # Everything is judged on the 8-bit image, and gradients pass over the rounding.
            images = drawn.detach().floor().requires_grad_()
        else:
            images = self._tensor(evaluator.source.render(recipes)).permute(0, 3, 1, 2)
        logs, copies, margins, shortfall = self._classify(images, labels, with_grads)
        probabilities = sharpen(logs.detach(), 1 / options.sharpness).exp().cpu().numpy()
        renders = evaluator.judge(recipes, to_pixels(images), probabilities)
        within, constraint_margin, constraint_grad = self._constraint_margin(
            images, labels, queries
        )
        is_solution = [
            is_met and render.is_flip and options.target_class in (None, render.predicted)
            for render, is_met in zip(renders, (within & (shortfall <= 0)).tolist(), strict=True)
        ]
        renders = evaluator.scored(renders, is_solution)
        margin = shortfall if options.lasting else margins[0]
        if evaluator.classifier.options.rivals:
            margin = torch.maximum(margin, self._rival_margin(images, labels))
        evaluations = list(
            map(Evaluation, renders, is_solution, margin.tolist(), constraint_margin.tolist())
        )
        unsolved = [row for row, solved in enumerate(is_solution) if not solved]
        if not with_grads or not unsolved:
            return evaluations

        if options.gradients:
            with evaluator.classifier.deterministic():
                margin_grad = gradient(margins.mean(dim=0), images)
        else:
            margin_grad = torch.zeros_like(images)
            previous = [queries[row].pixel_grad for row in unsolved]
            margin_grad[unsolved] = self._margins.estimate_gradient(
                copies[0, unsolved], margins[0, unsolved], labels[unsolved], previous
            )
            margin_grad = gradient(copies[0] * margin_grad, images)
        with single_threaded_matmul():
            in_z = [gradient(drawn * grad, moves) for grad in (margin_grad, constraint_grad)]
        grads = list(map(Gradients, *(grad.cpu().numpy() for grad in (*in_z, margin_grad))))
        nudges = 0 if options.gradients else options.nudges
        for row in unsolved:
            evaluations[row] = evaluations[row]._replace(grads=grads[row], nudges=nudges)
        return evaluations

    def _classify(self, images: Tensor, labels: Tensor, with_grads: bool) -> list[Tensor]:
        """Return the log-probabilities, the copies that guide, their margins, and the shortfall.

        A lasting find must be wrong, and so must jittered copies of it. The copies that are
        furthest from that guide the search, and the shortfall is the logits that they lack.
        """
        is_traced = with_grads and self._options.gradients
        if not self._options.lasting:
            logs = (
                self._margins.trace(images)
                if is_traced
                else self._margins.log_probabilities(images)
            )
            return [
                logs,
                images[None],
                self._margins.margin(logs, labels)[None],
                torch.zeros_like(labels),
            ]
        copies = apply_jitters(images, SEARCHED)
        copies = copies + (copies.round() - copies).detach()  # gradients pass over the rounding
        logs = self._margins.log_probabilities(copies.flatten(0, 1)).unflatten(0, copies.shape[:2])
        leads = self._margins.lead(logs, labels)
        places = leads.argsort(dim=0, stable=True)[:_GUIDING_COPIES], torch.arange(len(images))
        hardest = copies[places]
        hardest_logs = logs[places]
        if is_traced:
            hardest_logs = self._margins.trace(hardest.flatten(0, 1)).unflatten(
                0, hardest.shape[:2]
            )
        shortfall = self._options.min_margin - leads.amin(dim=0)
        return [logs[0], hardest, self._margins.margin(hardest_logs, labels), shortfall]

    def _rival_margin(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the logits that are missing for an error under every rival preprocessing."""
        pixels = to_pixels(images)
        logs = [
            np.log(rival.precise_probabilities(pixels) + 1e-300)
            for rival in self._evaluator.classifier.rivals
        ]
        margins = log_odds(self._options.sharpness * self._tensor(np.stack(logs)), labels)
        return margins.amax(dim=0) + self._options.min_margin

    def _randomize_if_flat(self, grads: Gradients) -> Gradients:
        """Replace a zero gradient, as of a classifier that returns only labels, by a random one."""
        if grads.margin.any():
            return grads
        return grads._replace(margin=self._rng.randn(*grads.margin.shape).astype(np.float32) * 1e-6)

    def _constraint_margin(
        self, images: Tensor, labels: Tensor, queries: Sequence[Query]
    ) -> list[Tensor]:
        """Return whether each image meets the constraints, its margin, and that one's gradient."""

        def measure(part: slice) -> tuple[Tensor, Tensor, Tensor]:
            own = images[part].detach().requires_grad_(images.requires_grad)
            with torch.enable_grad():
                limits = self._constraints(own, labels[part], queries[part])
                constraint_margin = -(-limits).logsumexp(dim=0)  # a smooth minimum
                grad = gradient(constraint_margin, own) if own.requires_grad else own
            return limits.amin(dim=0) >= 0, constraint_margin.detach(), grad

        if self._is_sliced:
            return list(measure(slice(None)))
        parts = map_slices(measure, len(images), 32, self._device)
        return list(map(torch.cat, zip(*parts, strict=True)))

    def _constraints(self, images: Tensor, labels: Tensor, queries: Sequence[Query]) -> Tensor:
        """Return each constraint's margin in logits, [constraints, N]. A find has none below 0."""
        options = self._options
        margins = self._referee.margins(images / 255, labels)
        sure = images.new_tensor([(options.sure or 0) + query.extra_margin for query in queries])
        limits = [
            margins.pop("sure") - sure,
            *(margin - (getattr(options, name) or 0) for name, margin in margins.items()),
            self._distance_constraint(images, queries)[None],
        ]
        return torch.cat(limits)

    def _distance_constraint(self, images: Tensor, queries: Sequence[Query]) -> Tensor:
        """Return each image's margin over the least distance to the closest earlier find."""
        nearest = to_pixels(images).copy()
        wanted = np.zeros(len(images), np.float32)
        for row, query in enumerate(queries):
            avoid = [pair for pair in query.avoid if pair[1] > 0]
            if avoid:
                finds, distances = map(np.array, zip(*avoid, strict=True))
                gaps = np.square(finds.astype(np.int32) - nearest[row]).sum(axis=(1, 2, 3))
                worst = (np.sqrt(gaps) / distances).argmin()
                nearest[row], wanted[row] = finds[worst], distances[worst]
        offsets = images - self._tensor(nearest).permute(0, 3, 1, 2)
        gap = (offsets.square().sum(dim=(1, 2, 3)) + 1).sqrt()
        least = self._tensor(wanted)
        return _APART_LOGITS * torch.where(least > 0, gap / least.clamp(min=1) - 1, 1)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float32)
