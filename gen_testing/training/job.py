"""What training a generator and training a classifier share: data, folder, resuming, progress."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gen_testing.config.layers import Layer, combined, differences
from gen_testing.config.schema import Config
from gen_testing.datasets import Dataset, read_dataset
from gen_testing.errors import InputError
from gen_testing.models.device import choose_device
from gen_testing.progress import note, progress
from stylegan2_ada.loop import Learner, State, fit, read_state

_LENGTH_KEYS = ("kimg", "epochs")  # may grow when a training resumes


@dataclass
class Job:
    network: str  # "generator" or "classifier"
    config: Config
    dataset: Dataset
    device: torch.device
    state_file: Path
    state: State | None
    facts: dict[str, Any]

    @classmethod
    def prepare(
        cls, network: str, out: Path, defaults: Layer, given: list[Layer], device: str | None
    ) -> "Job":
        """Check everything, and write nothing. A stored state replaces `defaults`."""
        state_file = out / f"{network}-state.safetensors"
        state = read_state(state_file)
        config = combined(state.facts["config"] if state else defaults, *given)
        if config.data.path is None:
            raise InputError("No images to train on. Pass --data FOLDER, or set data.path.")
        chosen_device = choose_device(device)
        dataset = read_dataset(Path(config.data.path))
        _check_classes(dataset, config)

        recipe = getattr(config.train, network).model_dump(mode="json")
        facts: dict[str, Any] = {
            "config": {"data": {"path": config.data.path}, "train": {network: recipe}},
            "data_sha256": dataset.sha256(),
        }
        if state:
            _check_same(state, network, recipe, facts["data_sha256"], out)
        return cls(network, config, dataset, chosen_device, state_file, state, facts)

    def run(
        self, learner: Learner, steps: int, batch: int, seed: int
    ) -> Generator[int, None, None]:
        """Train to the end with progress shown, yielding the number of steps done."""
        if self.state:
            learner.load_state(self.state)
            note(f"Resuming after {learner.steps_done * batch:,} images.")
        training = fit(
            learner,
            self.dataset.images,
            self.dataset.labels,
            steps=steps,
            batch=batch,
            seed=seed,
            state_file=self.state_file,
            facts=self.facts,
        )
        recent: dict[str, float] = {}
        with (
            closing(training),
            progress("images", steps * batch, learner.steps_done * batch) as show,
        ):
            for figures in training:
                recent = {k: 0.98 * recent.get(k, v) + 0.02 * v for k, v in figures.items()}
                show(
                    learner.steps_done * batch, ", ".join(f"{k} {v:.3f}" for k, v in recent.items())
                )
                yield learner.steps_done


def _check_classes(dataset: Dataset, config: Config) -> None:
    counts, names = dataset.class_counts, config.data.class_names
    if len(counts) < 2 or 0 in counts:
        raise InputError(
            f"{config.data.path} has no image of class {[*counts, 0].index(0)}. Training needs "
            "at least two classes, numbered from 0 without gaps."
        )
    if names is not None and len(names) != len(counts):
        raise InputError(
            f"{config.data.path} has {len(counts)} classes, but data.class_names lists "
            f"{len(names)}. Use the config that belongs to the data."
        )
    size = dataset.images.shape[1]
    if size < 4:
        raise InputError(f"{config.data.path} has images of {size}×{size}. Use 4×4 or larger.")
    note(f"{sum(counts):,} images of {size}×{size}; per class: {', '.join(map(str, counts))}")


def _check_same(state: State, network: str, recipe: Layer, data_sha256: str, out: Path) -> None:
    stored = state.facts["config"]["train"][network]
    grown = {key: recipe[key] for key in _LENGTH_KEYS if recipe.get(key, 0) > stored.get(key, 0)}
    found = differences(stored | grown, recipe)
    if state.facts["data_sha256"] != data_sha256:
        found.append("its images are other ones")
    if found:
        raise InputError(
            f"{out} holds a training with other settings: {'; '.join(found)}. "
            "Only its length may grow. Leave the rest out to resume it, or use another --out."
        )
