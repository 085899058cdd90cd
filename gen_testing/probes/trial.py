"""One seed under one arm, and the steps that probes share: acceptance, salvage, bisection.

A probe is written for a single seed, as a Python generator: it yields a recipe and is sent
the classified image. `advance` takes many of them together, so the renders are batched.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gen_testing.images import Pixels
from gen_testing.probes.options import BisectionOptions, ScreenOptions
from gen_testing.probes.screening import Screening, screen
from gen_testing.sources.recipe import Recipe, Seed

Schedule = Literal["fixed", "adaptive"]
_TINY = 1e-30


class Arm(NamedTuple):
    """One probe under one schedule and ψ setting."""

    probe: str
    schedule: Schedule
    psi: float | None  # None under the adaptive schedule
    centre: str
    cutoff: int | None

    @property
    def name(self) -> str:
        return f"{self.probe}/{self.schedule if self.psi is None else f'fixed-{self.psi}'}"


class Render(NamedTuple):
    """An 8-bit image and the classifier's answer for it."""

    recipe: Recipe
    pixels: Pixels
    probabilities: NDArray[np.float32]
    predicted: int  # −1 for a label that is none of the generator's classes
    confidence: float
    is_accepted: bool  # the seed's class, with confidence and a lead
    is_flip: bool  # another class, ahead of the seed's by the margin
    score: float | None = None  # the referee's, once it is asked
    # It is wrong, but right under a rival preprocessing. None until the rivals are asked.
    is_doubtful: bool | None = False

    @property
    def is_correct(self) -> bool:
        return self.predicted == self.recipe.seed.label


def compute_margin(render: Render) -> float:
    """Return the log-odds of the seed's class against the likeliest other label."""
    others = render.probabilities.astype(np.float64).tolist()
    own = others.pop(render.recipe.seed.label)
    unmapped = 1 - own - sum(others)  # above rounding only if the model has labels of no class
    if unmapped > 1e-6:
        others.append(unmapped)
    rival = max(others) if render.is_correct else render.confidence
    return math.log(own + _TINY) - math.log(rival + _TINY)


class Flip(NamedTuple):
    render: Render
    source: Render | None = None
    inner: Render | None = None  # the last image still classified correctly: a frontier pair
    screening: Screening = Screening()
    stability: float | None = None  # of a candidate

    @property
    def is_candidate(self) -> bool:
        return self.screening.failed is None


_T = TypeVar("_T")
Steps = Generator[Recipe, Render, _T]


@dataclass
class Trial:
    seed: Seed
    arm: Arm
    ladder: tuple[float, ...]
    min_score: float = 0
    start: Recipe | None = None  # holds the parts that its recipes share, such as the family
    are_valid_sources: Callable[[list[Render]], list[bool]] | None = None  # None: all are
    budget: float = math.inf  # in renders
    donor_classes: frozenset[int] | None = None  # None: all

    outcome: Literal["accepted", "salvaged", "rejected"] = "rejected"
    psi_accept: float | None = None
    renders: int = 0  # counted by `advance`
    awaits_source: bool = False  # `advance` then checks its next render with `are_valid_sources`
    nudges: int = 0  # altered copies of renders that the classifier was also asked about
    flips: list[Flip] = field(default_factory=list)

    # For the probes along conditions, which build on each other: what the seed's arms have
    # rendered, and its trials in the arms before this one.
    cache: dict[Recipe, Render] = field(default_factory=dict)
    earlier: Sequence["Trial"] = ()
    # The unmixed images that the seed's arms of one probe have drawn, by recipe and by whether it
    # was as a source. None where nothing is shared.
    rungs: dict[tuple[Recipe, bool], Render] | None = None

    @property
    def can_render(self) -> bool:
        return self.renders < self.budget

    def recipe(self, psi: float) -> Recipe:
        start = self.start or Recipe(self.seed)
        return start._replace(psi=psi, centre=self.arm.centre, cutoff=self.arm.cutoff)

    def note_source(self, render: Render, *, salvaged: bool = False) -> None:
        if render.is_accepted:
            self.outcome = "salvaged" if salvaged else "accepted"
            self.psi_accept = render.recipe.psi

    def render_at(self, psi: float, *, as_source: bool = False) -> Steps[Render]:
        """Return the seed's image at ψ. It counts as a render even if another arm has drawn it."""
        recipe = self.recipe(psi)
        key = recipe, as_source
        if self.rungs and key in self.rungs:
            self.renders += 1
            return self.rungs[key]
        self.awaits_source = as_source
        render = yield recipe
        self.awaits_source = False
        if self.rungs is not None:
            self.rungs[key] = render
        return render

    def accept(self, fixed_psi: float | None, highest: float = 1) -> Steps[Render | None]:
        """Return the source: at `fixed_psi`, or the first accepted image from `highest` down."""
        rungs = [psi for psi in self.ladder if psi <= highest]
        for rung, psi in enumerate(rungs if fixed_psi is None else [fixed_psi]):
            if not self.can_render:
                break
            render = yield from self.render_at(psi, as_source=True)
            if render.is_accepted:
                self.note_source(render, salvaged=rung > 0)
                return render
        return None

    def bisect(
        self,
        recipe_at: Callable[[float], Recipe],
        near: tuple[float, Render],
        far: tuple[float, Render],
        inner: Render,
        options: BisectionOptions,
        is_too_far: Callable[[Render], bool] | None = None,
    ) -> Steps[tuple[Render, Render]]:
        """Move `far`, a flip, toward `near`, which is none, while it stays a flip.

        Both are (position, render). Returns the flip and the last correct image, which need
        not be `near`: an image inside the margin is neither. It stops at an image that is no
        flip and already `is_too_far`, since the flip lies further still.
        """
        near_at, near_render = near
        far_at, flip = far
        for _ in range(options.bisection_steps):
            if abs(far_at - near_at) <= options.tolerance or not self.can_render:
                break
            middle = round((near_at + far_at) / 2, 12)
            render = yield recipe_at(middle)
            replaced = flip if render.is_flip else near_render
            if render.is_flip:
                far_at, flip = middle, render
            else:
                near_at, near_render = middle, render
                inner = render if render.is_correct else inner
                if is_too_far and is_too_far(render):
                    break
            # An unchanged image alone may be a plateau, with smaller changes still to find.
            if _gap(render, replaced) == 0 and _gap(flip, near_render) <= 1:
                break
        return flip, inner

    def keep(self, render: Render, source: Render, inner: Render, options: ScreenOptions) -> bool:
        """Screen and record a flip, and return whether it is a candidate."""
        passes = render.score is not None and render.score >= self.min_score
        screening = screen(source.pixels, render.pixels, options, is_estimated_valid=passes)
        flip = Flip(render, source, inner, screening)
        self.flips.append(flip)
        return flip.is_candidate


def advance(
    searches: Sequence[tuple[Trial, Generator[Any, Any, None]]],
    answer: Callable[[list[Any]], Sequence[Any]],
    max_active: int | None = None,
) -> None:
    """Run the searches to their ends, with one batch of renders in each round.

    With `max_active`, only so many go at once, and the next starts as one ends.
    """
    waiting = iter(searches)
    active: list[tuple[Trial, Generator[Any, Any, None], Any]] = []
    while True:
        room = max_active - len(active) if max_active else None
        active += [(trial, steps, None) for trial, steps in islice(waiting, room)]
        if not active:
            return
        going = []
        asked = []
        for trial, steps, answered in active:
            try:
                asked.append(steps.send(answered))
            except StopIteration:
                continue
            trial.renders += 1
            going.append((trial, steps))
        answers = list(answer(asked)) if asked else []
        _reject_invalid_sources([trial for trial, _ in going], answers)
        active = [(*search, given) for search, given in zip(going, answers, strict=True)]


def _reject_invalid_sources(trials: list[Trial], answers: list[Any]) -> None:
    """Check all of a round's accepted sources in one call, and mark the invalid as not accepted."""
    rows = [n for n, trial in enumerate(trials) if trial.awaits_source and answers[n].is_accepted]
    if not rows:
        return
    are_valid = trials[0].are_valid_sources  # the trials of one arm share it
    if are_valid is None:
        return
    for row, is_valid in zip(rows, are_valid([answers[row] for row in rows]), strict=True):
        if not is_valid:
            answers[row] = answers[row]._replace(is_accepted=False)


def _gap(a: Render, b: Render) -> int:
    """The largest difference between two images, in grey levels."""
    return int(np.abs(a.pixels.astype(np.int16) - b.pixels).max())
