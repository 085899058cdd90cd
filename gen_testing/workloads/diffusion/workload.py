"""The workload of `generate` with a diffusion model: free draws, or variations of photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import ClassVar, Self

import torch

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.request import Request, generator_spec
from gen_testing.config.resolving import resolve_settings
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.dataset import Dataset
from gen_testing.data.framing import Frame
from gen_testing.data.opening import open_collection
from gen_testing.errors import InputError
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.referees.factory import load_referee
from gen_testing.referees.options import FITTED_REFEREE, require_names
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.referees.storing import restore_referee, store_referee
from gen_testing.referees.text_referee import TextReferee
from gen_testing.runs import photo_queries
from gen_testing.runs.blocks import Block, BlockResult
from gen_testing.runs.rows import BlockRows, Example
from gen_testing.runs.store import Store
from gen_testing.sources.diffusion.pipeline import load_pipeline
from gen_testing.sources.diffusion.source import FAMILY, DiffusionSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.formatting import format_count
from gen_testing.utils.log import note
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads import probe_setup
from gen_testing.workloads.base import LoadAdapter, Stored
from gen_testing.workloads.diffusion import duration, typical, variations
from gen_testing.workloads.diffusion import settings as diffusion_settings
from gen_testing.workloads.generated import referee_setup, stress
from gen_testing.workloads.generated.duration import announce_time
from gen_testing.workloads.generated.stress_recording import ensure_stress_sample
from gen_testing.workloads.generated.workload import Generated
from gen_testing.workloads.photos import files as photo_files
from gen_testing.workloads.text_referee_setup import set_up_text_referee

_TYPICAL = "typical"  # a key of `meta`


@dataclass(frozen=True)
class Diffusion(Generated):
    """Each integer is one image. Its class is the photo's, or else the one that the referee sees.

    Attributes:
        referee: A new run's, which is loaded first since it names the typical images.
    """

    meta_keys: ClassVar[Sequence[str]] = (_TYPICAL, FITTED_REFEREE)

    generator: DiffusionSource
    referee: LoadedReferee | None = field(default=None, kw_only=True)

    @classmethod
    def merge_settings(cls, request: Request, stored: Settings | None) -> Settings:
        return diffusion_settings.merge(request, stored)

    @classmethod
    def create(
        cls, request: Request, device: torch.device, files: ExitStack, load_adapter: LoadAdapter
    ) -> Self:
        adapter = load_adapter()
        workload = cls.open(request, device, files, adapter.label_names)
        probe_setup.load_probes(workload.settings, workload.source, request.objects)
        return workload._with_typical()

    @classmethod
    def open(
        cls, request: Request, device: torch.device, files: ExitStack, labels: Sequence[str] = ()
    ) -> Self:
        """Load the model. `labels` name the classes if neither the settings nor the data do."""
        asked = cls.merge_settings(request, None)
        open_real = _open_lazily(request, asked, files)
        real = open_real()
        names = asked.names or (real and real.class_names) or asked.classifier.label_names or labels
        asked = diffusion_settings.with_class_names(asked, names)
        if asked.referee.is_text and real is None:
            require_names(asked.names, asked.referee)
        chosen = real and photo_files.select_classes(real.shuffled(), asked)
        photos = variations.hash_photos(chosen) if chosen else None
        pipeline = load_pipeline(generator_spec(asked), device)
        source = DiffusionSource(pipeline, asked.diffusion, asked.names, photos)
        settings = resolve_settings(asked, source.shape)
        source.cropped(settings.data.image_size)
        if not request.sets("seeds"):
            count = duration.count_seeds(settings, source)
            count = min(count, len(chosen)) if chosen else count
            settings = settings.with_search(seeds=Ranges.parse(range(count)))
        return cls(request, settings, device, source, open_real, asked)

    @classmethod
    def restore(
        cls, request: Request, stored: Stored, device: torch.device, files: ExitStack
    ) -> Self:
        settings = stored.settings
        images = typical.StoredImages.model_validate(stored.meta[_TYPICAL])
        pipeline = load_pipeline(generator_spec(settings), device)
        source = DiffusionSource(pipeline, settings.diffusion, settings.names, images.photos)
        if stored.check_generator:
            stored.check_generator(source)
        settings = resolve_settings(settings, source.shape)
        open_real = _open_lazily(request, settings, files)
        return cls(request, settings, device, source, open_real, meta=stored.meta)

    def check_unchanged(self, store: Store) -> None:
        real = self.open_real()
        if self.source.is_unconditional and real is not None:
            raise InputError(f"{store.folder} draws freely. To vary --data, use another --out.")
        if self.source.is_unconditional:
            return
        if real is None:
            raise InputError(
                f"{store.folder} varies a Python data set, which a run does not store. To go on, "
                "pass it again as `data`."
            )
        photo_files.check_same_photos(store, real, self._photos)

    def _with_typical(self) -> Self:
        real = self.open_real()
        referee = self.load_plain_referee()
        if real is None:
            images = typical.draw_freely(self.generator, referee, self.settings)
        else:
            images = typical.vary_photos(self.generator, real, self._frame)
        meta = {
            _TYPICAL: typical.StoredImages.of(images, self.generator.photos_sha256).model_dump()
        }
        if isinstance(referee, TextReferee) and real is not None:
            meta[FITTED_REFEREE] = store_referee(referee)
        return replace(self, referee=referee, meta=meta)

    @cached_property
    def typical(self) -> Dataset:
        return typical.StoredImages.model_validate(self.meta[_TYPICAL]).read(self.settings.names)

    @cached_property
    def source(self) -> DiffusionSource:
        if _TYPICAL not in self.meta:
            return self.generator
        return self.generator.with_donors(self.typical.images, self.typical.labels.tolist())

    @property
    def _frame(self) -> Frame:
        return Frame(*self.generator.image_shape, self.settings.data.fit)

    @cached_property
    def _photos(self) -> ImageCollection:
        """The photos of the chosen classes, in the order of their integers."""
        real = self.open_real()
        assert real is not None
        return photo_files.select_classes(real.shuffled(), self.settings)

    def advise(self, setup: ClassifierSetup) -> str:
        return ""

    def load_plain_referee(self) -> LoadedReferee:
        """Load the referee without its guide."""
        options = self.settings.referee
        names = self.settings.names
        if options.is_text and FITTED_REFEREE in self.meta:
            return restore_referee(self.meta[FITTED_REFEREE], options, self.device)
        if options.is_text:
            return set_up_text_referee(options, names, self.open_real(), self.device)
        sample = typical.draw_noise(self.generator.image_shape)
        return load_referee(options, names, sample, self.device, self.request.objects)

    def load_referee(self, classifier: Classifier) -> tuple[LoadedReferee | None, list[str]]:
        referee = self.referee or self.load_plain_referee()
        warnings = []
        if self.asked and not self.source.is_unconditional:
            warnings = variations.check_variations(referee, self.typical, self.settings.referee)
        if "guided" in self.settings.probe_specs and not self.request.is_comparison:
            warnings += referee_setup.add_guide(referee, self.settings, self.typical, self.device)
        return referee, warnings

    def load_sample_referee(self, classifier: Classifier) -> LoadedReferee:
        assert self.referee is not None
        return self.referee

    def choose_blocks(self, settings: Settings) -> Settings:
        size = duration.choose_block_size(settings, self.source)
        return settings.with_search(block_size=size)

    def choose_stress_size(self, referee: LoadedReferee) -> int:
        return duration.choose_stress_size(self.source)

    def plan_stress(self, settings: Settings) -> stress.StressPlan:
        plan = super().plan_stress(settings)
        if self.source.is_unconditional:
            return plan
        photos = photo_files.select_classes(self._photos, settings)
        source, recipes = variations.vary_each_once(self.source, photos, self._frame, plan.recipes)
        return plan._replace(source=source, recipes=recipes)

    def examples(self, classifier: Classifier) -> Iterable[Example]:
        real = self.open_real()
        if real is None:
            return typical.list_examples(self.typical, "generated")
        return typical.list_examples(typical.read_real_examples(real, self._frame), "real")

    def start(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        search = self.settings.search
        total = len(search.seeds)
        what = "each is a free draw, of the class that the referee sees"
        if not self.source.is_unconditional:
            photo_files.record_files(store, self.open_real() or self._photos, self._photos)
            total = min(total, len(self._photos))
            what = f"each varies one of the {len(self._photos):,} photos"
        if quiet:
            return
        goal = f"until {search.target:,} candidates are found, within " if search.target else ""
        note(f"Searching {goal}{format_count(total, 'seed')}: {what}.")
        had = store.count_seeds()
        if had:
            note(f"{store.folder} already holds {had:,} of them.")
        seconds = duration.estimate_seconds(self.settings, self.source, total - had)
        announce_time(seconds, self.settings, self.device.type)

    def fill(
        self, blocks: Iterator[Block], store: Store, classifier: Classifier
    ) -> Iterator[Block]:
        if self.source.is_unconditional:
            return blocks
        varied = {row.file for row in photo_queries.read_photos(store)}
        unread = self._photos.select(lambda item: item.name not in varied)
        return photo_files.fill_blocks(blocks, unread.read(self._frame), classifier)

    def list_starts(self, block: Block) -> list[Recipe]:
        if self.source.is_unconditional:
            return [Recipe(Seed(0, number), family=FAMILY) for number in block.integers]
        return list(map(variations.start_from, block.items))

    def source_for_block(self, block: Block) -> DiffusionSource:
        return self.source.with_photos(photo.pixels for photo in block.items)

    def source_for_recipes(self, recipes: Sequence[Recipe], store: Store) -> DiffusionSource:
        keys = {recipe.photo for recipe in recipes if recipe.photo}
        return self.source.with_photos(map(store.pixels, keys))

    def source_for_explorer(self, store: Store) -> DiffusionSource:
        if self.source.is_unconditional:
            return self.source
        return self.source_for_recipes(photo_queries.read_source_recipes(store), store)

    def add_rows(self, rows: BlockRows, result: BlockResult, evaluator: Evaluator) -> list[Render]:
        if rows.block.items:
            variations.add_photo_rows(rows, evaluator.classifier)
        return []

    def finish(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        if not self.source.is_unconditional:
            photo_files.record_files(store, self.open_real() or self._photos, self._photos)
        settings = self.settings
        ensure_stress_sample(
            store, evaluator, settings, self.open_real, self.plan_stress, quiet=quiet
        )


def _open_lazily(
    request: Request, settings: Settings, files: ExitStack
) -> Callable[[], ImageCollection | None]:
    @cache
    def open_real() -> ImageCollection | None:
        place = request.name_data(settings)
        if place is None:
            return None
        data = settings.data
        photos = files.enter_context(open_collection(place, data.class_names, data))
        if photos.labels is None:
            raise InputError(
                f"{photos.name} has no labels, so its variations would have no class. Put the "
                "images in class folders, or leave out --data to draw freely."
            )
        photos.check_headers()
        return photos

    return open_real
