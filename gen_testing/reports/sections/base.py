"""What a section can add to a report, and the sections of one run put together."""

import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from gen_testing.reports.counts import CountedRun
from gen_testing.reports.figures import Figures
from gen_testing.reports.gallery import Item, RunCards
from gen_testing.reports.verdicts import Verdicts
from gen_testing.reports.wording import format_table
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.run import Candidate
from gen_testing.runs.sample_queries import StoredSample
from gen_testing.sources.conditions import describe_severity
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.utils.paths import shorten_path
from gen_testing.utils.pictures import Display, choose_display, encode_picture
from gen_testing.weaknesses.attributes import Values, measure_attributes
from gen_testing.weaknesses.sample import Sample

THUMBNAILS = 5  # in one row of the page
_THUMBNAIL_PIXELS = 224  # of a photo that is shown outside the gallery
_MEASURED_AT_ONCE = 256
_FUNNEL = ("seeds", "accepted", "salvaged", "flips", "candidates")


class Step(NamedTuple):
    """Something that the user can do next."""

    text: str
    commands: Sequence[str]
    is_first: bool = False  # it addresses the largest loss, so it leads, and the terminal has it
    exact_commands: Sequence[str] = ()  # for the terminal, if a page hides some of their paths


class Section:
    """One topic of the report on one run. A subclass overrides only what it adds.

    Its template has a macro for each place on the page that it fills:

    - `score`, `errors`, `finds`, `weak`, `how_confirmed`, `no_weakness`, `shifts`, `tiles` and
      `settings` are places of one run. They are called with the section.
    - `before_gallery`, `after_gallery` and `study`, and the same names with `_link` for the
      menus, are places of the page. They are called once, with the section of each run.

    Attributes:
        key: The key of `figures` in `runs[]` of the JSON. Runs of other kinds have null there.
        template: The template's path within `reports/`.
    """

    key: ClassVar[str | None] = None
    template: ClassVar[str | None] = None

    def __init__(self, report: "RunReport") -> None:
        self.report = report
        self.run = report.run
        self.verdicts = report.verdicts

    @property
    def figures(self) -> Figures | Sequence[Figures] | None:
        return None

    @property
    def is_shown(self) -> bool:
        """Whether the page uses the template. A section with a key needs figures for that."""
        return self.key is None or self.figures is not None

    @property
    def samples(self) -> Sequence[StoredSample]:
        """The unbiased samples in which weaknesses are sought."""
        return ()

    @property
    def real_sample(self) -> Sample | None:
        """Real images, on which those weaknesses are checked."""
        return None

    def format_lines(self) -> Iterator[str]:
        """Yield the lines that every command prints."""
        yield from ()

    def format_details(self) -> Iterator[str]:
        """Yield the further lines that only `report` prints."""
        yield from ()

    def format_cautions(self) -> Iterator[str]:
        """Yield what may make the result wrong or incomplete. Every command prints these."""
        yield from ()

    def list_steps(self) -> Iterator[Step]:
        """Yield what else the user can do with this run."""
        yield from ()

    def list_highlights(self) -> Iterator[Candidate]:
        """Yield the candidates to show on the first screen."""
        yield from ()

    def add_cards(self, cards: RunCards) -> None:
        """Add tags, and images that are no candidates, to the gallery."""

    def extend_card(self, cards: RunCards, item: Item) -> None:
        """Add to the card of a candidate."""


_SectionT = TypeVar("_SectionT", bound=Section)


class Source(Section):
    """The section on where a run's images come from. A kind that lists none gets this one.

    Its template also has the macros `subject`, `terms` and `funnel_terms`, and may have
    `screening_terms`.

    Attributes:
        role: What the settings call the model that has the role "generator".
        noun: What the name of a weakness calls the images.
        sample_name: The caption of a misread image of the unbiased sample.
        stress_images: The size of the stress sample that is advised.
        has_psi: Whether the arms differ in ψ, so that there are ladders and charts.
        has_centres: Whether ψ can pull toward more than one centre.
        has_large_images: Whether the gallery leaves out the last correct image, and says that it
            compresses the others.
    """

    template: ClassVar[str | None] = "sections/source.html"
    role = "Source"
    noun = "images"
    sample_name = "stress sample"
    stress_images = 12_000
    has_psi = False
    has_centres = True
    has_large_images = False

    @property
    def has_fair_preflight(self) -> bool:
        """Whether the preflight's images were chosen without regard to how clear they are."""
        return True

    def describe_options(self, probe: str) -> dict[str, Any]:
        """Return those of a probe's options that apply to this source."""
        return self.run.settings.options(probe).model_dump(mode="json", exclude_none=True)

    @property
    def has_labels(self) -> bool:
        """Whether the classes are known, and not just the classifier's own answers."""
        return True

    @property
    def has_examples(self) -> bool:
        """Whether the run's examples may be shown as examples of their classes."""
        return True

    @property
    def has_field_classes(self) -> bool:
        """Whether field photos give the accuracy by class, so that others take second place."""
        return False

    def format_heading(self) -> str:
        return f"{self.run.path}: {format_count(len(self.run.candidates), 'candidate')}"

    def format_lines(self) -> Iterator[str]:
        """Yield the funnel of each arm as a table."""
        rows = [["arm", *_FUNNEL, "seeds/candidate", "est. valid" if self.run.has_referee else ""]]
        for arm in self.run.counted_arms:
            if arm.stored.not_applicable:
                cells = [""] * len(_FUNNEL) + ["not applicable"]
            else:
                cells = [f"{getattr(arm.counts, key):,}" for key in _FUNNEL]
                cells.append(arm.counts.format_cost())
            estimated = self.run.count_estimated_valid(arm.candidates)
            cells.append(f"{estimated:,}" if estimated is not None and arm.counts.seeds else "")
            rows.append([arm.stored.name, *cells])
        yield from format_table(rows)

    def format_advice(self) -> Iterator[str]:
        """Yield how to extend the run, if the command that made it should say so."""
        yield from ()

    def suggest_search(self) -> str:
        """Return the command that finishes the run, or else extends it."""
        folder = quote_path(shorten_path(self.run.path))
        command = f"gen-testing {self.run.kind.command} --out {folder}"
        is_live = self.run.settings.classifier.file is None
        return f"{command} --classifier FILE.py:MODEL" if is_live else command

    def count_seeds(self, label: int) -> float:
        """Return the number of searched seeds of one class."""
        return self.run.seeds_searched / len(self.run.settings.labels)

    def describe_comparison(self) -> Step:
        """Return the step in which models are compared, without its command."""
        return Step("Check whether a new model is better", [])

    def list_comparison_flags(self) -> list[str] | None:
        """Return the flags that give `compare` such images, or None if it cannot use them."""
        return None

    def describe_origin(self, candidate: Candidate) -> str:
        return candidate.source_file or f"{self.run.kind.seed_noun} {candidate.number}"

    def describe_unjudged(self, candidate: Candidate) -> tuple[str, str]:
        """Return the CSS class and the text of the badge of a candidate without a verdict."""
        if not self.run.has_referee:
            return "unjudged", "not judged"
        if candidate.is_estimated_valid:
            return "estimated", "estimated valid"
        return "doubted", "estimated not valid"

    def list_changes(self, candidate: Candidate) -> list[str]:
        """Say how a candidate differs from its source."""
        conditions = candidate.conditions
        return [f"{name} ({describe_severity(name, value)})" for name, value in conditions]

    def measure_attributes(self, finds: Sequence[Candidate]) -> Values:
        """Return the attributes by which finds are matched to the weaknesses of the sample."""
        values = []
        for start in range(0, len(finds), _MEASURED_AT_ONCE):
            batch = finds[start : start + _MEASURED_AT_ONCE]
            pixels = np.stack([self.run.pixels(find.image_key) for find in batch])
            values.append(measure_attributes(pixels))
        return np.concatenate(values)


class RunReport:
    """The sections that a run's kind lists. They read the run as they are used."""

    def __init__(self, run: CountedRun, verdicts: Verdicts) -> None:
        self.run = run
        self.verdicts = verdicts
        self.sections = [load_section(name)(self) for name in run.kind.sections]
        if not any(isinstance(section, Source) for section in self.sections):
            self.sections.insert(0, Source(self))
        self.source = next(section for section in self.sections if isinstance(section, Source))
        self._pictures: dict[str, str] = {}

    def find(self, kind: type[_SectionT]) -> _SectionT | None:
        """Return the run's section of this class, if its kind lists one."""
        return next((section for section in self.sections if isinstance(section, kind)), None)

    def get(self, kind: type[_SectionT]) -> _SectionT:
        section = self.find(kind)
        assert section is not None, f"This kind of run lists no {kind.__name__}."
        return section

    def collect_figures(self) -> dict[str, Figures | Sequence[Figures] | None]:
        """Return the figures of each section by its key, and None for those of other kinds."""
        keys = (load_section(name).key for kind in KINDS.values() for name in kind.sections)
        own = {section.key: section.figures for section in self.sections}
        return {key: own.get(key) for key in keys if key}

    def list_first_finds(
        self, among: Sequence[Candidate], count: int = THUMBNAILS
    ) -> list[Candidate]:
        """Return the sections' highlights, and then the first candidates, each image once."""
        ids = {candidate.id for candidate in among}
        highlights = [find for section in self.sections for find in section.list_highlights()]
        first = [*(find for find in highlights if find.id in ids), *among[:count]]
        by_image = {find.image_key: find for find in first}
        return list(by_image.values())[:count]

    def picture(self, image: str) -> str:
        """Return the data URI of an image that is shown outside the gallery."""
        if image not in self._pictures:
            self._pictures[image] = encode_picture(self.run.pixels(image), side=_THUMBNAIL_PIXELS)
        return self._pictures[image]

    def display(self, side: int) -> Display:
        return choose_display(self.run.domain.shape, side)


def load_section(name: str) -> type[Section]:
    section: type[Section] = pkgutil.resolve_name(f"gen_testing.reports.sections.{name}")
    return section
