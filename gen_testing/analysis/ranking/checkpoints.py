"""Order, select and load the checkpoints of one training run.

The numbers in their names order them, and files without one are left out. Of the last 90%, those
are selected that differ most in how equiangular their last layer is.
"""

import copy
import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gen_testing.analysis import inputs
from gen_testing.analysis.ranking import scores
from gen_testing.analysis.ranking.scores import Floats
from gen_testing.classifiers.state_dicts import PICKLES, is_state_dict, read_state_dict
from gen_testing.errors import InputError, one_line
from gen_testing.utils.progress import progress

if TYPE_CHECKING:
    from gen_testing.classifiers.adapter import Adapter
    from gen_testing.classifiers.classifier import Classifier

SELECTIONS = ("equiangular", "even", "random", "all")
MAX_CHECKPOINTS = 10_000
_ENDINGS = (*PICKLES, ".safetensors", ".onnx", ".pt2", ".ts", ".h5", ".hdf5", ".keras")
_COUNTER = re.compile(r"(?:epoch|step|iter(?:ation)?)[^a-z0-9]?(\d+)")
_MIN_COSINE = 0.3  # between last layers; those of separate trainings have about 0
_MIN_WEIGHTS_TO_COMPARE = 100
_POOL_SHARE = 0.9


def list_checkpoints(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the checkpoints from first to last, and the names of files that cannot be ordered."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the checkpoints.")
    if (folder / "checkpoints").is_dir():
        folder = folder / "checkpoints"
    files = [
        f for f in sorted(folder.iterdir()) if f.suffix.lower() in _ENDINGS and f.name[0] != "."
    ]
    if not files or len(files) > MAX_CHECKPOINTS:
        raise InputError(
            f"{folder} holds {len(files):,} checkpoints. Name a folder with 1 to "
            f"{MAX_CHECKPOINTS:,} files that end in {', '.join(_ENDINGS)}."
        )
    places = {file: _parse_position(file.stem.lower()) for file in files}
    places = {file: place for file, place in places.items() if place}
    if not places and len(files) == 1:
        return files, []
    ordered = sorted(places, key=places.__getitem__)
    for a, b in pairwise(ordered or files):
        if places.get(a) == places.get(b):
            raise InputError(
                f"The names {a.name} and {b.name} do not tell which came first. Keep one training "
                "in the folder, with the epoch in each name, as in epoch-9.pt."
            )
    return ordered, [file.name for file in files if file not in places]


def _parse_position(stem: str) -> tuple[float, ...]:
    numbers = _COUNTER.findall(stem)
    if numbers:
        return tuple(map(int, numbers))
    if re.search("final|last|latest", stem):
        return (math.inf,)
    if "best" in stem:
        return ()
    return tuple(map(int, re.findall(r"\d+", re.sub(r"(?<!\d)\d\.\d+", "", stem))))  # not a loss


class Checkpoints:
    """The checkpoints in a folder, of which `count` are selected as `select` says.

    `model` is the architecture, for files that hold only weights.
    """

    def __init__(
        self,
        folder: Path,
        model: inputs.Model | None,
        device: str | None,
        *,
        select: str,
        count: int,
        quiet: bool,
    ) -> None:
        self.files, unplaced = list_checkpoints(folder)
        self._model = model
        self._device = device
        self._select = select
        self._count = count
        self._quiet = quiet
        self.notes = []
        if unplaced:
            self.notes.append(f"Left out, with no number in the name: {', '.join(unplaced[:5])}.")
        if model is not None and not is_state_dict(self.files[-1]):
            raise InputError(
                f"{self.files[-1].name} is a complete model, and the ranking always uses the last "
                "checkpoint. Leave out --classifier."
            )

    @cached_property
    def final(self) -> "Adapter":
        return self._load(self.files[-1])

    def measure_instability(
        self, files: list[Path], images: inputs.Inputs, probabilities: Floats
    ) -> Floats:
        """Return how far these checkpoints' answers are from the last one's, on average."""
        from gen_testing.classifiers.classifier import Classifier

        final = images.classifier
        instability = np.zeros(len(probabilities))
        with progress("checkpoints", len(files), show=not self._quiet) as show:
            for done, file in enumerate(files, 1):
                if file != self.files[-1]:
                    adapter = self._load(file)
                    earlier = Classifier(adapter, final.options, final.names, images.pixels[:32])
                    answers = earlier.precise_probabilities(images.pixels)
                    instability += scores.total_variation(answers, probabilities) / len(files)
                show(done, file.name)
        return instability

    def choose(self, final: "Classifier") -> tuple[list[Path], str]:
        """Return the selected files, and the selection method that was actually used."""
        kind = self._select
        count = self._count
        pool = self.files[-pool_size(len(self.files)) :]
        spreads = self._measure_spreads(pool, len(final.mapping))
        if kind == "equiangular" and count < len(pool):
            if spreads:
                return [pool[n] for n in sorted(select_farthest(spreads, count))], kind
            kind = "even"
            self.notes.append(
                "The checkpoints are evenly spaced: angles need three classes or more, and a last "
                "layer with a vector for each."
            )
        rows = select_baseline(kind, len(pool), count)
        return [pool[n] for n in sorted(rows)], "all" if len(rows) == len(pool) else kind

    def _measure_spreads(self, pool: list[Path], labels: int) -> list[float]:
        """Return each checkpoint's σ, if defined, and check that all are from one training."""
        shapes = [weight.shape for weight in self.final.weights()]
        spreads = []
        before = None
        for number, file in enumerate(pool):
            weights = self._load(file).weights()
            if [weight.shape for weight in weights] != shapes:
                raise _different_trainings_error(file, self.files[-1], "their layers differ")
            head = next((w.reshape(len(w), -1) for w in weights[::-1] if len(w) == labels), None)
            if head is None:
                continue
            unit = head.astype(np.float64).ravel() / max(float(np.linalg.norm(head)), 1e-30)
            can_tell = unit.size >= _MIN_WEIGHTS_TO_COMPARE
            if before is not None and can_tell and unit @ before < _MIN_COSINE:
                raise _different_trainings_error(
                    pool[number - 1], file, "their last layers are unrelated"
                )
            spreads.append(angle_spread(head.astype(np.float64)))
            before = unit
        return spreads if labels > 2 else []

    def _load(self, file: Path) -> "Adapter":
        if not is_state_dict(file):
            return inputs.load(str(file.absolute()), self._device)
        module = copy.deepcopy(self._architecture)
        weights = read_state_dict(file)
        name = next(iter(module.state_dict()), "")
        # Wrappers such as DataParallel put their own name before each key.
        prefix = min(
            (k.removesuffix(name) for k in weights if k.endswith(name)), key=len, default=""
        )
        try:
            module.load_state_dict(
                {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
            )
        except RuntimeError as error:
            raise InputError(
                f"{file} does not fit the architecture of --classifier ({one_line(error)}). Name "
                "the model that it was saved from."
            ) from error
        adapter = inputs.load(module, self._device)
        adapter.name = str(file)
        adapter.preprocessing = self._model_adapter.preprocessing
        return adapter

    @cached_property
    def _model_adapter(self) -> "Adapter":
        if self._model is None:
            raise InputError(
                f"{self.files[-1].parent} holds weights without their model. Name its architecture "
                "with --classifier file.py:attribute."
            )
        return inputs.load(self._model, self._device)

    @property
    def _architecture(self) -> Any:
        module = self._model_adapter.module
        if module is None:
            raise InputError(
                f"{self._model_adapter.name} is not a torch module, so it cannot take the "
                "checkpoints' weights. Name one with --classifier file.py:attribute."
            )
        return module


def _different_trainings_error(first: Path, second: Path, why: str) -> InputError:
    return InputError(
        f"{first.name} and {second.name} are not from one training: {why}. Keep only one "
        f"training's checkpoints in {first.parent}."
    )


def pool_size(count: int) -> int:
    """Return how many of the latest checkpoints are eligible."""
    return math.ceil(round(_POOL_SHARE * count, 9))


def angle_spread(vectors: Floats) -> float:
    """Return σ, the standard deviation of the cosines between class weights (0: equiangular)."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    return float((unit @ unit.T)[np.triu_indices(len(unit), 1)].std())


def select_farthest(spreads: Sequence[float], count: int) -> list[int]:
    """Select by farthest-point sampling in σ, starting from the last. Ties go to the later one."""
    chosen = [len(spreads) - 1]
    nearest = np.full(len(spreads), np.inf)
    while len(chosen) < min(count, len(spreads)):
        nearest = np.minimum(nearest, np.abs(np.asarray(spreads) - spreads[chosen[-1]]))
        nearest[chosen[-1]] = -1
        chosen.append(len(spreads) - 1 - int(nearest[::-1].argmax()))
    return chosen


def select_baseline(kind: str, pool: int, count: int, seed: int = 0) -> list[int]:
    """Select "all", "even" or "random" checkpoints, always with the last, ignoring the weights."""
    if kind == "all" or count >= pool:
        return list(range(pool))
    if kind == "even":
        return [round(place) for place in np.linspace(0, pool - 1, count)]
    return [*np.random.RandomState(seed).permutation(pool - 1)[: count - 1].tolist(), pool - 1]
