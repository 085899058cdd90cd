"""A searched block as rows of `run.db`. A worker makes them, so that the writer only inserts."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from gen_testing.images import Pixels, encode_png, image_key
from gen_testing.probes.trial import Flip, Trial
from gen_testing.store.blocks import Block, BlockResult

if TYPE_CHECKING:
    pass


class BlockRows(NamedTuple):
    block: Block
    tables: dict[str, list[tuple[Any, ...]]]
    images: dict[str, bytes]  # PNGs, by their keys
    candidates: int
    added_to: tuple[int, ...] = ()  # the arms whose stored rows of this block stay


def rows_of(block: Block, result: BlockResult, models: Mapping[str, Any]) -> BlockRows:
    tables: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    images: dict[str, bytes] = {}
    flips: dict[str, tuple[Any, ...]] = {}  # a seed that draws a donor twice finds one flip twice
    for number, seconds, trials, _ in result:
        place = block.number, number
        tables["timings"].append((*place, seconds))
        tables["trials"] += [_trial_row(place, trial) for trial in trials]
        if nudges := sum(trial.nudges for trial in trials):
            tables["nudges"].append((*place, nudges))
        for arm, flip in ((trial.arm, flip) for trial in trials for flip in trial.flips):
            name, render = flip_id(models, arm.name, flip.render.recipe.to_json()), flip.render
            flips.setdefault(name, (name, *place, *_flip_cells(flip, images)))
            if render.score is not None:
                label = render.recipe.seed.label
                tables["scores"].append((image_key(render.pixels), label, render.score))
    tables["flips"] = list(flips.values())
    candidates = sum(row[-1] is None for row in flips.values())
    return BlockRows(
        block, dict(tables), images, candidates, tuple(a.arm for a in result if a.adds)
    )


def _trial_row(place: tuple[int, int], trial: Trial) -> tuple[Any, ...]:
    return *place, *trial.seed, trial.outcome, trial.psi_accept, trial.renders


def flip_id(models: Mapping[str, Any], arm: str, recipe: str) -> str:
    hashes = models["generator"]["sha256"], models["classifier"]["sha256"]
    described = "\n".join([*hashes, arm, recipe])
    # "x" is no digit in any base, so no spreadsheet takes an id for a number.
    return "x" + hashlib.sha256(described.encode()).hexdigest()[:15]


def _flip_cells(flip: Flip, images: dict[str, bytes]) -> list[Any]:
    render, seed = flip.render, flip.render.recipe.seed
    cells: list[Any] = [*seed, render.predicted, render.confidence]
    cells.append(float(render.probabilities[seed.label]))
    for member in (render, flip.source, flip.inner):
        cells += (
            [keep_image(images, member.pixels), member.recipe.to_json()] if member else [None] * 2
        )
    return [*cells, *flip.screening]


def keep_image(images: dict[str, bytes], pixels: Pixels) -> str:
    key = image_key(pixels)
    if key not in images:
        images[key] = encode_png(pixels)
    return key


class Example(NamedTuple):
    role: str  # example, practice or check
    label: int
    origin: str  # generated or real
    pixels: Pixels
