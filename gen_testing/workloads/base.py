"""The interface between a search and the images that it tests a classifier on."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.preflight import Preflight
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.referees.factory import load_referee
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.rows import BlockRows, Example
from gen_testing.runs.store import Store
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.recipe import Recipe
from gen_testing.workloads.answers import Answers, Stopping

LoadAdapter = Callable[[], Adapter]


class Stored(NamedTuple):
    """What a workload is restored from."""

    settings: Settings
    meta: Mapping[str, Any]  # the run's entries for `Workload.meta_keys`
    examples: Pixels  # the run's first examples
    check_generator: Callable[[LoadedSource], None] | None = None  # refuses another than the run's


class Draft(NamedTuple):
    """What is known of a run while its classifier is still being set up."""

    settings: Settings
    meta: Mapping[str, Any]
    examples: Sequence[Example]
    record: Callable[[Store], None]  # writes what has been measured


OnDraft = Callable[[Callable[[], Draft]], None]


@dataclass(frozen=True)
class Workload(ABC):
    """The images of a run. A step that learns something returns a new workload.

    A new run calls `create`, `set_up`, `fit`, `check`, `load_referee`, `resolve` and `examples`. A
    stored one calls `restore`, `check_unchanged`, `load_referee` and `resolve`. `compare` calls
    `create`, `set_up` for each model, and `sample`.

    Attributes:
        meta: What a run stores besides the settings, so that the workload can be restored.
        on_draft: `set_up` may call it once, with a function that makes a draft.
    """

    meta_keys: ClassVar[Sequence[str]] = ()
    keeps_referee: ClassVar[bool] = False  # its own rows hold scores, which cannot be made again

    request: Request
    settings: Settings
    device: torch.device
    meta: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    on_draft: OnDraft | None = field(default=None, kw_only=True)

    # Opening

    @classmethod
    def merge_settings(cls, request: Request, stored: Settings | None) -> Settings:
        """Put what the caller states over the stored settings, or over the defaults."""
        return request.settings(stored) if stored else request.stated_settings()

    @classmethod
    def create(
        cls, request: Request, device: torch.device, files: ExitStack, load_adapter: LoadAdapter
    ) -> Self:
        """Open the images, which `files` closes. `load_adapter` gives the first classifier."""
        return cls(request, cls.merge_settings(request, None), device)

    @classmethod
    def restore(
        cls, request: Request, stored: Stored, device: torch.device, files: ExitStack
    ) -> Self:
        """Rebuild a run's workload. Workers call this too, so it must not read the user's data."""
        return cls(request, stored.settings, device, meta=stored.meta)

    def check_unchanged(self, store: Store) -> None:  # noqa: B027
        """Refuse to go on with a run whose images are no longer the same."""

    def introduce(self) -> str | None:
        """Return a line to show before the classifier is checked."""
        return None

    @property
    @abstractmethod
    def source(self) -> LoadedSource: ...

    @property
    @abstractmethod
    def typical_pixels(self) -> Pixels:
        """A few ordinary images, on which models are tried. They must be the same every time."""

    # The models and the settings

    @abstractmethod
    def set_up(self, adapter: Adapter, stated: ClassifierOptions) -> ClassifierSetup:
        """Work out how a model is fed."""

    def fit(self, setup: ClassifierSetup) -> tuple[Self, Classifier]:
        """Return the workload with the classes and shape that suit the model, and the model."""
        return self, setup.classifier_for(self.typical_pixels)

    def check(self, setup: ClassifierSetup, classifier: Classifier) -> Preflight:
        return Preflight.of(setup)

    def advise(self, setup: ClassifierSetup) -> str:
        """Return what to add to the message of a failed preflight."""
        return ""

    def describe_setup(self, setup: ClassifierSetup) -> list[str]:
        """Say what was detected, in whole sentences."""
        return setup.describe()

    def load_referee(self, classifier: Classifier) -> tuple[LoadedReferee | None, list[str]]:
        """Return the named or the default referee, and warnings about it."""
        settings = self.settings
        if not settings.referee.is_named:
            return None, []
        pixels = self.typical_pixels
        objects = self.request.objects
        return load_referee(settings.referee, settings.names, pixels, self.device, objects), []

    def resolve(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        """Fill in the settings that depend on the models, such as the default probes."""
        return self

    def describe_code(self) -> dict[str, Any]:
        """Return the hashes of any of the user's code that draws images, by role."""
        return {}

    @abstractmethod
    def examples(self, classifier: Classifier) -> Iterable[Example]:
        """Choose the images that show validators what each class looks like."""

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    # Searching

    def start(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:  # noqa: B027
        """Announce the search, and record what is measured before it."""

    def fill(
        self, blocks: Iterator[Block], store: Store, classifier: Classifier
    ) -> Iterator[Block]:
        """Give each block the `items` that a worker needs. End early if there are no more."""
        return blocks

    @abstractmethod
    def list_starts(self, block: Block) -> list[Recipe]:
        """Return the recipe that each of the block's seeds starts from."""

    def source_for_block(self, block: Block) -> LoadedSource:
        return self.source

    def source_for_recipes(self, recipes: Sequence[Recipe], store: Store) -> LoadedSource:
        """Return a source that can draw these recipes of a stored run."""
        return self.source

    def source_for_explorer(self, store: Store) -> LoadedSource:
        """Return a source that needs none of the user's data."""
        return self.source

    def add_rows(self, rows: BlockRows, result: BlockResult, evaluator: Evaluator) -> list[Render]:
        """Add the workload's own rows to a searched block. Return the errors that they store."""
        return []

    def describe_finds(self, rows: BlockRows) -> Iterable[str]:
        """Return a sentence for each find that is worth showing while the search goes on."""
        return ()

    def finish(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:  # noqa: B027
        """Record what is measured after the search."""

    # Comparing

    def sample(
        self, setups: Sequence[ClassifierSetup], stopping: Stopping, *, quiet: bool
    ) -> Answers:
        """Give all the models the same images, chosen without regard to any of them."""
        raise InputError("Models cannot be compared on this kind of image.")


def find_workload(kind: str) -> type[Workload]:
    workload: type[Workload] = pkgutil.resolve_name(KINDS[kind].workload)
    return workload
