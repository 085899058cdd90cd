"""Every key of a config file, with its default and its limits."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, create_model

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.classes import ClassChoice, class_indices
from gen_testing.config.training import (
    ClassifierTrainConfig,
    DistilledTrainConfig,
    RefereeTrainConfig,
)
from gen_testing.data.options import ReadOptions
from gen_testing.errors import suggest
from gen_testing.probes.custom import CustomOptions
from gen_testing.probes.field import FIELD_PROBE, FIELD_START
from gen_testing.probes.options import Acceptance, ProbeOptions
from gen_testing.probes.registry import PROBES
from gen_testing.referees.options import RefereeOptions
from gen_testing.sources.condition_choice import DEFAULT, normalize_entries
from gen_testing.sources.diffusion.options import DiffusionOptions
from gen_testing.utils.config_types import AnyCase, AsList, Centre, Integers, Psi, Section
from gen_testing.utils.ranges import MAX_INTEGER, Ranges
from gen_testing.utils.user_code import name_in_spec
from stylegan2_ada.train_config import TrainConfig

CONFIG_VERSION = 1


def normalize_key(name: str) -> str:
    """Keys are read without regard to case, and with - and _ alike."""
    return name.strip().lower().replace("-", "_")


def probe_section(probe: str) -> str:
    """Return the key, below [probe], of a probe's options."""
    return normalize_key(probe) if probe in PROBES else "custom"


def _split_probes(value: object) -> object:
    """Split text at commas, and at spaces unless they are part of a file's path."""
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in re.split("[,;]", value)]
    return [name for part in parts for name in ([part] if name_in_spec(part) else part.split())]


def _check_probes(specs: tuple[str, ...]) -> tuple[str, ...]:
    """Put the built-in probes first, in a fixed order, and then the user's own by name."""
    by_key = {normalize_key(name): name for name in PROBES}
    custom = dict[str, str]()
    for spec in specs:
        name = name_in_spec(spec)
        if name:
            if normalize_key(name) in by_key or custom.setdefault(name, spec) != spec:
                raise ValueError(f"has two probes called {name}. Rename yours")
        elif normalize_key(spec) not in by_key:
            raise ValueError(f"names no probe. {suggest(spec, PROBES)}")
    chosen = set(map(normalize_key, specs))
    built_in = (name for key, name in by_key.items() if key in chosen)
    return (*built_in, *(custom[name] for name in sorted(custom)))


def _descending(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sorted(set(values), reverse=True))


def _check_inward(ladder: tuple[float, ...]) -> tuple[float, ...]:
    if max(ladder) > 1:
        raise ValueError("goes above 1. For that, use --probe first-flip-outward")
    return ladder


def _deduplicate(values: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(dict.fromkeys(values))


def _check_distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("names a class twice; give each its own name")
    return names


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


_NonEmpty = Field(min_length=1, max_length=1000)
ClassName = Annotated[
    str, StringConstraints(min_length=1, max_length=200), BeforeValidator(_as_text)
]
PsiList = Annotated[tuple[Psi, ...], _NonEmpty, AsList, AfterValidator(_deduplicate)]
ProbeList = Annotated[
    tuple[str, ...], _NonEmpty, BeforeValidator(_split_probes), AfterValidator(_check_probes)
]
Schedule = Annotated[Literal["fixed", "adaptive"], AnyCase]


class Data(ReadOptions):
    class_names: Annotated[tuple[ClassName, ...], AfterValidator(_check_distinct)] | None = None
    image_size: int | None = Field(default=None, ge=2)  # cropped from the generator's centre
    path: str | None = None
    channels: Literal[1, 3] | None = None
    fit: Annotated[Literal["crop", "stretch", "pad"], AnyCase] = "crop"  # of images not square


class GeneratorSection(Section):
    file: str | None = None
    notice: str | None = Field(default=None, max_length=2000)  # shown whenever this file is used


class Search(Section):
    probes: ProbeList = ("first-flip", "style-mix")  # unless stated, a referee adds "guided"
    schedules: Annotated[tuple[Schedule, ...], _NonEmpty, AsList, AfterValidator(_descending)] = (
        "adaptive",
    )
    psi: PsiList = (0.6,)
    ladder: Annotated[PsiList, AfterValidator(_descending), AfterValidator(_check_inward)] = (
        1.0,
        0.95,
        0.9,
        0.85,
        0.8,
        0.75,
        0.7,
        0.6,
        0.5,
    )
    cutoff: int | None = Field(default=None, ge=1)
    centre: Centre | None = None  # overrides every probe's own
    classes: ClassChoice | None = None
    seeds: Integers = Ranges.parse("0-29")
    target: int | None = Field(default=None, ge=1)
    margin: float = Field(default=0.01, gt=0, lt=1)
    block_size: int | None = Field(default=None, ge=1, le=10_000)  # integers, not seeds
    block_classes: int | None = Field(default=None, ge=1)  # None: all the chosen ones


_Conditions = Annotated[tuple[str, ...], Field(max_length=100), BeforeValidator(normalize_entries)]
_Share = Annotated[float, Field(gt=0, le=1)]
_Few = Field(min_length=1, max_length=20)
_Ascending = AfterValidator(lambda values: tuple(sorted(set(values))))


class ScanOptions(Section):
    conditions: _Conditions = normalize_entries(DEFAULT)
    unlabelled: bool = False  # the classifier's answer on the untouched photo is the label
    use_referee: bool = True
    # Error rates are measured on the first `rate_photos` photos, and on a share of the others.
    rate_photos: int = Field(default=40, ge=0, le=1_000_000)
    rate_share: float = Field(default=0.25, ge=0, le=1)
    rate_in_turn: bool = True  # each of the others gets a few conditions, and not all or none
    # As shares of each condition's cap.
    rate_severities: Annotated[tuple[_Share, ...], AsList, _Few, _Ascending] = (0.3, 0.6, 1.0)
    # A photo that is right by this lead, untouched and at one severity, counts as right in between.
    rate_margin: float | None = Field(default=None, ge=0)


def _split_words(value: object) -> object:
    words = re.split("[,;]", value) if isinstance(value, str) else value
    if not isinstance(words, list | tuple):
        return words
    return [word for word in words if str(word).strip()]


_Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)]


class FieldOptions(Section):
    path: str | None = None
    # Searched beside the built-in vocabulary.
    words: Annotated[tuple[_Word, ...], Field(max_length=1000), BeforeValidator(_split_words)] = ()


class StressOptions(Section):
    images: int | None = Field(default=None, ge=0, le=1_000_000)  # None: see `resolve_stress`
    psi: Annotated[tuple[Psi, ...], AsList, _Few, _Ascending] = (1.0, 1.2, 1.4, 1.6)


_probe_fields: dict[str, Any] = {
    normalize_key(name): (type(probe.defaults), probe.defaults) for name, probe in PROBES.items()
} | {"custom": (CustomOptions, CustomOptions())}  # for all of the user's own
ProbeSections: Any = create_model("ProbeSections", __base__=Section, **_probe_fields)


class Settings(Section):
    """The sections of a config that a run stores."""

    workload: str = "generated"  # the kind of run, which its command sets
    data: Data = Data()
    generator: GeneratorSection = GeneratorSection()
    diffusion: DiffusionOptions = DiffusionOptions()
    classifier: ClassifierOptions = ClassifierOptions()
    referee: RefereeOptions = RefereeOptions()
    search: Search = Search()
    acceptance: Acceptance = Acceptance()
    probe: ProbeSections = ProbeSections()
    scan: ScanOptions = ScanOptions()
    field: FieldOptions = FieldOptions()
    stress: StressOptions = StressOptions()

    @property
    def is_class_conditional(self) -> bool:
        """Whether each integer is drawn in every chosen class. Otherwise it is one image."""
        return bool(self.generator.file) and self.workload != "diffusion"

    @property
    def seeds_per_integer(self) -> int:
        return len(self.labels) if self.is_class_conditional else 1

    @property
    def names(self) -> tuple[str, ...]:
        """The name of every class in the user's data, once the settings are resolved."""
        return self.data.class_names or ()

    @property
    def readable_names(self) -> tuple[str, ...]:
        """The names that people are shown, such as "American alligator" for n01698640."""
        return self.classifier.name_classes(self.names)

    @property
    def labels(self) -> list[int]:
        """The chosen classes."""
        chosen = self.search.classes
        return list(class_indices(chosen, self.names) if chosen else range(len(self.names)))

    @property
    def class_groups(self) -> list[Ranges | None]:
        """The classes of consecutive blocks. A single None means that each block has them all."""
        labels = self.labels
        size = self.search.block_classes
        if size is None:
            return [None]
        return [Ranges.parse(labels[at : at + size]) for at in range(0, len(labels), size)]

    @property
    def needs_referee(self) -> bool:
        """Whether the referee decides what is found, besides scoring it."""
        by_probes = (self.options(probe).needs_referee for probe in self.probe_specs)
        return self.acceptance.by_referee or any(by_probes)

    @property
    def probe_specs(self) -> dict[str, str]:
        """For the name of each chosen probe, its entry in search.probes."""
        return {name_in_spec(spec) or spec: spec for spec in self.search.probes}

    @property
    def has_field(self) -> bool:
        return FIELD_PROBE in self.search.probes

    @property
    def field_seeds(self) -> Ranges:
        """The integers of a scan's field photos. It may be empty."""
        first = FIELD_START if self.has_field else MAX_INTEGER + 1
        return self.search.seeds & Ranges((range(first, MAX_INTEGER + 1),))

    @property
    def data_seeds(self) -> Ranges:
        """The other integers. It may be empty."""
        stop = FIELD_START if self.has_field else MAX_INTEGER + 1
        return self.search.seeds & Ranges((range(stop),))

    def searches(self, probe: str, integer: int) -> bool:
        """Whether a probe takes this integer. Field photos go to their own probe, and no other."""
        return not self.has_field or (probe == FIELD_PROBE) == (integer >= FIELD_START)

    def options(self, probe: str) -> ProbeOptions:
        options: ProbeOptions = getattr(self.probe, probe_section(probe))
        return options

    def with_search(self, **values: object) -> Self:
        """Return a copy with these keys of [search] changed. They are not validated."""
        return self.model_copy(update={"search": self.search.model_copy(update=values)})

    def as_layer(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Settings.model_fields))


class Train(Section):
    generator: TrainConfig = TrainConfig()
    classifier: ClassifierTrainConfig = ClassifierTrainConfig()
    referee: RefereeTrainConfig = RefereeTrainConfig()
    distilled: DistilledTrainConfig = DistilledTrainConfig()


class Study(Section):
    datasets: Annotated[tuple[str, ...], Field(max_length=100)] = ()  # presets or config files
    more_probes: ProbeList = ()  # beside the default ones; a run that exists keeps its own


class Config(Settings):
    version: int = Field(default=CONFIG_VERSION, ge=1)
    base: str | None = Field(default=None, min_length=1)
    train: Train = Train()
    study: Study = Study()
