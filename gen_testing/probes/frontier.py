"""The frontier probe: pairs of images on either side of the decision boundary.

It follows DeepJanus (Riccio and Tonella, arXiv 2007.02787). Selection minimises all costs.

Each class of a block has a population and an archive. NSGA-II favours pairs that are narrow, close
to the boundary, and far from the archive. A pair on the frontier joins the archive if none is
within `threshold`, and otherwise replaces a wider neighbour.
"""

import math
from collections.abc import Generator, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gen_testing.probes.options import ScreenOptions
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.trial import Render, Steps, Trial, advance
from gen_testing.sources.protocol import SupportsLatent
from gen_testing.sources.recipe import LatentOffset, Recipe
from gen_testing.utils.config_types import Centre

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator


_THRESHOLD_A_PIXEL = 4 / 28  # the paper's t, as a root mean square
_LEAST_STEP = 1 / 60  # of the largest, as in the paper
_ATTEMPTS = 3  # at a mutation that shows

_T = TypeVar("_T")
_Batches = Generator[list[Recipe], list[Render], _T]

Floats = NDArray[np.float64]
_Pair = TypeVar("_Pair")


class FrontierOptions(ScreenOptions):
    centre: Centre = "class"
    population: int = Field(default=20, ge=2, le=1000)  # pairs, in each class of a block
    budget: int = Field(default=200, ge=3, le=1_000_000)  # renders a seed, pooled within a class
    step: float = Field(default=0.6, gt=0, le=1)  # the largest share of a layer's z that is redrawn
    bisection_steps: int = Field(default=4, ge=0, le=60)  # between each archived pair, at the end
    closeness: float = Field(default=0.1, ge=0)  # the paper's k
    threshold: float | None = Field(default=None, ge=0)  # its t; None: 4 at 28×28, and in scale


class Frontier(BaseProbe[FrontierOptions]):
    name = "frontier"
    needs = frozenset({"latent"})
    defaults = FrontierOptions()

    def run(
        self, evaluator: "Evaluator", trials: Sequence[Trial], options: FrontierOptions
    ) -> None:
        starts: dict[int, list[Start]] = {}

        def begin(trial: Trial) -> Steps[None]:
            trial.budget = options.budget
            source = yield from trial.accept(trial.arm.psi)
            if source:
                starts.setdefault(trial.seed.label, []).append(Start(trial, source))

        advance([(trial, begin(trial)) for trial in trials], evaluator.evaluate)
        latent = cast(SupportsLatent, evaluator.source)
        evolutions = [Evolution(own, options, latent) for own in starts.values()]

        # The classes evolve side by side, so that their renders make one batch.
        going = [(evolution.search(), list[Render]()) for evolution in evolutions]
        while asked := [(s, recipes) for s, got in going if (recipes := _next(s, got))]:
            renders = iter(evaluator.evaluate([recipe for _, own in asked for recipe in own]))
            going = [(search, [next(renders) for _ in own]) for search, own in asked]

        pairs = [pair for evolution in evolutions for pair in evolution.archive.pairs]
        outers = evaluator.scored([p.outer for p in pairs], [options.needs_referee] * len(pairs))
        for pair, outer in zip(pairs, outers, strict=True):
            pair.start.trial.keep(outer, pair.start.source, pair.inner, options)


def _next(search: _Batches[None], got: list[Render]) -> list[Recipe]:
    try:
        return search.send(got) if got else next(search)
    except StopIteration:
        return []


class Start(NamedTuple):
    trial: Trial
    source: Render


class Pair(NamedTuple):
    """Two images of one seed. On the frontier, `inner` is correct and `outer` is a flip."""

    start: Start
    inner: Render
    outer: Render
    points: Floats
    margins: tuple[float, float]

    @classmethod
    def of(cls, start: Start, *members: Render) -> "Pair":
        inner, outer = sorted(members, key=lambda member: not member.is_correct)
        points = np.stack([inner.pixels.ravel(), outer.pixels.ravel()]) / 255
        return cls(start, inner, outer, points, (_margin(inner), _margin(outer)))


def _margin(render: Render) -> float:
    others = render.probabilities.tolist()
    own = others.pop(render.recipe.seed.label)
    return float(own - (max(others) if render.is_correct else render.confidence))


def _halfway(pair: Pair) -> Recipe:
    inner = pair.inner.recipe
    outer = pair.outer.recipe
    assert inner.offset and outer.offset
    return inner._replace(offset=LatentOffset.by((inner.offset.moves + outer.offset.moves) / 2))


class Evolution:
    """The search of one class within one block."""

    def __init__(
        self, starts: list[Start], options: FrontierOptions, space: SupportsLatent
    ) -> None:
        self._starts = sorted(starts, key=lambda start: start.trial.seed)
        self._options = options
        self._space = space
        self._rng = np.random.RandomState(self._starts[0].trial.seed)
        self._budget_left = sum(options.budget - start.trial.renders for start in starts)
        usual = _THRESHOLD_A_PIXEL * math.sqrt(starts[0].source.pixels.size)
        self.archive = Archive[Pair](usual if options.threshold is None else options.threshold)
        self._ever_archived: set[int] = set()  # integers of starts

    def search(self) -> _Batches[None]:
        yield from self._evolve()
        yield from self._bisect_pairs()

    def _evolve(self) -> _Batches[None]:
        size = min(self._options.population, self._budget_left // 2)
        if size < 1:
            return
        points = np.stack([start.source.pixels.ravel() for start in self._starts]) / 255
        first = islice(cycle(farthest_first(points, size, self._rng)), size)
        pairs = yield from self._new_pairs([self._starts[row] for row in first])
        new = pairs
        while True:
            costs = self._costs(pairs)
            for pair in new:
                if pair.inner.is_correct and pair.outer.is_flip:
                    self.archive.offer(pair, pair.points)
                    self._ever_archived.add(pair.start.trial.seed.number)
            best, crowding = survivors(costs, size)
            parents = [pairs[row] for row in best]
            renewed = self._choose_restarts(size)
            reserved = len(self.archive.pairs) * self._options.bisection_steps
            if self._budget_left - reserved < size + 2 * len(renewed):
                return
            new = yield from self._new_pairs(renewed)
            chosen = [parents[row] for row in tournaments(costs[best], crowding, self._rng)]
            new += yield from self._mutate(chosen)
            pairs = parents[: size - len(renewed)] + new

    def _bisect_pairs(self) -> _Batches[None]:
        """Bisect between each archived pair's members, which random steps leave far apart."""
        pairs = self.archive.pairs
        going = list(range(len(pairs)))
        for _ in range(self._options.bisection_steps):
            going = going[: self._budget_left]
            middles = [(pairs[row].start, _halfway(pairs[row])) for row in going]
            renders = yield from self._render(middles)
            tried = going
            going = []
            for row, render in zip(tried, renders, strict=True):
                if render.is_correct or render.is_flip:  # or it lies within the margin
                    other = pairs[row].outer if render.is_correct else pairs[row].inner
                    pairs[row] = Pair.of(pairs[row].start, render, other)
                    going.append(row)

    def _costs(self, pairs: list[Pair]) -> Floats:
        points = np.array([pair.points for pair in pairs])
        margins = np.array([pair.margins for pair in pairs])
        return self.archive.objectives(points, margins, self._options.closeness) * [-1, 1]

    def _choose_restarts(self, size: int) -> list[Start]:
        """Choose the starts that replace the worst parents: 1-9%, as in the paper."""
        if not self.archive.pairs:
            return []
        count = self._rng.randint(1, max(round(0.09 * size), 1) + 1)
        unused = [s for s in self._starts if s.trial.seed.number not in self._ever_archived]
        pool = unused or self._starts
        return [pool[row] for row in self._rng.randint(len(pool), size=count)]

    def _new_pairs(self, starts: list[Start]) -> _Batches[list[Pair]]:
        """Make a pair from each start, by moving it both ways along one direction."""
        asked = []
        for start in starts:
            layer, share, noise = self._draw_mutation()
            asked += [(start, self._move(start.source, layer, s, noise)) for s in (share, -share)]
        renders = yield from self._render(asked)
        return list(map(Pair.of, starts, renders[::2], renders[1::2]))

    def _mutate(self, parents: list[Pair]) -> _Batches[list[Pair]]:
        """Mutate one member of each pair until it differs from its old image and its partner."""
        waiting = [
            (pair, (pair.inner, pair.outer)[:: self._rng.choice([1, -1])]) for pair in parents
        ]
        children = []
        for attempt in range(1, _ATTEMPTS + 1):
            waiting = waiting[: self._budget_left]
            asked = []
            for pair, (member, _) in waiting:
                layer, share, noise = self._draw_mutation()
                asked.append((pair.start, self._move(member, layer, share * attempt, noise)))
            renders = yield from self._render(asked)
            tried = waiting
            waiting = []
            for (pair, members), render in zip(tried, renders, strict=True):
                if any(np.array_equal(render.pixels, member.pixels) for member in members):
                    waiting.append((pair, members))
                else:
                    children.append(Pair.of(pair.start, render, members[1]))
        return children

    def _draw_mutation(self) -> tuple[int, float, Floats]:
        share = self._options.step * self._rng.uniform(_LEAST_STEP, 1)
        return self._rng.randint(self._space.layers), share, self._rng.randn(self._space.z_dim)

    def _move(self, member: Render, layer: int, share: float, noise: Floats) -> Recipe:
        """z ← √(1 − u²)·z + u·noise in one layer. Unlike adding noise, it leaves z normal."""
        recipe = member.recipe
        moves = np.zeros((self._space.layers, self._space.z_dim), np.float32)
        if recipe.offset:
            moves += recipe.offset.moves.reshape(moves.shape)
        origin = self._space.latent(recipe.seed.number)
        share = min(max(share, -1), 1)
        moves[layer] = math.sqrt(1 - share**2) * (origin + moves[layer]) + share * noise - origin
        return recipe._replace(offset=LatentOffset.by(moves))

    def _render(self, asked: Sequence[tuple[Start, Recipe]]) -> _Batches[list[Render]]:
        self._budget_left -= len(asked)
        for start, _ in asked:
            start.trial.renders += 1
        return (yield [recipe for _, recipe in asked]) if asked else []


class Archive(Generic[_Pair]):
    """The pairs on the frontier so far. A pair's points are 2×D: its inner and outer member."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.pairs: list[_Pair] = []
        self._points: list[Floats] = []

    def offer(self, pair: _Pair, points: Floats) -> None:
        """Add a pair that is far from all others. A near one may replace its neighbour."""
        if self.pairs:
            apart = np.linalg.norm(np.array(self._points) - points, axis=2).mean(axis=1)
            nearest = int(apart.argmin())
            if apart[nearest] <= self._threshold:
                if width(points) <= width(self._points[nearest]):
                    self.pairs[nearest] = pair
                    self._points[nearest] = points
                return
        self.pairs.append(pair)
        self._points.append(points)

    def sparseness(self, points: Floats) -> Floats:
        """For N×2×D: the least distance above 0 to an archived pair, or 1 if there is none."""
        from scipy.spatial.distance import cdist  # slow to import

        if not self.pairs:
            return np.ones(len(points))
        apart = cdist(np.concatenate(list(points)), np.concatenate(self._points))
        apart = apart.reshape(len(points), 2, -1, 2)
        # Each of the four members' distance to the nearer member of the other pair.
        between = (apart.min(axis=3).sum(axis=1) + apart.min(axis=1).sum(axis=2)) / 4
        least = np.where(between > 0, between, np.inf).min(axis=1)
        return np.where(np.isfinite(least), least, 1)

    def objectives(self, points: Floats, margins: Floats, closeness: float) -> Floats:
        """N×2: f₁, to be maximised, and f₂, to be minimised. `margins` holds each member's e."""
        product = margins.prod(axis=1)
        first = self.sparseness(points) - closeness * width(points)
        return np.column_stack([first, np.where(product < 0, -0.1, product)])


def width(points: Floats) -> Floats:
    """The distance between a pair's members."""
    return np.asarray(np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1))


def survivors(costs: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
    """Return the best rows by NSGA-II's fronts and crowding distances, and those distances."""
    from pymoo.config import Config  # slow to import
    from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
    from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

    Config.warnings["not_compiled"] = False  # it would print to stdout
    fronts = np.zeros(len(costs))
    crowding = np.zeros(len(costs))
    for number, rows in enumerate(NonDominatedSorting().do(costs)):
        fronts[rows] = number
        crowding[rows] = calc_crowding_distance(costs[rows]) if len(rows) > 2 else np.inf
    best = np.lexsort((-crowding, fronts))[:count]
    return best, crowding[best]


def tournaments(costs: Floats, crowding: Floats, rng: np.random.RandomState) -> list[int]:
    """Hold a binary tournament for each row, decided by dominance and then by crowding."""
    a, b = rng.randint(len(costs), size=(2, len(costs)))
    no_worse = (costs[a] <= costs[b]).all(axis=1)
    no_better = (costs[a] >= costs[b]).all(axis=1)
    wins = np.where(no_worse != no_better, no_worse, crowding[a] >= crowding[b])
    return [int(row) for row in np.where(wins, a, b)]


def farthest_first(points: Floats, count: int, rng: np.random.RandomState) -> list[int]:
    """Choose a random row, and then repeatedly the one farthest from those chosen."""
    from scipy.spatial.distance import cdist

    chosen = [int(rng.randint(len(points)))]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        nearest = np.minimum(nearest, cdist(points, points[chosen[-1:]])[:, 0])
        nearest[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return chosen
