"""Explain the label of one image."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.analysis.explaining import deepcover
from gen_testing.analysis.explaining.deepcover import Cells, Flags, Floats
from gen_testing.images import Pixels, data_uri, encode_png
from gen_testing.runs.analyses import Side

MAX_CELLS_ACROSS = 64  # larger images are masked in squares
_BATCH_VALUES = 2**24
_SHOWN = 256  # pixels across
_FAINT = 24  # grey levels
_HEAT = np.array([(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)])
_PLAIN = (0, 128, 255, 64, 192)  # backgrounds to suggest
_HIDDEN = (40, 70, 130)

Labeller = Callable[[Pixels], NDArray[np.int64]]


class MaskOptions(NamedTuple):
    mutants: int = 2000
    measure: str | None = None  # None: whichever gives the smallest set
    background: int | None = None  # None: the median of the image's border


class Masking:
    """An image, divided into cells that can each be replaced by the background."""

    def __init__(self, labeller: Labeller, pixels: Pixels, background: int | None = None) -> None:
        self._labeller = labeller
        self._pixels = pixels
        border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        colour = np.median(border, axis=0) if background is None else background
        self._background = np.broadcast_to(colour, pixels.shape).astype(np.uint8)
        size = max(pixels.shape[:2])
        steps = np.arange(size) // math.ceil(size / MAX_CELLS_ACROSS)
        rows = steps[: pixels.shape[0]]
        columns = steps[: pixels.shape[1]]
        self.cell_of = rows[:, None] * (columns[-1] + 1) + columns  # H×W
        self.cells = int(self.cell_of.max()) + 1
        self.label = int(labeller(pixels[None])[0])
        self.contrast = np.abs(pixels.astype(np.int16) - self._background).max(axis=2)
        self.active = np.unique(self.cell_of[self.contrast > 0])

    def keeps(self, visible: Flags) -> Flags:
        step = max(_BATCH_VALUES // self._pixels.size, 1)
        labels = []
        for at in range(0, len(visible), step):
            shown = visible[at : at + step][:, self.cell_of, None]
            labels.append(self._labeller(np.where(shown, self._pixels, self._background)))
        return np.asarray(np.concatenate(labels) == self.label)

    def order(self, scores: Floats) -> Cells:
        """Sort the cells by falling score, except those that are background already."""
        return np.asarray(self.active[np.argsort(-scores[self.active], kind="stable")])

    def area(self, cells: Cells) -> int:
        return int(np.isin(self.cell_of, cells).sum())


class Explained(NamedTuple):
    masking: Masking
    measure: str
    scores: Floats  # of each cell
    greedy: Cells
    minimal: Cells
    warnings: list[str]


def explain_image(labeller: Labeller, pixels: Pixels, settings: MaskOptions) -> Explained:
    masking = Masking(labeller, pixels, settings.background)
    keeps = masking.keeps
    cells = masking.cells
    masked, passes = deepcover.mutants(keeps, cells, settings.mutants, np.random.RandomState(0))
    counts = deepcover.spectrum(masked, passes)
    tried = []
    for measure in [settings.measure] if settings.measure else deepcover.MEASURES:
        scores = deepcover.suspicion(measure, counts)
        order = masking.order(scores)
        tried.append((measure, scores, order[: deepcover.sufficient(keeps, order, cells)]))
    measure, scores, greedy = min(tried, key=lambda attempt: len(attempt[2]))
    warnings = []
    if not len(greedy):
        others = labeller(np.stack([np.full_like(pixels, level) for level in _PLAIN]))
        fix = "So do all plain images: check the preprocessing with `gen-testing doctor`."
        if (others != masking.label).any():
            fix = f"Try --background {_PLAIN[int((others != masking.label).argmax())]}."
        warnings.append(f"The bare background already gets this label, and needs no pixel. {fix}")
        scores = np.zeros_like(scores)
    elif passes.all() or not passes.any():
        warnings.append("All mutants got the same answer, so the heat map tells nothing.")
    minimal = np.flatnonzero(deepcover.pruned(keeps, greedy, cells))
    return Explained(masking, measure, scores, greedy, minimal, warnings)


def described(explained: Explained, pixels: Pixels) -> Side:
    """Return the figures and the pictures that a run stores."""
    masking = explained.masking
    total = masking.cell_of.size
    order = masking.order(explained.scores)
    deleted = deepcover.deletion(masking.keeps, order, masking.cells)
    image, heat, minimal = (
        data_uri(encode_png(picture)) for picture in pictures(explained, pixels)
    )
    return Side(
        label=masking.label,
        measure=explained.measure,
        pixels=masking.area(explained.minimal),
        size=masking.area(explained.minimal) / total,
        deletion=None if deleted is None else masking.area(order[:deleted]) / total,
        pruned=1 - len(explained.minimal) / len(explained.greedy) if len(explained.greedy) else 0,
        warnings=explained.warnings,
        image=image,
        heat=heat,
        minimal=minimal,
    )


def pictures(explained: Explained, pixels: Pixels) -> list[Pixels]:
    """Return in RGB the image, the heat map over it, and the minimal set on blue."""
    masking = explained.masking
    image = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    own = explained.scores[masking.active]
    levels = np.zeros(masking.cells)
    if len(own) and own.max() > np.median(own):
        usual = np.median(own)
        levels[masking.active] = ((own - usual) / (own.max() - usual)).clip(0)
    places = np.linspace(0, 1, len(_HEAT))
    colours = np.stack([np.interp(levels, places, channel) for channel in _HEAT.T], axis=1)
    # Where masking hardly changes a pixel, its score is only noise.
    strength = (masking.contrast[..., None] / _FAINT).clip(max=1)
    heat = 0.8 * strength * colours[masking.cell_of] + 0.2 * image
    minimal = np.where(np.isin(masking.cell_of, explained.minimal)[..., None], image, _HIDDEN)
    step = math.ceil(len(pixels) / _SHOWN)
    return [picture[::step, ::step].astype(np.uint8) for picture in (image, heat, minimal)]
