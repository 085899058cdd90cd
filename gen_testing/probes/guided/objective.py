"""Answers the guided search's questions, in batches: the lead, the slack and their slopes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.guided import gradient_estimation
from gen_testing.probes.guided.options import GuidedOptions
from gen_testing.probes.guided.queries import Question, Reading, Slopes
from gen_testing.probes.trial import Render
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.device import map_slices
from gen_testing.utils.precision import full_precision
from gen_testing.utils.threads import single_threaded_matmul

_APART_LOGITS = 20  # for being twice as far from an earlier find as need be
_MEMORY = 0.85  # of an estimated gradient, from step to step
_NUDGED_FLOATS = 2**22


class Surveyor:
    def __init__(self, evaluator: Evaluator, options: GuidedOptions, seed: int) -> None:
        assert evaluator.referee is not None and evaluator.referee.ensemble is not None
        self._evaluator, self._options = evaluator, options
        self._ensemble = evaluator.referee.ensemble
        self._device = next(self._ensemble.parameters()).device
        self._dice = np.random.RandomState(seed)
        spec = self._ensemble.spec
        nudged = _NUDGED_FLOATS // (options.nudges * spec.channels * spec.image_size**2)
        room = evaluator.classifier.safe_batch_size if options.gradients else max(nudged, 1)
        self._batch = min(evaluator.renderer.batch, room)

    def answer(self, asked: Sequence[Recipe | Question]) -> list[Render | Reading]:
        answers: dict[int, Render | Reading] = {}
        if recipes := {n: item for n, item in enumerate(asked) if isinstance(item, Recipe)}:
            renders = self._evaluator.evaluate(list(recipes.values()))
            answers.update(zip(recipes, renders, strict=True))
        for traced in (False, True):
            items = [
                (n, item)
                for n, item in enumerate(asked)
                if isinstance(item, Question) and item.wants_slopes == traced
            ]
            for at in range(0, len(items), self._batch):
                places, questions = zip(*items[at : at + self._batch], strict=True)
                with torch.set_grad_enabled(traced), full_precision():
                    answers.update(zip(places, self._read(questions, traced), strict=True))
        return [answers[n] for n in range(len(asked))]

    def _read(self, questions: Sequence[Question], traced: bool) -> list[Reading]:
        evaluator, options = self._evaluator, self._options
        recipes = [question.recipe for question in questions]
        labels = torch.tensor([recipe.seed.label for recipe in recipes], device=self._device)
        if traced:
            with single_threaded_matmul():
                moves, drawn = evaluator.renderer.trace(recipes)
            # Everything is judged on the 8-bit image, and gradients pass over the rounding.
            images = drawn.detach().floor().requires_grad_()
        else:
            images = self._tensor(evaluator.renderer.render(recipes)).permute(0, 3, 1, 2)
        pixels = _pixels(images)
        is_own = traced and options.gradients
        logs = evaluator.classifier.log_probabilities(images) if is_own else self._logs(pixels)
        renders = evaluator.judge(recipes, pixels, logs.detach().exp().cpu().numpy())
        lead = self._lead(logs, labels)
        within, slack, of_slack = self._slack(images, labels, questions)
        has_arrived = [
            is_within and render.is_flip and options.target_class in (None, render.predicted)
            for render, is_within in zip(renders, within.tolist(), strict=True)
        ]
        renders = evaluator.scored(renders, has_arrived)
        readings = list(map(Reading, renders, has_arrived, lead.tolist(), slack.tolist()))
        going = [row for row, is_there in enumerate(has_arrived) if not is_there]
        if not traced or not going:
            return readings

        if options.gradients:
            with evaluator.classifier.deterministic():
                of_lead = _gradient(lead, images)
        else:
            of_lead, hints = torch.zeros_like(images), [questions[row].hint for row in going]
            of_lead[going] = self._estimate(images[going], lead[going], labels[going], hints)
        with single_threaded_matmul():
            in_z = [_gradient(drawn * slope, moves) for slope in (of_lead, of_slack)]
        slopes = list(map(Slopes, *(slope.cpu().numpy() for slope in (*in_z, of_lead))))
        nudges = 0 if options.gradients else options.nudges
        for row in going:
            readings[row] = readings[row]._replace(slopes=self._usable(slopes[row]), nudges=nudges)
        return readings

    def _usable(self, slopes: Slopes) -> Slopes:
        """Where the classifier is flat, as one that returns only labels is, the search wanders."""
        if slopes.lead.any():
            return slopes
        return slopes._replace(lead=self._dice.randn(*slopes.lead.shape).astype(np.float32) * 1e-6)

    def _logs(self, pixels: Pixels) -> Tensor:
        found = self._evaluator.classifier.precise_probabilities(pixels)
        return torch.from_numpy(np.log(found + 1e-300)).to(self._device, torch.float32)

    def _lead(self, logs: Tensor, labels: Tensor) -> Tensor:
        target = self._options.target_class
        if target is None:
            return odds(logs, labels)
        return -odds(logs, torch.full_like(labels, int(target)))

    def _slack(self, images: Tensor, labels: Tensor, questions: Sequence[Question]) -> list[Tensor]:
        """Whether each image is within the limits, by how much, and the gradient of that."""

        def measure(part: slice) -> tuple[Tensor, Tensor, Tensor]:
            own = images[part].detach().requires_grad_(images.requires_grad)
            with torch.enable_grad():
                limits = self._limits(own, labels[part], questions[part])
                slack = -(-limits).logsumexp(dim=0)  # the least of them, without its corners
                slope = _gradient(slack, own) if own.requires_grad else own
            return limits.amin(dim=0) >= 0, slack.detach(), slope

        found = map_slices(measure, len(images), 32, self._device)
        return list(map(torch.cat, zip(*found, strict=True)))

    def _limits(self, images: Tensor, labels: Tensor, questions: Sequence[Question]) -> Tensor:
        """[limits, N], in logits. A find has none below 0."""
        options, found = self._options, self._ensemble(images / 255)
        sure = images.new_tensor([(options.sure or 0) + question.bar for question in questions])
        limits = [
            odds(found.classes, labels) - sure,
            found.real.mean(dim=0, keepdim=True) - (options.real or 0),
            found.clean.mean(dim=0, keepdim=True) - (options.clean or 0),
            self._room(images, questions)[None],
        ]
        return torch.cat(limits)

    def _room(self, images: Tensor, questions: Sequence[Question]) -> Tensor:
        """How clear each image is of the earlier find that it comes nearest to repeating."""
        nearest, wanted = _pixels(images).copy(), np.zeros(len(images), np.float32)
        for row, question in enumerate(questions):
            if avoid := [pair for pair in question.avoid if pair[1] > 0]:
                finds, distances = map(np.array, zip(*avoid, strict=True))
                gaps = np.square(finds.astype(np.int32) - nearest[row]).sum(axis=(1, 2, 3))
                worst = (np.sqrt(gaps) / distances).argmin()
                nearest[row], wanted[row] = finds[worst], distances[worst]
        offsets = images - self._tensor(nearest).permute(0, 3, 1, 2)
        gap, least = (offsets.square().sum(dim=(1, 2, 3)) + 1).sqrt(), self._tensor(wanted)
        return _APART_LOGITS * torch.where(least > 0, gap / least.clamp(min=1) - 1, 1)

    @torch.no_grad()
    def _estimate(
        self, images: Tensor, lead: Tensor, labels: Tensor, hints: Sequence[np.ndarray | None]
    ) -> Tensor:
        def measure(nudged: Tensor) -> Tensor:
            logs = self._logs(_pixels(nudged.flatten(0, 1)))
            return self._lead(logs.unflatten(0, nudged.shape[:2]).transpose(0, 1), labels).T

        nothing = np.zeros(images.shape[1:], np.float32)
        prior = _MEMORY * self._tensor(np.stack([nothing if h is None else h for h in hints]))
        return gradient_estimation.estimate(
            images, lead, prior, self._options.nudges, measure, self._dice
        )

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float32)


def _gradient(values: Tensor, of: Tensor) -> Tensor:
    return torch.autograd.grad(values.sum(), of, retain_graph=True)[0].nan_to_num(0, 0, 0)


def _pixels(images: Tensor) -> Pixels:
    return images.detach().permute(0, 2, 3, 1).byte().contiguous().cpu().numpy()


def odds(logits: Tensor, labels: Tensor) -> Tensor:
    """The log-odds of each image's label, from [..., N, classes]."""
    own = functional.one_hot(labels, logits.shape[-1]).bool()
    return (logits * own).sum(dim=-1) - logits.masked_fill(own, -torch.inf).logsumexp(dim=-1)
