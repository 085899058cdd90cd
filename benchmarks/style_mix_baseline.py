"""The exhaustive style-mix search, against the authors' way: one image a call, 20 bisection steps.

    python -m benchmarks.style_mix_baseline

Exits 1 if the target is missed, or if the two searches disagree.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gen_testing
from benchmarks.baseline import search_one_at_a_time
from benchmarks.style_mix import EXHAUSTIVE
from benchmarks.timing import print_hardware, report_targets
from gen_testing.probes.options import BisectionOptions
from gen_testing.probes.trial import Render, Steps, Trial
from gen_testing.runs.database import open_store
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.allocator import keep_freed_memory

TARGET, AUTHORS_STEPS, TOLERANCE = 40, 20, 0.002


class AuthorsTrial(Trial):
    """It goes on bisecting where we stop. That costs no budget, so both try the same donors."""

    def bisect(
        self,
        recipe_at: Callable[[float], Recipe],
        near: tuple[float, Render],
        far: tuple[float, Render],
        inner: Render,
        options: BisectionOptions,
        is_too_far: Callable[[Render], bool] | None = None,
    ) -> Steps[tuple[Render, Render]]:
        before = self.renders
        flip, inner = yield from super().bisect(recipe_at, near, far, inner, options, is_too_far)
        steps, high = self.renders - before, flip.recipe.mix.weight
        low = high - 0.5**steps
        for _ in range(AUTHORS_STEPS - steps if self.can_render else 0):
            self.budget += 1
            render = yield recipe_at(middle := (low + high) / 2)
            low, high, flip = (low, middle, render) if render.is_flip else (middle, high, flip)
        return flip, inner


def by_attempt(flips: list[tuple[Recipe, bool]]) -> dict[object, tuple[float, bool]]:
    return {(r.seed, *r.mix[:2]): (r.mix.weight, passed) for r, passed in flips}


def ours(folder: Path, seeds: str) -> tuple[float, dict[object, tuple[float, bool]]]:
    """All of `generate`: the models, the preflight, the search, the referee and the files."""
    began = time.perf_counter()
    flags = {"probes": "style-mix", "seeds": seeds, "device": "cpu", "quiet": True}
    gen_testing.generate(folder, config={"base": "mnist"} | EXHAUSTIVE, **flags)
    seconds = time.perf_counter() - began
    with open_store(folder) as store:
        rows = store.rows("SELECT recipe, failed IS NULL FROM flips")
    return seconds, by_attempt([(Recipe.from_json(text), bool(passed)) for text, passed in rows])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0-9")
    seeds = parser.parse_args().seeds
    print_hardware()
    keep_freed_memory()  # as the command does; both sides get it
    with tempfile.TemporaryDirectory() as scratch:
        ours(Path(scratch, "warm"), "0")
        runs = [ours(Path(scratch, f"before{n}"), seeds) for n in range(2)]
        slow, trials = search_one_at_a_time(Path(scratch, "before0"), AuthorsTrial)
        runs += [ours(Path(scratch, f"after{n}"), seeds) for n in range(2)]
    found, times = runs[0][1], [seconds for seconds, _ in runs]
    expected = by_attempt([(f.render.recipe, f.is_candidate) for t in trials for f in t.flips])
    attempts, absent = found.keys() | expected.keys(), (math.nan, False)
    pairs = [(found.get(key, absent), expected.get(key, absent)) for key in attempts]
    near = [(abs(a[0] - b[0]) <= TOLERANCE, a[1], b[1]) for a, b in pairs]
    flips, candidates = sum(n for n, _, _ in near), [all(row) for row in near if any(row[1:])]
    ratio = slow / statistics.median(times)
    print(
        f"ours {min(times):.1f}-{max(times):.1f} s; the authors' way {slow:.0f} s for "
        f"{sum(t.renders for t in trials):,} renders: {ratio:.1f}× (target {TARGET}×)\n"
        f"λ agrees within {TOLERANCE} on {flips} of {len(near)} flips, "
        f"and on {sum(candidates)} of {len(candidates)} candidates"
    )
    agree = flips >= 0.98 * len(near) > 0 and all(candidates)
    return report_targets(["speed"] * (ratio < TARGET) + ["agreement"] * (not agree))


if __name__ == "__main__":
    sys.exit(main())
