"""The generators and classifiers of the experiment, and how each is searched."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import gen_testing
from benchmarks import model_zoo
from benchmarks.claims.verdicts import (
    DIFFUSION_LEVELS,
    FIRST_FLIP,
    PAPER_LEVELS,
    STYLE_MIX,
    Levels,
)
from gen_testing.config.files import read_config
from gen_testing.config.merging import merge_layers
from gen_testing.runs.database import has_run, open_store
from gen_testing.utils.ranges import Ranges

WEAK_TRAINING = "plain"  # a LeNet of width 8 that is shown 60,000 images
DATASETS = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
_DIFFUSION_PSI = [1.0, 0.95, 0.9, 0.85]


class Subject(NamedTuple):
    """A generator with a classifier under test."""

    dataset: str
    variant: str  # "bundled" or "weak" for StyleGAN's classifier, or "diffusion"
    integers: dict[str, int]  # that a round adds, for each probe

    @property
    def name(self) -> str:
        return f"{self.dataset}-{self.variant}"

    @property
    def title(self) -> str:
        return f"{DATASETS[self.dataset]}, {self.variant}"

    @property
    def is_diffusion(self) -> bool:
        return self.variant == "diffusion"

    @property
    def levels(self) -> Levels:
        return DIFFUSION_LEVELS if self.is_diffusion else PAPER_LEVELS


# The sizes follow from the time that searching and judging take.
SUBJECTS = (
    Subject("mnist", "bundled", {FIRST_FLIP: 250, STYLE_MIX: 30}),
    Subject("mnist", "weak", {FIRST_FLIP: 250, STYLE_MIX: 30}),
    Subject("fashion-mnist", "bundled", {FIRST_FLIP: 250, STYLE_MIX: 30}),
    Subject("fashion-mnist", "weak", {FIRST_FLIP: 250, STYLE_MIX: 30}),
    Subject("cifar10", "bundled", {FIRST_FLIP: 60, STYLE_MIX: 8}),
    Subject("cifar10", "weak", {FIRST_FLIP: 100, STYLE_MIX: 10}),
    Subject("cifar10", "diffusion", {FIRST_FLIP: 7, STYLE_MIX: 4}),
)


def name_models(dataset: str, options: argparse.Namespace) -> argparse.Namespace:
    """Return the options with which the other benchmarks train this data set's models."""
    data = vars(options)[dataset.replace("-", "_")]
    return argparse.Namespace(**vars(options), config=dataset, data=data, models_seed=1)


def build_config(subject: Subject, options: argparse.Namespace) -> dict[str, Any]:
    """Lay the preset `paper` over the subject's own, as `gen-testing study paper` does."""
    paper = read_config("paper")
    del paper["study"]
    if subject.is_diffusion:
        paper["search"]["psi"] = _DIFFUSION_PSI
        return merge_layers(read_config("cifar10-diffusion"), paper)
    config = merge_layers(read_config(subject.dataset), paper)
    del config["referee"]  # the paper has none, and CIFAR-10's would screen the sources
    config["generator"].pop("notice", None)  # or every round would print it
    if subject.variant == "weak":
        file = model_zoo.get_or_train(WEAK_TRAINING, name_models(subject.dataset, options))
        config["classifier"] = {"file": str(file), "range": [0, 1]}
    return config


def locate_run(subject: Subject, probe: str, options: argparse.Namespace) -> Path:
    return options.out / f"{subject.name}-{probe}"


def is_searched(folder: Path, integers: int) -> bool:
    """Whether the folder's run has committed the first so many integers."""
    if not has_run(folder):
        return False
    wanted = Ranges((range(integers),))
    with open_store(folder) as store:
        return len(store.searched() & wanted) == integers


def search(subject: Subject, probe: str, integers: int, options: argparse.Namespace) -> Path:
    """Bring the run of one probe up to so many integers, and return its folder."""
    # Small blocks would spend most of their time on their last few seeds.
    one_block_a_round = {"search": {"block_size": subject.integers[probe]}}
    return gen_testing.generate(
        locate_run(subject, probe, options),
        config=merge_layers(build_config(subject, options), one_block_a_round),
        probes=probe,
        seeds=f"0-{integers - 1}",
        stress=0,
        quiet=True,
    )
