"""LEMON's search for mutants on which the runtimes disagree more.

A mutant that raises the summed D_MAD joins a pool, and rules are drawn by their success so far.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gen_testing.analysis.crosschecking.compare_outputs import Comparison
from gen_testing.analysis.crosschecking.mutation import RULES, mutate
from gen_testing.classifiers.onnx_graph import Graph
from gen_testing.runs.analyses import Mutants

_GEOMETRIC_P = 0.08
_MAX_POOL_SIZE = 50
_DEGENERATE_SHARE = 0.95  # of images given one label, in every runtime
_MAX_FAILED_ATTEMPTS = 100  # attempts in a row


def parent_probabilities(chosen: Sequence[int]) -> list[float]:
    weights = [1 / (1 + times) for times in chosen]
    return [weight / sum(weights) for weight in weights]


def acceptance(rank: int, proposed: int) -> float:
    return min(1, (1 - _GEOMETRIC_P) ** (proposed - rank))


@dataclass
class _PoolEntry:
    graph: Graph
    acc: float
    rules: list[str]
    chosen: int = 0


class MutantSearch:
    def __init__(
        self,
        graph: Graph,
        evaluate: Callable[[Graph], Comparison],
        seed: int,
        *,
        guided: bool = True,
    ) -> None:
        """Start from `graph`. Without `guided`, draw uniformly and add every mutant to the pool."""
        self._evaluate = evaluate
        self._rng = np.random.RandomState(seed)
        self._is_guided = guided
        acc = evaluate(graph).acc
        self._pool = [_PoolEntry(graph, acc, [])]
        rules = dict.fromkeys(RULES, (0, 0))
        self.summary = Mutants(made=0, amplifying=0, original_acc=acc, best_acc=acc, rules=rules)

    def mutants(self, count: int) -> Iterator[tuple[Comparison, list[str]]]:
        """Yield each mutant's comparison, and the rules that produced the mutant."""
        summary = self.summary
        rule = None
        failed_attempts = 0
        while summary.made < count and failed_attempts < _MAX_FAILED_ATTEMPTS:
            chosen = [entry.chosen if self._is_guided else 0 for entry in self._pool]
            parent = self._pool[self._rng.choice(len(chosen), p=parent_probabilities(chosen))]
            rule = self._next_rule(rule if self._is_guided else None)
            graph = mutate(parent.graph, rule, self._rng)
            if graph is None or not (comparison := self._evaluate(graph)).outputs:
                failed_attempts += 1
                continue
            is_useful = not _is_degenerate(comparison)
            amplifies = is_useful and comparison.acc > parent.acc
            parent.chosen += 1
            failed_attempts = 0
            uses, successes = summary.rules[rule]
            summary.rules[rule] = uses + 1, successes + amplifies
            summary.made += 1
            summary.amplifying += amplifies
            if is_useful:
                summary.best_acc = max(summary.best_acc, comparison.acc)
            if amplifies or (is_useful and not self._is_guided):
                if len(self._pool) == _MAX_POOL_SIZE:
                    del self._pool[self._rng.randint(_MAX_POOL_SIZE)]
                self._pool.append(_PoolEntry(graph, comparison.acc, [*parent.rules, rule]))
            yield comparison, [*parent.rules, rule]

    def _next_rule(self, last: str | None) -> str:
        """Draw a rule by Metropolis-Hastings, with the rules ranked by success rate."""
        record = self.summary.rules
        rng = self._rng
        shuffled: list[str] = [list(RULES)[n] for n in rng.permutation(len(RULES))]
        if last is None:
            return shuffled[0]
        ranked = sorted(shuffled, key=lambda rule: -record[rule][1] / max(record[rule][0], 1))
        while True:
            proposed = rng.randint(len(ranked))
            if rng.random_sample() < acceptance(ranked.index(last), proposed):
                return ranked[proposed]


def _is_degenerate(comparison: Comparison) -> bool:
    def commonest(labels: np.ndarray) -> float:
        return float(np.bincount(labels).max() / len(labels))

    results = (outputs.probabilities.argmax(axis=1) for outputs in comparison.outputs.values())
    return commonest(comparison.labels) < 0.5 and all(
        commonest(own) > _DEGENERATE_SHARE for own in results
    )
