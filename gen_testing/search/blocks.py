"""The unit of work: a fixed range of integers, in all the chosen classes or a group of them.

A block's result depends only on the settings and the block. Batches never cross blocks, so
an interrupted or extended run equals one that was searched in one go.

The exception is a block that gains integers, under a probe whose seeds learn from each other. A
second search would replace its finds, which people may have judged, so it takes only the new ones.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from gen_testing.config.resolving import list_arms
from gen_testing.config.schema import Settings
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.probe import BaseProbe, SeedProbe
from gen_testing.probes.trial import Render, Trial
from gen_testing.runs.blocks import ArmResult, Block, BlockResult
from gen_testing.runs.rows import add_image
from gen_testing.runs.schema import Row
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads.probe_setup import Probes


def split_into_blocks(
    seeds: Ranges, size: int, class_groups: Sequence[Ranges | None] = (None,)
) -> Iterator[Block]:
    """Yield the blocks in their order: each range of integers in every group of classes."""
    for number, members in groupby(seeds, key=lambda integer: integer // size):
        integers = Ranges.of(range(integer, integer + 1) for integer in members)
        for group, classes in enumerate(class_groups):
            yield Block(number * len(class_groups) + group, integers, classes=classes)


def search_arms(
    block: Block, starts: list[Recipe], settings: Settings, evaluator: Evaluator, probes: Probes
) -> BlockResult:
    """Run every arm from the given recipes, one for each seed."""
    ladder = settings.search.ladder if evaluator.source.shape.truncates else (1.0,)
    stored = set(block.stored or ())
    new_starts = [start for start in starts if start.seed.number not in stored]
    result: BlockResult = []
    arms = list_arms(settings)
    for number, arm in enumerate(arms):
        probe = probes[arm.probe]
        is_searched = settings.searches(arm.probe, block.integers.last)
        if probe.why_not_applicable(arm.psi) or not is_searched:
            continue
        began = time.perf_counter()
        # A block with items has only those of its new seeds, so it cannot be searched again.
        adds = bool(stored) and (bool(block.items) or not isinstance(probe, SeedProbe))
        trials = [
            Trial(start.seed, arm, ladder, evaluator.min_score, start, evaluator.are_valid_sources)
            for start in (new_starts if adds else starts)
        ]
        _link_trials(trials, result)
        if isinstance(probe, SeedProbe) and sum(other.probe == arm.probe for other in arms) > 1:
            _share_rungs(trials)
        _run_probe(probe, evaluator, trials, settings)
        scorer = evaluator if probe.is_scored else replace(evaluator, referee=None)
        _score_flips(trials, scorer, with_failed=probe.scores_failed_flips)
        result.append(ArmResult(number, time.perf_counter() - began, trials, adds))
    return result


def _run_probe(
    probe: BaseProbe[Any], evaluator: Evaluator, trials: list[Trial], settings: Settings
) -> None:
    """A draw without a class has cost one render, and is rejected."""
    searched = []
    for trial in trials:
        trial.donor_classes = evaluator.source.donor_classes
        if evaluator.has_class(trial.seed):
            searched.append(trial)
        else:
            trial.renders = 1
    if searched:
        probe.run(evaluator, searched, settings.options(searched[0].arm.probe))


def name_unmapped(
    renders: list[Render], evaluator: Evaluator, images: dict[str, bytes]
) -> Iterator[Row]:
    """Yield the model's own name for each answer that is none of the classes."""
    unmapped = [render.pixels for render in renders if render.predicted == UNMAPPED]
    if not unmapped:
        return
    names = evaluator.classifier.name_predictions(np.stack(unmapped), [UNMAPPED] * len(unmapped))
    for pixels, name in zip(unmapped, names, strict=True):
        yield {"image": add_image(images, pixels), "label": name}


def _link_trials(trials: list[Trial], earlier: BlockResult) -> None:
    """Give each trial those of its seed in earlier arms, and their cache of renders."""
    by_seed = defaultdict(list)
    for trial in (trial for arm in earlier for trial in arm.trials):
        by_seed[trial.seed].append(trial)
    for trial in trials:
        trial.earlier = by_seed[trial.seed]
        if trial.earlier:
            trial.cache = trial.earlier[0].cache


def _share_rungs(trials: list[Trial]) -> None:
    """Give each trial the images that its seed has drawn in earlier arms of the same probe."""
    for trial in trials:
        same_probe = (other for other in trial.earlier if other.arm.probe == trial.arm.probe)
        trial.rungs = next((other.rungs for other in same_probe), {})


def _score_flips(trials: list[Trial], evaluator: Evaluator, *, with_failed: bool) -> None:
    """Give candidates a stability and the referee's score. `with_failed` scores all flips."""
    flips = [flip for trial in trials for flip in trial.flips]
    wanted = [flip.render.score is None and (with_failed or flip.is_candidate) for flip in flips]
    scored = iter(evaluator.scored([flip.render for flip in flips], wanted))
    candidates = [flip.render for flip in flips if flip.is_candidate]
    labels = [render.recipe.seed.label for render in candidates]
    shares = iter(evaluator.measure_stability([render.pixels for render in candidates], labels))
    for trial in trials:
        trial.flips = [
            flip._replace(
                render=next(scored), stability=next(shares) if flip.is_candidate else None
            )
            for flip in trial.flips
        ]
