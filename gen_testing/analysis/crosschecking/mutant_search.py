"""LEMON's search for mutants on which the runtimes disagree more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gen_testing.analysis.crosschecking.compare_outputs import Contest
from gen_testing.analysis.crosschecking.graph import Graph
from gen_testing.analysis.crosschecking.mutation import RULES, mutate
from gen_testing.store.analyses import Mutants

_P = 0.08
_MOST_POOLED = 50
_ONE_CLASS = 0.95  # a mutant that gives so many images one label everywhere is dead
_MOST_FUTILE = 100  # attempts in a row


def parent_odds(chosen: Sequence[int]) -> list[float]:
    weights = [1 / (1 + times) for times in chosen]
    return [weight / sum(weights) for weight in weights]


def acceptance(rank: int, proposed: int) -> float:
    return min(1, (1 - _P) ** (proposed - rank))


@dataclass
class _Pooled:
    graph: Graph
    acc: float
    rules: list[str]
    chosen: int = 0


class Search:
    def __init__(
        self, graph: Graph, judge: Callable[[Graph], Contest], seed: int, *, guided: bool = True
    ) -> None:
        """Unless it is `guided`, rules and parents are drawn evenly, and every mutant is pooled."""
        self._judge, self._dice, self._is_guided = judge, np.random.RandomState(seed), guided
        self._pool = [_Pooled(graph, judge(graph).acc, [])]
        acc, rules = self._pool[0].acc, dict.fromkeys(RULES, (0, 0))
        self.summary = Mutants(made=0, amplifying=0, original_acc=acc, best_acc=acc, rules=rules)

    def mutants(self, count: int) -> Iterator[tuple[Contest, list[str]]]:
        """Each with the rules that led to it."""
        summary, dice, rule, futile = self.summary, self._dice, None, 0
        while summary.made < count and futile < _MOST_FUTILE:
            odds = parent_odds([pooled.chosen * self._is_guided for pooled in self._pool])
            parent = self._pool[dice.choice(len(odds), p=odds)]
            rule = self._next_rule(rule if self._is_guided else None)
            graph = mutate(parent.graph, rule, dice)
            if graph is None or not (contest := self._judge(graph)).outputs:
                futile += 1
                continue
            is_alive = not _is_dead(contest)
            amplifies = is_alive and contest.acc > parent.acc
            parent.chosen, futile, (uses, won) = parent.chosen + 1, 0, summary.rules[rule]
            summary.rules[rule] = uses + 1, won + amplifies
            summary.made += 1
            summary.amplifying += amplifies
            summary.best_acc = max(summary.best_acc, contest.acc * is_alive)
            if amplifies or (is_alive and not self._is_guided):
                if len(self._pool) == _MOST_POOLED:
                    del self._pool[dice.randint(_MOST_POOLED)]
                self._pool.append(_Pooled(graph, contest.acc, [*parent.rules, rule]))
            yield contest, [*parent.rules, rule]

    def _next_rule(self, last: str | None) -> str:
        """Metropolis-Hastings, over the rules in the order of their success."""
        record, dice = self.summary.rules, self._dice
        shuffled: list[str] = [list(RULES)[n] for n in dice.permutation(len(RULES))]
        if last is None:
            return shuffled[0]
        ranked = sorted(shuffled, key=lambda rule: -record[rule][1] / max(record[rule][0], 1))
        while True:
            proposed = dice.randint(len(ranked))
            if dice.random_sample() < acceptance(ranked.index(last), proposed):
                return ranked[proposed]


def _is_dead(contest: Contest) -> bool:
    def commonest(labels: np.ndarray) -> float:
        return float(np.bincount(labels).max() / len(labels))

    answers = (outputs.probabilities.argmax(axis=1) for outputs in contest.outputs.values())
    return commonest(contest.labels) < 0.5 and all(commonest(own) > _ONE_CLASS for own in answers)
