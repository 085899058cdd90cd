"""The search of one class within one block."""

import math
from collections.abc import Generator, Sequence
from itertools import cycle, islice
from typing import NamedTuple, TypeVar

import numpy as np

from gen_testing.probes.frontier.archive import Archive, Floats
from gen_testing.probes.frontier.options import FrontierOptions
from gen_testing.probes.frontier.selection import farthest_first, survivors, tournaments
from gen_testing.probes.trial import Render, Trial
from gen_testing.sources.protocol import SupportsLatent
from gen_testing.sources.recipe import LatentOffset, Recipe

_THRESHOLD_A_PIXEL = 4 / 28  # the paper's t, as a root mean square
_LEAST_STEP = 1 / 60  # of the largest, as in the paper
_ATTEMPTS = 3  # at a mutation that shows

_T = TypeVar("_T")
_Batches = Generator[list[Recipe], list[Render], _T]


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
    label, p = render.recipe.seed.label, render.probabilities.tolist()
    own = p.pop(label)
    return float(own - (max(p) if render.is_correct else render.confidence))


def _halfway(pair: Pair) -> Recipe:
    inner, outer = pair.inner.recipe, pair.outer.recipe
    assert inner.offset and outer.offset
    return inner._replace(offset=LatentOffset.by((inner.offset.moves + outer.offset.moves) / 2))


class Evolution:
    def __init__(
        self, starts: list[Start], options: FrontierOptions, space: SupportsLatent
    ) -> None:
        self._starts = sorted(starts, key=lambda start: start.trial.seed)
        self._options, self._space = options, space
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
            tried, going = going, []
            for row, render in zip(tried, renders, strict=True):
                if render.is_correct or render.is_flip:  # or it lies within the margin
                    other = pairs[row].outer if render.is_correct else pairs[row].inner
                    pairs[row] = Pair.of(pairs[row].start, render, other)
                    going.append(row)

    def _costs(self, pairs: list[Pair]) -> Floats:
        points, margins = np.array([p.points for p in pairs]), np.array([p.margins for p in pairs])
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
            waiting, asked = waiting[: self._budget_left], []
            for pair, (member, _) in waiting:
                layer, share, noise = self._draw_mutation()
                asked.append((pair.start, self._move(member, layer, share * attempt, noise)))
            renders = yield from self._render(asked)
            tried, waiting = waiting, []
            for (pair, members), render in zip(tried, renders, strict=True):
                if any(np.array_equal(render.pixels, member.pixels) for member in members):
                    waiting.append((pair, members))
                else:
                    children.append(Pair.of(pair.start, render, members[1]))
        return children

    def _draw_mutation(self) -> tuple[int, float, Floats]:
        rng, space = self._rng, self._space
        share = self._options.step * rng.uniform(_LEAST_STEP, 1)
        return rng.randint(space.layers), share, rng.randn(space.z_dim)

    def _move(self, member: Render, layer: int, share: float, noise: Floats) -> Recipe:
        """z ← √(1 − u²)·z + u·noise in one layer. Unlike adding noise, it leaves z normal."""
        recipe, space = member.recipe, self._space
        moves = np.zeros((space.layers, space.z_dim), np.float32)
        if recipe.offset:
            moves += recipe.offset.moves.reshape(moves.shape)
        origin, share = space.latent(recipe.seed.number), min(max(share, -1), 1)
        moves[layer] = math.sqrt(1 - share**2) * (origin + moves[layer]) + share * noise - origin
        return recipe._replace(offset=LatentOffset.by(moves))

    def _render(self, asked: Sequence[tuple[Start, Recipe]]) -> _Batches[list[Render]]:
        self._budget_left -= len(asked)
        for start, _ in asked:
            start.trial.renders += 1
        return (yield [recipe for _, recipe in asked]) if asked else []
