"""Judge the candidates of a run, each distinct image once, and read the run as cells."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks import held_out_models, judges
from benchmarks.claims.cells import Cell, Integers
from benchmarks.claims.subjects import name_models
from benchmarks.claims.verdicts import Sweep
from gen_testing.images import Pixels
from gen_testing.runs.report_queries import read_block_trials
from gen_testing.runs.run import Candidate, Run, reading_run
from stylegan2_ada.atomic import write_atomically

_BATCH = 500  # images between two writes of the cache


@dataclass(frozen=True)
class CachedJudge:
    """Keeps an image if `rate` gives its class at least `threshold`."""

    rate: Callable[[Pixels, Integers], NDArray[np.floating]]
    threshold: float
    cache: Path

    def keep(self, run: Run, candidates: Sequence[Candidate]) -> list[bool]:
        rates = json.loads(self.cache.read_text()) if self.cache.exists() else {}
        keys = [f"{candidate.image_key} {candidate.label}" for candidate in candidates]
        by_key = dict(zip(keys, candidates, strict=True))
        missing = [key for key in by_key if key not in rates]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            images = np.stack([run.pixels(by_key[key].image_key) for key in batch])
            labels = np.array([by_key[key].label for key in batch])
            rates.update(zip(batch, self.rate(images, labels).tolist(), strict=True))
            write_atomically(self.cache, json.dumps(rates).encode())
        return [rates[key] >= self.threshold for key in keys]


def load_judge(dataset: str, options: argparse.Namespace) -> CachedJudge:
    """Return the data set's judge, which is trained or fetched on its first use."""
    own = name_models(dataset, options)
    cache = options.out / f"{dataset}-judged.json"
    if dataset == "cifar10":
        from benchmarks import cifar_finds  # imports transformers

        dtype = torch.bfloat16 if options.bfloat16 else torch.float32
        judge = cifar_finds.Judge(own.data, options.models, dtype)
        return CachedJudge(judge.rate, options.keep_from or judge.threshold, cache)

    files = [str(held_out_models.get_or_train(name, own)) for name in held_out_models.JUDGES]
    names = tuple(map(str, range(10)))

    def rate(images: Pixels, labels: Integers) -> NDArray[np.floating]:
        panel = [judges.load_judge(file, names, images)[1] for file in files]
        return judges.rate(panel, images, labels)

    return CachedJudge(rate, options.keep_from or judges.KEPT, cache)


def judge_run(folder: Path, judge: CachedJudge) -> None:
    """Fill the judge's cache with the run's candidates."""
    with reading_run(folder) as run:
        judge.keep(run, run.candidates)


def read_sweep(folder: Path, integers: int, judge: CachedJudge) -> Sweep:
    """Return a cell for each arm. Only the first integers count, even if the run has more."""
    with reading_run(folder) as run:
        candidates = [candidate for candidate in run if candidate.number < integers]
        verdicts = judge.keep(run, candidates)
        kept = [c for c, is_kept in zip(candidates, verdicts, strict=True) if is_kept]
        return {
            arm.psi: _read_cell(run, number, integers, candidates, kept)
            for number, arm in enumerate(run.arms)
            if not arm.not_applicable
        }


def _read_cell(
    run: Run, arm: int, count: int, candidates: list[Candidate], kept: list[Candidate]
) -> Cell:
    trials = sorted(
        (integer, label, renders)
        for block in run.store.blocks()
        for label, integer, renders in read_block_trials(run.store, block, arm)
        if integer < count
    )
    seeds = [(integer, label) for integer, label, _ in trials]
    # These probes stop at a seed's first candidate.
    with_candidate = {(c.number, c.label) for c in candidates if c.arm == arm}
    kept_images = {(c.number, c.label): c.image_key for c in kept if c.arm == arm}
    integers, labels, renders = np.array(trials).T
    return Cell(
        integers,
        labels,
        renders,
        is_candidate=np.array([seed in with_candidate for seed in seeds]),
        is_kept=np.array([seed in kept_images for seed in seeds]),
        images=[run.pixels(kept_images[seed]) for seed in sorted(kept_images)],
    )
