"""Statistical fault localisation for pixels (DeepCover: Sun et al., arXiv 1908.02374).

Everything here sees an image as a row of cells, and asks only whether a label survives.

1. Each mutant masks a random share of the cells. That share starts at 1/5, and moves by 1/6 toward
   where the label changes.
2. Ochiai, Tarantula, Zoltar and Wong-II score each cell by the mutants that masked it.
3. Cells are revealed by score until the label returns, and the measure that needs the fewest wins.
4. Cells are dropped until none can go.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Cells = NDArray[np.int64]
Keeps = Callable[[Flags], Flags]  # from rows of visible cells to whether each keeps the label

MEASURES = ("ochiai", "tarantula", "zoltar", "wong-ii")
# σ is counted in thirtieths: it starts at 1/5 and moves by 1/6.
_WHOLE = 30
_FIRST = 6
_STEP = 5
_AT_ONCE = 128
_GUESSES = 8


class Spectrum(NamedTuple):
    """For each cell, the mutants in which it was masked (e) or visible (n), failing or passing."""

    ef: Floats
    ep: Floats
    nf: Floats
    np: Floats


def mutants(
    keeps: Keeps, cells: int, count: int, rng: np.random.RandomState
) -> tuple[Flags, Flags]:
    """Return which cells each mutant masks, and whether it passes.

    After a pass the masked share σ rises, and after a failure it falls. Mutants are independent
    given σ, so each σ has a stock that was classified in one batch.
    """
    stock: dict[int, list[tuple[Flags, bool]]] = defaultdict(list)
    made: dict[int, int] = defaultdict(int)
    sigma = _FIRST
    drawn: list[tuple[Flags, bool]] = []
    while len(drawn) < count:
        if not stock[sigma]:
            size = min(max(made[sigma], 8), _AT_ONCE, count - len(drawn))
            made[sigma] += size
            masks = rng.random_sample((size, cells)) < sigma / _WHOLE
            stock[sigma] = list(zip(masks, keeps(~masks).tolist(), strict=True))
        mask, has_passed = stock[sigma].pop()
        drawn.append((mask, has_passed))
        sigma = min(sigma + _STEP, _WHOLE) if has_passed else max(sigma - _STEP, 0)
    return np.array([mask for mask, _ in drawn]), np.array([passes for _, passes in drawn])


def spectrum(masked: Flags, passes: Flags) -> Spectrum:
    ef = masked[~passes].sum(axis=0).astype(np.float64)
    ep = masked[passes].sum(axis=0).astype(np.float64)
    return Spectrum(ef, ep, (~passes).sum() - ef, passes.sum() - ep)


def suspicion(measure: str, counts: Spectrum) -> Floats:
    ef, ep, nf, np_ = counts
    if measure == "ochiai":
        return _ratio(ef, np.sqrt((ef + nf) * (ef + ep)))
    if measure == "tarantula":
        failing = _ratio(ef, ef + nf)
        passing = _ratio(ep, ep + np_)
        return _ratio(failing, failing + passing)
    if measure == "zoltar":
        return _ratio(ef, ef + nf + ep + _ratio(10_000 * nf * ep, ef))
    return ef - ep


def _ratio(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.divide(a, b, out=np.zeros_like(a), where=b > 0))


def sufficient(keeps: Keeps, order: Cells, cells: int) -> int | None:
    """Return how many of `order` must be revealed until the label returns."""
    return _first(keeps, order, cells)


def deletion(keeps: Keeps, order: Cells, cells: int) -> int | None:
    """Return how many of `order` must be masked until the label goes."""
    return _first(lambda masked: ~keeps(~masked), order, cells)


def _first(holds: Keeps, order: Cells, cells: int) -> int | None:
    places = np.full(cells, cells + 1)
    places[order] = np.arange(len(order))
    for start in range(0, len(order) + 1, _AT_ONCE // 2):
        counts = np.arange(start, min(start + _AT_ONCE // 2, len(order) + 1))
        is_enough = holds(places < counts[:, None])
        if is_enough.any():
            return int(counts[is_enough.argmax()])
    return None


def pruned(keeps: Keeps, chosen: Cells, cells: int) -> Flags:
    """Drop cells, from the last of `chosen` on, until no single one can go.

    The result is that of trying one at a time. Each batch tries the next few under two guesses:
    that they all go, and that none does.
    """
    visible = np.isin(np.arange(cells), chosen)
    has_changed = True
    while has_changed:
        has_changed = False
        waiting = [cell for cell in chosen[::-1] if visible[cell]]
        while waiting:
            few = waiting[:_GUESSES]
            alone = np.arange(cells) == np.array(few)[:, None]
            together = np.logical_or.accumulate(alone)
            singly, jointly = np.split(keeps(visible & ~np.concatenate([alone, together])), 2)
            if jointly[0]:
                run = len(few) if jointly.all() else int(jointly.argmin())
                gone = few[:run]
            else:
                run = int(singly.argmax()) if singly.any() else len(few)
                gone = few[run : run + 1]
            visible[gone] = False
            waiting = waiting[min(run + 1, len(few)) :]
            has_changed |= bool(gone)
    return visible
