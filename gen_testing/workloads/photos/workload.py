"""The workload of `scan`: the user's photos, untouched and under conditions."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.preflight import Preflight
from gen_testing.classifiers.feeding.setup import ClassifierSetup, restore_setup, set_up_classifier
from gen_testing.classifiers.feeding.trial import MAX_IMAGES
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import short_name
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.framing import Frame
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.referees.feature_referee import FeatureReferee
from gen_testing.referees.options import FITTED_REFEREE
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.referees.storing import restore_referee, store_referee
from gen_testing.runs import photo_queries
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.resuming import FIRST_EXAMPLES, refuse_settings
from gen_testing.runs.rows import BlockRows, Example
from gen_testing.runs.store import Store
from gen_testing.runs.writing import add_examples
from gen_testing.sources.condition_choice import describe_own_conditions
from gen_testing.sources.photos import Photo, PhotoSetup, PhotoSource
from gen_testing.sources.recipe import Recipe
from gen_testing.utils.formatting import format_count
from gen_testing.utils.progress import set_activity
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads.answers import Answers, Stopping
from gen_testing.workloads.base import Draft, LoadAdapter, Stored, Workload
from gen_testing.workloads.photos import examples, pilot, rates, referee_setup, sample
from gen_testing.workloads.photos import files as photo_files
from gen_testing.workloads.photos import rows as photo_rows
from gen_testing.workloads.photos import settings as scan_settings
from gen_testing.workloads.photos.comparing import classify_sample
from gen_testing.workloads.photos.duration import MAX_DEFAULT_PHOTOS, Speed
from gen_testing.workloads.probe_setup import load_probes
from gen_testing.workloads.thresholds import scale_thresholds


@dataclass(frozen=True)
class Photos(Workload):
    """Each integer is one photo, in a random order.

    Attributes:
        open_photos: Opens the photos on its first call, and returns them.
        chosen_examples: All of a new run's, and the first of a stored one.
        setup: The classifier's, once the workload is fitted or resolved.
        first: A new run's first photos. None for a stored run.
        speed: Measured when the workload is resolved.
    """

    meta_keys: ClassVar[Sequence[str]] = ("photos", FITTED_REFEREE)
    keeps_referee = True

    open_photos: Callable[[], ImageCollection]
    chosen_examples: Sequence[Example] = ()
    setup: ClassifierSetup | None = None
    first: pilot.FirstPhotos | None = None
    speed: Speed | None = None

    @classmethod
    def merge_settings(cls, request: Request, stored: Settings | None) -> Settings:
        return scan_settings.merge(request, stored)

    @classmethod
    def create(
        cls, request: Request, device: torch.device, files: ExitStack, load_adapter: LoadAdapter
    ) -> Self:
        settings = cls.merge_settings(request, None)
        workload = cls(request, settings, device, photo_files.open_lazily(request, settings, files))
        photos = workload.open_photos()
        if request.is_comparison and photos.labels is None:
            raise InputError(
                f"{photos.name} has no labels to compare on. Put the photos in class folders."
            )
        return workload

    @classmethod
    def restore(
        cls, request: Request, stored: Stored, device: torch.device, files: ExitStack
    ) -> Self:
        channels = stored.examples.shape[3]
        settings = scan_settings.without_colour_conditions(stored.settings, channels)
        opener = photo_files.open_lazily(request, settings, files)
        first = [Example("example", 0, "real", pixels) for pixels in stored.examples]
        return cls(request, settings, device, opener, first, meta=stored.meta)

    def check_unchanged(self, store: Store) -> None:
        stored = store.settings()
        if self.settings.data.fit != stored.data.fit:
            raise refuse_settings(store.folder, [f"data.fit is {stored.data.fit} there"])
        if self.settings.referee.is_named and "referee" not in store.meta("models"):
            raise InputError(f"{store.folder} was scanned without a referee. Use another --out.")
        if self.settings.referee.is_text != stored.referee.is_text:
            raise InputError(f"{store.folder} was scanned with another referee. Use another --out.")
        self._check_same_photos(store)

    def _check_same_photos(self, store: Store) -> None:
        stored = store.settings()
        photos = self.open_photos()
        if stored.scan.unlabelled:
            photos = photos.without_labels()
        elif photos.labels is None:
            raise InputError(f"{photos.name} has no labels, unlike the photos of {store.folder}.")
        photo_files.check_same_photos(
            store, photos, photo_files.select_classes(photos.shuffled(), stored)
        )

    def introduce(self) -> str:
        photos = self.open_photos()
        apart = ", apart from the training split" if photos.training else ""
        return f"Found {format_count(len(photos), 'photo')}{apart}. Checking the classifier."

    @cached_property
    def source(self) -> PhotoSource:
        return PhotoSource(
            PhotoSetup.model_validate(self.meta["photos"]),
            self.settings.names,
            self.settings.scan.conditions,
            self.request.objects,
            self.device,
        )

    @property
    def typical_pixels(self) -> Pixels:
        return np.stack([example.pixels for example in self.chosen_examples[:FIRST_EXAMPLES]])

    @property
    def _setup(self) -> ClassifierSetup:
        assert self.setup is not None
        return self.setup

    @cached_property
    def _chosen(self) -> ImageCollection:
        """The photos of the chosen classes, in the order of scanning."""
        return photo_files.select_classes(self._setup.images, self.settings)

    @property
    def _labelled(self) -> ImageCollection:
        """The photos on which a text referee is checked, as far as they have labels."""
        return self._setup.images

    def set_up(self, adapter: Adapter, stated: ClassifierOptions) -> ClassifierSetup:
        data = self.settings.data
        return set_up_classifier(
            adapter,
            self.request.stated_classifier(stated),
            self.open_photos(),
            class_names=data.class_names,
            channels=data.channels,
            usual_side=data.image_size,
            needs_labels=self.request.is_comparison,
            max_images=MAX_IMAGES if self.request.is_comparison else sample.MIN_MEASURED,
            on_first_look=self._offer_draft if self.on_draft else None,
        )

    def _offer_draft(self, setup: ClassifierSetup) -> None:
        assert self.on_draft is not None
        if not self.settings.search.classes:  # the set-up's photos are of all classes
            self.on_draft(lambda: self._make_draft(setup))

    def _make_draft(self, setup: ClassifierSetup) -> Draft:
        """Return a run with nothing but the accuracy on the photos that the set-up has seen."""
        fitted = self._fit_without_examples(setup)
        classifier = {"name": short_name(setup.trial.adapter.name), "sha256": ""}
        source = {"name": fitted.source.name, "sha256": fitted.source.sha256}
        meta = {**fitted.meta, "models": {"generator": source, "classifier": classifier}}
        planned = (
            len(self.settings.search.seeds) if self.request.sets("seeds") else MAX_DEFAULT_PHOTOS
        )
        seeds = Ranges.parse(range(min(planned, len(setup.images))))
        settings = fitted.settings.with_search(seeds=seeds)
        example = Example("example", setup.items[0].label or 0, "real", setup.sample[0])

        def record(store: Store) -> None:
            sample.record_accuracy(store, setup, setup.images, len(setup.items), quiet=True)
            photo_files.record_files(store, setup.images, setup.images)

        return Draft(settings, meta, [example], record)

    def fit(self, setup: ClassifierSetup) -> tuple[Self, Classifier]:
        fitted = self._fit_without_examples(setup)
        set_activity("choosing example photos")
        chosen = list(examples.choose_examples(setup))
        return replace(fitted, chosen_examples=chosen), setup.classifier

    def _fit_without_examples(self, setup: ClassifierSetup) -> Self:
        first = pilot.FirstPhotos.classify(setup)
        settings = scan_settings.with_detected(self.settings, setup)
        settings = scale_thresholds(settings, self.request, first.probabilities)
        names = "\n".join(
            item.name for item in photo_files.select_classes(setup.images, settings).items
        )
        photo_setup = PhotoSetup(
            name=Path(setup.images.name).name,
            sha256=hashlib.sha256(names.encode() + first.pixels.tobytes()).hexdigest(),
            image_shape=setup.frame.shape,
            donors=list(pilot.choose_donors(first)),
            choices={topic: list(ways) for topic, ways in setup.choices.items()},
        )
        meta = {
            "photos": photo_setup.model_dump(mode="json"),
            "detected": {
                "notes": self.describe_setup(setup),
                "scaling": setup.found_scaling,
                "without_label": setup.classes_without_label,
                "ignored_labels": setup.ignored_labels,
            },
        }
        fitted = replace(self, settings=settings, meta=meta, setup=setup, first=first)
        fitted = fitted.with_settings(settings.with_search(probes=fitted._choose_probes()))
        load_probes(fitted.settings, fitted.source, self.request.objects)
        return fitted

    def _choose_probes(self) -> tuple[str, ...]:
        if self.request.sets("probes"):
            return self.settings.search.probes
        fits = {
            "severity": len(self.source.conditions) > 0,
            "combination": len(self.source.conditions) > 1,
            "donor": "donors" in self.source.capabilities,
        }
        return tuple(name for name in fits if fits[name])

    def check(self, setup: ClassifierSetup, classifier: Classifier) -> Preflight:
        return replace(Preflight.of(setup), real_accuracy=setup.accuracy)

    def advise(self, setup: ClassifierSetup) -> str:
        is_at_chance = setup.problem is not None and setup.problem.kind == "chance"
        return "To ignore the labels, pass --unlabelled." if is_at_chance else ""

    def describe_setup(self, setup: ClassifierSetup) -> list[str]:
        notes = setup.describe()
        is_stated = self.request.stated_settings().scan.unlabelled
        if self.open_photos().labels is None and not is_stated:
            notes.append(
                "The photos lie in one folder, with no table of labels, so they have none."
                if self.request.dataset is None
                else "The data set has no labels. If its rows have some, name their label_column."
            )
        return notes

    def load_referee(self, classifier: Classifier) -> tuple[LoadedReferee | None, list[str]]:
        options = self.settings.referee
        if options.is_named and not options.is_text:
            return super().load_referee(classifier)
        if FITTED_REFEREE in self.meta:
            return restore_referee(self.meta[FITTED_REFEREE], options, self.device), []
        if options.is_text:
            return referee_setup.check_text_referee(self.settings, self._labelled, self.device)
        if self.first is None or not self.settings.scan.use_referee:
            return None, []
        return referee_setup.fit_referee(self._chosen, self._setup, self.device)

    def resolve(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        if self.first is None:
            workload = self._resolve_stored(classifier, referee)
        else:
            workload = self._resolve_new(classifier, referee, self.first)
        assert workload.speed is not None
        available = workload._chosen.count_readable()
        settings = workload.settings
        if self.first is not None and not self.request.sets("seeds"):
            settings = workload.speed.choose_size(settings, self.request)
        return workload.with_settings(workload.speed.fit_to(settings, available))

    def _resolve_new(
        self, classifier: Classifier, referee: LoadedReferee | None, first: pilot.FirstPhotos
    ) -> Self:
        set_activity("trying the conditions on a few photos")
        tried = pilot.run_pilot(self.source, classifier, self.settings, first)
        meta = self._with_referee(referee)
        meta["photos"] = meta["photos"] | {"priorities": tried.priorities}
        settings = scan_settings.with_probe_options(self.settings, self.request, referee, first)
        settings = scan_settings.with_rate_margin(settings, self.request, tried.rate_margin)
        settings = scan_settings.with_fit(settings, self._setup)
        speed = Speed(
            tried.query_seconds,
            referee_setup.time_referee(referee, first.pixels),
            float(first.is_right.mean()),
            self._setup,
            len(self._chosen),
            len(self._setup.items),
        )
        return replace(self, settings=settings, meta=meta, speed=speed)

    def _with_referee(self, referee: LoadedReferee | None) -> dict[str, Any]:
        """Return `meta` with the referee, if that was fitted for this run."""
        options = self.settings.referee
        if isinstance(referee, FeatureReferee) and (options.is_text or not options.is_named):
            return {**self.meta, FITTED_REFEREE: store_referee(referee)}
        return dict(self.meta)

    def _restore_setup(self, classifier: Classifier) -> ClassifierSetup:
        photos = self.open_photos()
        if self.settings.scan.unlabelled:
            photos = photos.without_labels()
        stored = self.source.setup
        return restore_setup(classifier, photos.shuffled(), stored.image_shape, stored.choices)

    def _resolve_stored(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        setup = self._restore_setup(classifier)
        pixels = self.typical_pixels
        began = time.perf_counter()
        classifier.probabilities(pixels)
        query_seconds = (time.perf_counter() - began) / len(pixels)
        referee_seconds = referee_setup.time_referee(referee, pixels)
        available = len(photo_files.select_classes(setup.images, self.settings))
        speed = Speed(query_seconds, referee_seconds, 0.8, setup, available, 0)
        return replace(self, setup=setup, speed=speed)

    def describe_code(self) -> dict[str, Any]:
        conditions = self.settings.scan.conditions
        return describe_own_conditions(conditions, self.request.objects, self.source.image_shape)

    def examples(self, classifier: Classifier) -> Iterable[Example]:
        return self.chosen_examples

    def start(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        if self.speed and not quiet:
            had = len(photo_queries.read_photos(store))
            self.speed.announce(self.settings, had, len(self.source.conditions))
        count = sample.count_measured(self._setup, len(self.settings.data_seeds))
        sample.record_accuracy(store, self._setup, self._chosen, count, quiet=quiet)
        photo_files.record_files(store, self._setup.images, self._chosen)

    def fill(
        self, blocks: Iterator[Block], store: Store, classifier: Classifier
    ) -> Iterator[Block]:
        scanned = {row.file for row in photo_queries.read_photos(store)}
        unread = self._chosen.select(lambda item: item.name not in scanned)
        return photo_files.fill_blocks(blocks, unread.read(self._setup.frame), classifier)

    def list_starts(self, block: Block) -> list[Recipe]:
        return [photo.recipe for photo in block.items]

    def source_for_block(self, block: Block) -> PhotoSource:
        source = self.source.with_photos(photo.pixels for photo in block.items)
        source.sampled = {
            photo.seed.number: rates.list_sampled(photo, source, self.settings.scan)
            for photo in block.items
            if isinstance(photo, Photo)
        }
        return source

    def source_for_recipes(self, recipes: Sequence[Recipe], store: Store) -> PhotoSource:
        numbers = {recipe.seed.number for recipe in recipes}
        photos = photo_files.read_again(store, self.open_photos(), self.frame, numbers)
        return self.source.with_photos(photo.pixels for photo in photos)

    @property
    def frame(self) -> Frame:
        height, width, channels = self.source.image_shape
        return self.settings.classifier.frame((height, width), channels)

    def add_rows(self, rows: BlockRows, result: BlockResult, evaluator: Evaluator) -> list[Render]:
        return photo_rows.add_photo_rows(rows, result, evaluator, self.settings.scan)

    def describe_finds(self, rows: BlockRows) -> Iterable[str]:
        return photo_rows.describe_finds(rows, self.settings.readable_names)

    def finish(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        add_examples(store, examples.read_other_examples(self._setup, store))
        photo_files.record_files(store, self._setup.images, self._chosen)

    def sample(
        self, setups: Sequence[ClassifierSetup], stopping: Stopping, *, quiet: bool
    ) -> Answers:
        conditions = self.settings.scan.conditions
        return classify_sample(setups, conditions, self.request.objects, stopping, quiet)
