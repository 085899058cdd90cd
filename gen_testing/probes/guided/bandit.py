"""Choose the next ψ from the success rates within the block."""

import math
from collections import Counter
from collections.abc import Sequence

_OTHER_CLASSES = 0.3  # how much their attempts count
_PRIOR_RATE, _PRIOR_ATTEMPTS = (
    0.7,
    4,
)  # each ψ starts with so many attempts at the rate 0.7·ψ
_EXPLORATION = 0.1


class PsiBandit:
    """Deterministic bandit that picks ψ by its success rate, plus a bonus if it is seldom tried."""

    def __init__(self) -> None:
        self._begun: Counter[float] = Counter()
        self._ended: Counter[tuple[float, int | None]] = Counter()  # None: over all classes
        self._won: Counter[tuple[float, int | None]] = Counter()

    def choose(self, label: int, among: Sequence[float]) -> float:
        def value(psi: float) -> float:
            won, ended = (
                counts[psi, label] + _OTHER_CLASSES * (counts[psi, None] - counts[psi, label])
                for counts in (self._won, self._ended)
            )
            rate = (won + _PRIOR_ATTEMPTS * _PRIOR_RATE * psi) / (ended + _PRIOR_ATTEMPTS)
            return rate + _EXPLORATION / math.sqrt(1 + self._begun[psi])

        chosen = max(among, key=value)
        self._begun[chosen] += 1
        return chosen

    def record(self, label: int, psi: float, *, won: bool) -> None:
        for key in ((psi, label), (psi, None)):
            self._ended[key] += 1
            self._won[key] += won
