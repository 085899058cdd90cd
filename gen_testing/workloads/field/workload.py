"""The workload of `scan --field`: field photos, beside the labelled ones of a scan."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.errors import InputError
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.field import FIELD_PROBE, FIELD_START, FieldProbe
from gen_testing.probes.trial import Render
from gen_testing.referees.features import MissingFeaturesError
from gen_testing.referees.options import FITTED_REFEREE, RefereeOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.referees.text_referee import TextReferee, write_texts
from gen_testing.referees.trust import Trust, judge_trust
from gen_testing.runs import field_queries
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.field_queries import FIELD, FIELD_FILES
from gen_testing.runs.rows import BlockRows
from gen_testing.runs.store import Store
from gen_testing.sources.photos import PhotoSource
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.formatting import format_count
from gen_testing.utils.progress import set_activity
from gen_testing.utils.ranges import Ranges
from gen_testing.weaknesses.vocabulary import list_terms
from gen_testing.workloads.answers import Answers, Stopping
from gen_testing.workloads.base import LoadAdapter, Stored
from gen_testing.workloads.field import duration
from gen_testing.workloads.field import rows as field_rows
from gen_testing.workloads.field import settings as field_settings
from gen_testing.workloads.field.files import FieldFiles, take_readable
from gen_testing.workloads.field.sample import classify_field
from gen_testing.workloads.field.ways import allow_for_field
from gen_testing.workloads.photos import files as photo_files
from gen_testing.workloads.photos import settings as scan_settings
from gen_testing.workloads.photos.workload import Photos
from gen_testing.workloads.text_referee_setup import read_checked, set_up_text_referee

_DEFAULT_PHOTOS = 1000


@dataclass(frozen=True)
class Field(Photos):
    """The integers from `FIELD_START` are the field photos, in a random order.

    Without labelled data, the classifier is set up on the field photos, and there are no others.

    Attributes:
        has_data: Whether there are photos beside the field's.
        ignores_labels: Whether the user has said that the field photos have no labels.
        referee: Once the workload is resolved.
    """

    meta_keys = (*Photos.meta_keys, FIELD)

    files: FieldFiles = field(kw_only=True)
    has_data: bool = field(kw_only=True)
    ignores_labels: bool = field(kw_only=True)
    referee: TextReferee | None = None

    @classmethod
    def merge_settings(cls, request: Request, stored: Settings | None) -> Settings:
        return field_settings.merge(request, stored)

    @classmethod
    def create(
        cls, request: Request, device: torch.device, files: ExitStack, load_adapter: LoadAdapter
    ) -> Self:
        settings = cls.merge_settings(request, None)
        field_files = FieldFiles(request, settings, files)
        field_files.open()
        has_data = request.names_data
        opener = photo_files.open_lazily(request, settings, files) if has_data else field_files.open
        if opener().labels is None and has_data and request.is_comparison:
            raise InputError(
                f"{opener().name} has no labels. Put the photos in class folders, or leave out "
                "--data."
            )
        return cls(
            request,
            settings,
            device,
            opener,
            files=field_files,
            has_data=has_data,
            ignores_labels=settings.scan.unlabelled,
        )

    @classmethod
    def restore(
        cls, request: Request, stored: Stored, device: torch.device, files: ExitStack
    ) -> Self:
        photos = Photos.restore(request, stored, device, files)
        field_files = FieldFiles(request, photos.settings, files)
        has_data = stored.meta[FIELD]["has_data"]
        return cls(
            request,
            photos.settings,
            device,
            photos.open_photos if has_data else field_files.open,
            photos.chosen_examples,
            meta=stored.meta,
            files=field_files,
            has_data=has_data,
            ignores_labels=stored.meta[FIELD]["ignores_labels"],
        )

    def _check_same_photos(self, store: Store) -> None:
        if self.has_data:
            super()._check_same_photos(store)
        elif self.request.names_data:
            raise InputError(f"{store.folder} was scanned without --data. Use another --out.")
        photos = self.field_photos
        rows = field_queries.read_field_photos(store)
        photo_files.check_same_files(store, rows, FIELD_FILES, photos, photos)

    def introduce(self) -> str:
        count = format_count(len(self.files.open()), "field photo")
        if not self.has_data:
            return f"Found {count}. Checking the classifier."
        return super().introduce().replace(". Checking", f", and {count}. Checking")

    @cached_property
    def source(self) -> PhotoSource:
        source = super().source
        source.capabilities |= FieldProbe.needs
        return source

    @property
    def field_photos(self) -> ImageCollection:
        """All of them, in a random order, with labels of the run's classes where they have any."""
        if self.ignores_labels:
            return self.files.open().shuffled()
        return self.files.with_labels(self.settings.names)

    @property
    def _taken(self) -> ImageCollection:
        """The field photos of this run, in the order of their integers."""
        return take_readable(self.field_photos, len(self.settings.field_seeds))

    @property
    def _labelled(self) -> ImageCollection:
        has_labelled_data = self.has_data and not self._setup.is_unlabelled
        return self._setup.images if has_labelled_data else self.field_photos

    def set_up(self, adapter: Adapter, stated: ClassifierOptions) -> ClassifierSetup:
        if self.has_data:
            return allow_for_field(super().set_up(adapter, stated), self.files.open().shuffled())
        stated = self.request.stated_classifier(stated)
        names = self.settings.data.class_names or field_settings.name_classes(adapter, stated)
        photos = self.files.open() if self.ignores_labels else self.files.with_labels(names)
        labelled = photos.select(lambda item: item.label is not None)
        evidence = labelled if len(labelled) else photos.without_labels()
        data = self.settings.data.model_copy(update={"class_names": names})
        settings = self.settings.model_copy(update={"data": data})
        return Photos(self.request, settings, self.device, lambda: evidence).set_up(adapter, stated)

    def _fit_without_examples(self, setup: ClassifierSetup) -> Self:
        write_texts(setup.class_names, self.settings.referee)  # refuses a description of no class
        fitted = super()._fit_without_examples(setup)
        photos = fitted.field_photos
        hashes = fitted.meta["photos"]["sha256"] + photos.hash_listing()
        meta: dict[str, Any] = dict(fitted.meta)
        meta["photos"] |= {"sha256": hashlib.sha256(hashes.encode()).hexdigest()}
        meta[FIELD] = {
            "name": Path(photos.name).name,
            "has_data": self.has_data,
            "ignores_labels": self.ignores_labels,
        }
        return replace(fitted, meta=meta)

    def _choose_probes(self) -> tuple[str, ...]:
        others = super()._choose_probes() if self.has_data else ()
        return field_settings.with_field_probe(others)

    def describe_setup(self, setup: ClassifierSetup) -> list[str]:
        return super().describe_setup(setup) if self.has_data else setup.describe()

    def load_referee(self, classifier: Classifier) -> tuple[LoadedReferee | None, list[str]]:
        if self.first is None and FITTED_REFEREE not in self.meta:
            return None, []
        try:
            return super().load_referee(classifier)
        except MissingFeaturesError as error:
            if self.first is None:
                raise
            return None, [
                "There is no referee, so only labels or people can tell which field photos are "
                f"misread. {error} Then scan into a new folder."
            ]

    def resolve(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        assert referee is None or isinstance(referee, TextReferee)
        settings = self.settings
        if self.request.sets("seeds"):
            wanted = len(settings.search.seeds)
        else:
            wanted = _DEFAULT_PHOTOS if self.first else len(settings.field_seeds)
        count = len(take_readable(self.field_photos, wanted))
        if referee is None:
            settings = settings.model_copy(update={"referee": RefereeOptions()})
        workload = replace(self, settings=settings, referee=referee)
        if settings.search.probes == (FIELD_PROBE,):
            workload = workload._resolve_alone(classifier, referee)
            others = Ranges(())
        else:
            workload = workload._resolve_with_conditions(classifier, referee, count)
            others = workload.settings.search.seeds
        seeds = others | Ranges.parse(range(FIELD_START, FIELD_START + count))
        return workload.with_settings(workload.settings.with_search(seeds=seeds))

    def _resolve_with_conditions(
        self, classifier: Classifier, referee: LoadedReferee | None, count: int
    ) -> Self:
        """The conditions get what the field photos leave of the default time."""
        seconds = duration.estimate_seconds(classifier, referee, self.typical_pixels) * count
        request = replace(self.request, began=self.request.began - seconds)
        settings = self.settings.with_search(seeds=self.settings.data_seeds)
        workload = replace(self, request=request, settings=settings)
        return super(Field, workload).resolve(classifier, referee)

    def _resolve_alone(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        if self.first is None:
            return replace(self, setup=self._restore_setup(classifier))
        settings = scan_settings.with_fit(self.settings, self._setup)
        block_size = settings.search.block_size or duration.BLOCK_PHOTOS
        settings = settings.with_search(block_size=block_size)
        return replace(self, settings=settings, meta=self._with_referee(referee))

    def start(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        photos = self.field_photos
        if not quiet:
            duration.announce(store, self.settings, evaluator, self.typical_pixels, len(photos))
        if self.has_data:
            super().start(store, evaluator, quiet=quiet)
        photo_files.record_files(store, photos, photos, FIELD_FILES)
        if self.referee is None:
            return
        model = self.referee.extractor
        if self.has_data and not field_queries.read_checked_photos(store):
            checked = read_checked(self._setup.images, model)
            if checked:
                field_rows.record_checked(store, checked, self._setup, self.referee)
        set_activity("reading the words that describe photos")
        terms = list_terms(self.settings.field.words)
        features = model.embed_texts([term.text for term in terms])
        field_queries.replace_terms(store, [term._asdict() for term in terms], features)

    def fill(
        self, blocks: Iterator[Block], store: Store, classifier: Classifier
    ) -> Iterator[Block]:
        photos = self._taken
        for block in blocks:
            if not _is_field(block):  # they come after all the field's
                yield from super().fill(chain([block], blocks), store, classifier)
                return
            yield field_rows.fill_block(block, photos, self._setup, self.referee)

    def source_for_recipes(self, recipes: Sequence[Recipe], store: Store) -> PhotoSource:
        """Field photos are drawn as they are stored."""
        of_field = [recipe for recipe in recipes if recipe.seed.number >= FIELD_START]
        others = [recipe for recipe in recipes if recipe.seed.number < FIELD_START]
        pixels = [store.pixels(recipe.photo or "") for recipe in of_field]
        if others:
            pixels += list(super().source_for_recipes(others, store).originals(others))
        return self.source.with_photos(pixels)

    def add_rows(self, rows: BlockRows, result: BlockResult, evaluator: Evaluator) -> list[Render]:
        if _is_field(rows.block):
            return field_rows.add_field_rows(rows, result)
        return super().add_rows(rows, result, evaluator)

    def describe_finds(self, rows: BlockRows) -> Iterable[str]:
        if _is_field(rows.block):
            return field_rows.describe_finds(rows, self.settings.readable_names)
        return super().describe_finds(rows)

    def finish(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        if self.has_data:
            super().finish(store, evaluator, quiet=quiet)
        units = self._taken.without_labels().units.tolist()
        field_queries.record_units(store, dict(enumerate(units, FIELD_START)))
        field_rows.record_scores(store)

    def sample(
        self, setups: Sequence[ClassifierSetup], stopping: Stopping, *, quiet: bool
    ) -> Answers:
        names = setups[0].class_names
        write_texts(names, self.settings.referee)  # refuses a description of no class
        photos = self.files.with_labels(names)
        labelled = setups[0].images if self.has_data else photos

        def load_referee() -> TextReferee | Trust:
            if not self.settings.referee.is_text:
                return Trust("They lack labels, and the referee is turned off.")
            if all(item.label is None for item in labelled.items):
                return judge_trust(None, [])
            return set_up_text_referee(self.settings.referee, names, labelled, self.device)

        return classify_field(
            setups, photos, load_referee, stopping, has_data=self.has_data, quiet=quiet
        )


def _is_field(block: Block) -> bool:
    return block.integers.last >= FIELD_START
