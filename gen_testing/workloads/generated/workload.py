"""The workload of `generate`: a generator's images, with real ones beside them if there are any."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Self

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.preflight import Preflight
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.labels import LabelCountError
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import InputShapeError, declared_image_size
from gen_testing.classifiers.specs import short_name
from gen_testing.config.request import Request, generator_spec
from gen_testing.config.resolving import list_arms, resolve_probe_options, resolve_settings
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.dataset import Dataset
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.registry import get_probe
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.blocks import Block
from gen_testing.runs.examples import list_classes_without_example
from gen_testing.runs.rows import Example
from gen_testing.runs.store import Store
from gen_testing.runs.writing import add_examples
from gen_testing.sources.base import LoadedSource
from gen_testing.sources.factory import load_source
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.ranges import Ranges
from gen_testing.workloads import probe_setup
from gen_testing.workloads.answers import Answers, Stopping
from gen_testing.workloads.base import LoadAdapter, Stored, Workload
from gen_testing.workloads.generated import checks, duration, examples, referee_setup, stress
from gen_testing.workloads.generated.sample import classify_sample
from gen_testing.workloads.generated.stress_recording import ensure_stress_sample
from gen_testing.workloads.text_referee_setup import set_up_text_referee
from gen_testing.workloads.thresholds import scale_thresholds

_SCAN_ADVICE = (
    "To test it on your own photos, with no generator, run `gen-testing scan --classifier MODEL "
    "--data PHOTOS`."
)


@dataclass(frozen=True)
class Generated(Workload):
    """Each integer is a seed in every chosen class.

    Attributes:
        open_real: Opens the real images on its first call, and returns them.
        asked: A new run's settings before the generator resolved them. None for a stored run.
        real_examples: A few real images of each class, once the workload is fitted.
    """

    generator: LoadedSource
    open_real: Callable[[], ImageCollection | None]
    asked: Settings | None = None
    real_examples: Dataset | None = None
    _typical: dict[tuple[int, ...], Dataset] = field(default_factory=dict)  # by its classes

    @classmethod
    def merge_settings(cls, request: Request, stored: Settings | None) -> Settings:
        return request.settings(stored)

    @classmethod
    def create(
        cls, request: Request, device: torch.device, files: ExitStack, load_adapter: LoadAdapter
    ) -> Self:
        generator = load_source(generator_spec(request.settings()), device, request.objects)
        _ = generator.sha256  # checks that the user's own source draws the same each time
        asked = request.fresh_settings(generator, declared_image_size(load_adapter()))
        if not request.sets("probes"):
            asked = asked.with_search(probes=asked.search.probes + request.more_probes)
            asked = probe_setup.choose_default_probes(asked, generator)
        if not request.is_comparison:
            probe_setup.load_probes(asked, generator, request.objects)
        elif not asked.referee.is_named:
            raise InputError(
                "A stress sample needs a referee. Name one with --referee or in the config; "
                "`gen-testing train referee` makes one. To compare on photos, pass --data without "
                "a generator."
            )
        return replace(cls._build(request, asked, generator, device, files), asked=asked)

    @classmethod
    def restore(
        cls, request: Request, stored: Stored, device: torch.device, files: ExitStack
    ) -> Self:
        generator = load_source(generator_spec(stored.settings), device, request.objects)
        if stored.check_generator:
            stored.check_generator(generator)
        return cls._build(request, stored.settings, generator, device, files)

    @classmethod
    def _build(
        cls,
        request: Request,
        asked: Settings,
        generator: LoadedSource,
        device: torch.device,
        files: ExitStack,
    ) -> Self:
        settings = resolve_settings(asked, generator.shape)
        cropped = generator.cropped(settings.data.image_size)
        open_real = cache(lambda: files.enter_context(checks.open_real_images(request, settings)))
        return cls(request, settings, device, cropped, open_real)

    @property
    def source(self) -> LoadedSource:
        return self.generator

    @property
    def typical(self) -> Dataset:
        """Images near the centre of each class that the preflight looks at."""
        classes = examples.choose_checked_classes(self.settings, self.source.image_shape)
        key = tuple(classes)
        if key not in self._typical:
            self._typical[key] = examples.typical_images(self.source, self.settings.names, classes)
        return self._typical[key]

    @property
    def typical_pixels(self) -> Pixels:
        return self.typical.images

    def set_up(self, adapter: Adapter, stated: ClassifierOptions) -> ClassifierSetup:
        name = short_name(adapter.name)
        try:
            return checks.set_up_for_generator(adapter, stated, self.typical, self.open_real())
        except (LabelCountError, InputShapeError) as error:
            if self.request.is_comparison:
                raise InputError(
                    f"{name} does not fit the generator: {error} To test it on your own photos, "
                    "pass --data PHOTOS and no --config."
                ) from error
            if self.request.names_generator:
                raise
            raise InputError(
                f"The classifier {name} does not fit the bundled generator {self.source.name}. "
                f"{_SCAN_ADVICE} If it is meant for that generator's images: {error}"
            ) from error

    def fit(self, setup: ClassifierSetup) -> tuple[Self, Classifier]:
        classifier = setup.classifier_for(self.typical_pixels)
        fitted = self.with_settings(self._keep_known_classes(classifier.classes))
        real = self.open_real()
        if real:
            chosen = examples.read_real_examples(real, fitted.typical, self.settings.data.fit)
            fitted = replace(fitted, real_examples=chosen)
        probabilities = classifier.precise_probabilities(fitted.typical_pixels)
        settings = scale_thresholds(fitted.settings, self.request, probabilities)
        return fitted.with_settings(settings), classifier

    def _keep_known_classes(self, known: list[int]) -> Settings:
        """Leave out the classes that the classifier has no label for, or every image would flip."""
        settings = self.settings
        unknown = sorted(set(settings.labels) - set(known))
        if not unknown:
            return settings
        if self.asked and self.asked.search.classes is not None:
            raise InputError(
                f"No label of the classifier stands for class {unknown[0]} "
                f"({settings.names[unknown[0]]}). Add it to classifier.labels, or choose other "
                "classes."
            )
        return settings.with_search(classes=Ranges.parse(known))

    def check(self, setup: ClassifierSetup, classifier: Classifier) -> Preflight:
        preflight = checks.check_classifier(setup, classifier, self.typical, self.settings.data.fit)
        counts = self.typical.class_counts
        classes = [label for label in self.settings.labels if counts[label] > 1]
        checks.check_variety(preflight, self.typical, self.real_examples, classes)
        return preflight

    def advise(self, setup: ClassifierSetup) -> str:
        return "" if self.request.names_generator else _SCAN_ADVICE

    def load_referee(self, classifier: Classifier) -> tuple[LoadedReferee | None, list[str]]:
        referee, warnings = referee_setup.load_checked_referee(
            self.settings,
            classifier,
            self.typical,
            self.device,
            self.request.objects,
            self.open_real,
        )
        if referee and self._may_use_guide():
            warnings += referee_setup.add_guide(referee, self.settings, self.typical, self.device)
        return referee, warnings

    def _may_use_guide(self) -> bool:
        """A preset's guide stands in for the text referee. Any other referee guides for itself."""
        options = self.settings.referee
        if not options.is_text and (options.guide or "").startswith(BUNDLED):
            return False
        return "guided" in self.settings.probe_specs or self._has_default_probes

    @property
    def _has_default_probes(self) -> bool:
        return self.asked is not None and not self.request.sets("probes")

    def resolve(self, classifier: Classifier, referee: LoadedReferee | None) -> Self:
        source = self.source
        is_slow = referee is not None and referee.is_slow
        has_guide = referee is not None and referee.guide is not None
        may_guide = self._has_default_probes and (has_guide or not is_slow)
        settings = referee_setup.with_referee(
            self.settings, source, classifier, referee, self.typical, may_guide=may_guide
        )
        is_default = (may_guide or "guided" in settings.probe_specs) and not is_slow
        settings = stress.resolve_stress(
            settings, source, has_referee=referee is not None, is_default=is_default
        )
        if self.asked:
            settings = resolve_probe_options(settings, source.shape, self.asked.search.centre)
            if not self.asked.search.block_size:
                settings = self.choose_blocks(settings)
            _check_arms(settings)
        return self.with_settings(settings)

    def choose_blocks(self, settings: Settings) -> Settings:
        return duration.fit_blocks(settings, self.source)

    def examples(self, classifier: Classifier) -> Iterable[Example]:
        chosen = examples.choose_examples(classifier, self.typical, self.real_examples)
        others = sorted(set(self.settings.labels) - set(self.typical.classes))
        return chain(chosen, examples.render_other_examples(self.source, others))

    def start(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        if not quiet:
            duration.announce(store, self.settings, self.source, self.device.type)

    def list_starts(self, block: Block) -> list[Recipe]:
        return [
            Recipe(Seed(label, number), family=self.source.family)
            for label in block.classes or self.settings.labels
            for number in block.integers
        ]

    def finish(self, store: Store, evaluator: Evaluator, *, quiet: bool) -> None:
        missing = list_classes_without_example(store)  # for the panel's short lists
        add_examples(store, examples.render_other_examples(self.source, missing))
        ensure_stress_sample(
            store, evaluator, self.settings, self.open_real, self.plan_stress, quiet=quiet
        )

    def plan_stress(self, settings: Settings) -> stress.StressPlan:
        recipes = stress.list_recipes(settings, self.source.family)
        return stress.StressPlan(self.source, recipes, settings.labels)

    def choose_stress_size(self, referee: LoadedReferee) -> int | None:
        """Return the size of a comparison's sample, or None for the usual one."""
        return stress.FEWEST_IMAGES if referee.is_slow else None

    def load_sample_referee(self, classifier: Classifier) -> LoadedReferee:
        """Load the referee of a comparison, which needs no guide."""
        options = self.settings.referee
        if options.is_text:
            return set_up_text_referee(options, self.settings.names, self.open_real(), self.device)
        referee, _ = super().load_referee(classifier)
        assert referee is not None
        return referee

    def sample(
        self, setups: Sequence[ClassifierSetup], stopping: Stopping, *, quiet: bool
    ) -> Answers:
        classifiers = [setup.classifier_for(self.typical_pixels) for setup in setups]
        referee = self.load_sample_referee(classifiers[0])
        known = {label for classifier in classifiers for label in classifier.classes}
        classes = sorted(known.intersection(self.settings.labels))
        if not classes:
            raise InputError(
                "No model has a label for those classes. Check their classifier.labels."
            )
        settings = self.settings.with_search(classes=Ranges.parse(classes))
        images = stopping.limit or settings.stress.images or self.choose_stress_size(referee)
        settings = stress.resolve_stress(
            settings, self.source, has_referee=True, is_default=True, images=images
        )
        plan = self.plan_stress(settings)
        real = self.open_real()
        return classify_sample(settings, plan, referee, classifiers, real, stopping, quiet=quiet)


def _check_arms(settings: Settings) -> None:
    reasons = {
        arm.name: get_probe(arm.probe).why_not_applicable(arm.psi) for arm in list_arms(settings)
    }
    if all(reasons.values()):
        name, reason = reasons.popitem()
        raise InputError(f"{name} is not applicable: {reason}. Choose another ψ.")
