"""Where a classifier is weak: the confirmed weaknesses, then the largest groups of finds."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gen_testing.reports.counts import Pair
from gen_testing.reports.figures import ClassIndex, Figures, Inline
from gen_testing.reports.gallery import Item, RunCards
from gen_testing.reports.sections.base import THUMBNAILS, Section
from gen_testing.reports.verdicts import VALID_BY
from gen_testing.runs.run import Candidate
from gen_testing.runs.sample_queries import StoredSample
from gen_testing.sources.recipe import Seed
from gen_testing.utils.formatting import format_count, format_percent
from gen_testing.weaknesses import confirming
from gen_testing.weaknesses.attributes import Values
from gen_testing.weaknesses.sample import Sample, Slice, select_images
from gen_testing.weaknesses.wording import choose_noun, describe_measurement, describe_weakness

_GROUPS = 8
_EXAMPLES = 8
_TYPICAL = 5
_IN_TERMINAL = 3
_COMPARED = 200  # finds of a group, among which the most typical are chosen
_SIDE = 10  # appearance is the image at this size: its shape and tone, not its texture


class PairFinds(Figures):
    """The finds of one class that got one answer, counted once for each seed."""

    label: ClassIndex
    predicted: int
    predicted_name: str
    images: int
    valid: int | None
    estimated_valid: int | None
    typical: list[str]


class Group(Figures):
    """Finds that belong together. Unless `confirmed`, the rates are finds for each seed."""

    pair: Annotated[PairFinds, Inline()]
    name: str
    description: str
    confirmed: bool
    conditions: list[str]
    rate: float
    base_rate: float
    finds: list[str]


class Example(Figures):
    """An error of the unbiased sample."""

    image: str
    label: ClassIndex
    predicted: int


class RealCheck(Figures):
    rate: float
    rate_interval: list[float]
    base_rate: float
    sample_images: int
    sample_errors: int
    holds: bool | None


class Confirmed(Group):
    """A weakness of the unbiased sample. `pair` is the commonest among its finds."""

    rate_interval: list[float]
    sample_images: int
    sample_errors: int
    base: str
    is_of_field: bool
    remark: str  # on which photos count, and who says that they are errors
    only_class: int | None
    only_predicted: int | None
    attributes: list[dict[str, Any]]
    contents: list[dict[str, Any]]
    errors_explained: int
    similar: list[str]
    examples: list[Example]
    on_real_images: RealCheck | None

    def describe_real_check(self) -> str:
        real = self.on_real_images
        if not real:
            return ""
        verdict = {
            True: "It holds on real images",
            False: "It does not hold on real images",
            None: "The real images cannot tell",
        }[real.holds]
        return (
            f"{verdict}: {real.sample_errors:,} of {real.sample_images:,} "
            f"({format_percent(real.rate)}), against {format_percent(real.base_rate)} of all."
        )


class Weaknesses(Section):
    key = "weaknesses"
    template = "sections/weaknesses.html"

    @property
    def figures(self) -> list[Group]:
        return [*self.confirmed, *self.groups]

    @cached_property
    def confirmed(self) -> list[Confirmed]:
        samples = [stored for section in self.report.sections for stored in section.samples]
        weaknesses = confirming.find_weaknesses([stored.sample for stored in samples])
        described = [self._describe(weakness, samples[weakness.origin]) for weakness in weaknesses]
        return sorted(described, key=_sort_key)

    @cached_property
    def groups(self) -> list[Group]:
        """The pairs of class and answer with the most seeds. A search chose their images."""
        pairs = defaultdict(list)
        for find in self._finds:
            pairs[Pair.of(find)].append(find)
        sizes = {pair: len({find.seed for find in finds}) for pair, finds in pairs.items()}
        repeated = sorted(pair for pair in pairs if sizes[pair] > 1)
        largest = heapq.nlargest(_GROUPS, repeated, key=sizes.__getitem__)
        return [self._describe_group(pairs[pair], sum(sizes.values())) for pair in largest]

    @cached_property
    def _finds(self) -> list[Candidate]:
        """The probes' candidates that may be faults, with each image of a class once."""
        finds: dict[tuple[int, str], Candidate] = {}
        for candidate in filter(self._may_be_fault, self.run.search_candidates):
            finds.setdefault((candidate.label, candidate.image_key), candidate)
        return list(finds.values())

    @cached_property
    def _attributes(self) -> Values:
        return self.report.source.measure_attributes(self._finds)

    @cached_property
    def _by_id(self) -> dict[str, Candidate]:
        return {find.id: find for find in [*self._finds, *self.run.field_candidates]}

    def _may_be_fault(self, candidate: Candidate) -> bool:
        if self.verdicts.get(candidate):
            return self.verdicts.is_valid(candidate)
        return not self.run.has_referee or candidate.is_estimated_valid

    def _describe(self, weakness: confirming.Weakness, stored: StoredSample) -> Confirmed:
        sample = stored.sample
        finds = self._select_finds(weakness.part, sample)
        rows = np.flatnonzero(sample.select_errors(weakness.part)).tolist()
        errors = {row: self._read_pair(stored, row) for row in rows}
        pairs = Counter(list(map(Pair.of, finds)) or errors.values())
        ((pair, _),) = pairs.most_common(1)
        of_pair = [find for find in finds if Pair.of(find) == pair]
        if sample.is_field is not None:
            rows = sorted(rows, key=sample.is_field.__getitem__, reverse=True)
        examples = [
            Example(image=image, label=errors[row].label, predicted=errors[row].predicted)
            for row in rows
            if (image := stored.images[row])
        ]
        noun = stored.noun or choose_noun(self.run.class_names, self.report.source.noun)
        return Confirmed(
            **describe_weakness(weakness, self.run.class_names, noun, stored.remark),
            is_of_field=sample.has_field,
            remark=stored.remark,
            pair=self._count(pair, self._take_one_per_seed(of_pair)),
            finds=[find.id for find in finds],
            examples=examples[:_EXAMPLES],
            on_real_images=self._check_on_real(weakness.part),
        )

    def _read_pair(self, stored: StoredSample, row: int) -> Pair:
        predicted = int(stored.sample.predicted[row])
        answer = self.run.name_answer(predicted, stored.images[row])
        return Pair(int(stored.sample.labels[row]), predicted, answer)

    def _select_finds(self, part: Slice, sample: Sample) -> list[Candidate]:
        if sample.is_field is not None:
            numbers = set(sample.numbers[sample.select_errors(part)].tolist())
            return [find for find in self.run.field_candidates if find.number in numbers]
        if part.content:
            numbers = set(sample.numbers[sample.select(part)].tolist())
            return [find for find in self._finds if find.number in numbers]
        labels = np.array([find.label for find in self._finds], np.int64)
        needs_ranks = part.tails and self._finds
        ranks = sample.rank(labels, self._attributes) if needs_ranks else sample.attributes[:0]
        return [
            find
            for find in compress(self._finds, select_images(part, labels, ranks))
            if part.predicted in (None, find.predicted)
            and (part.condition is None or part.condition in dict(find.conditions))
        ]

    def _check_on_real(self, part: Slice) -> RealCheck | None:
        for section in self.report.sections:
            if section.real_sample:
                measured = confirming.measure_slice(section.real_sample.one_per_unit(), part)
                return RealCheck(**describe_measurement(measured), holds=confirming.holds(measured))
        return None

    def _describe_group(self, finds: Sequence[Candidate], all_finds: int) -> Group:
        names = self.run.class_names
        label = finds[0].label
        members = self._sort_by_look(self._take_one_per_seed(finds))
        name = f"{names[label]} read as {finds[0].predicted_name}"
        seeds = max(self.run.seeds_searched, 1)
        return Group(
            pair=self._count(Pair.of(finds[0]), members),
            name=name,
            description=f"{name}: {format_count(len(members), 'seed')} with such a find.",
            confirmed=False,
            conditions=sorted(set.intersection(*(set(dict(m.conditions)) for m in members))),
            rate=min(len(members) / max(self.report.source.count_seeds(label), 1), 1),
            base_rate=min(all_finds / seeds / (len(names) - 1), 1),
            finds=[find.id for find in finds],
        )

    def _count(self, pair: Pair, members: Sequence[Candidate]) -> PairFinds:
        return PairFinds(
            label=pair.label,
            predicted=pair.predicted,
            predicted_name=pair.answer,
            images=len(members),
            valid=self.verdicts.count_valid(members),
            estimated_valid=self.run.count_estimated_valid(members),
            typical=[member.id for member in members[:_TYPICAL]],
        )

    def _take_one_per_seed(self, finds: Sequence[Candidate]) -> list[Candidate]:
        """Several arms can find the same error in one seed. A valid find stands for it, if any."""
        chosen: dict[Seed, Candidate] = {}
        for find in sorted(finds, key=lambda find: not self.verdicts.is_valid(find)):
            chosen.setdefault(find.seed, find)
        return list(chosen.values())

    def _sort_by_look(self, finds: list[Candidate]) -> list[Candidate]:
        """Put first the finds that look most like their mean."""
        looks = np.stack([_shrink(find.image) for find in finds[:_COMPARED]])
        gaps = np.square(looks - looks.mean(axis=0)).sum(axis=1)
        return [finds[row] for row in gaps.argsort(kind="stable")] + finds[_COMPARED:]

    @property
    def has_finds(self) -> bool:
        return bool(self._finds)

    def describe_status(self, group: Group) -> str:
        """Say how many finds of a group are valid by votes, and how many only by estimate."""
        valid = group.pair.valid or 0
        rest = group.pair.images - valid
        phrases = []
        if valid and self.verdicts.origin:
            phrases.append(f"{valid:,} {VALID_BY[self.verdicts.origin]}")
        if rest:
            phrases.append(
                f"{rest:,} {'estimated valid' if self.run.has_referee else 'not judged'}"
            )
        return " and ".join(phrases)

    def list_thumbnails(self, group: Group) -> list[str]:
        """Errors of the sample go first, since no search has changed them."""
        examples = group.examples if isinstance(group, Confirmed) else []
        ids = dict.fromkeys([*group.pair.typical, *group.finds[:THUMBNAILS]])
        images = [example.image for example in examples]
        images += [self._by_id[name].image_key for name in ids]
        return list(dict.fromkeys(images))[:THUMBNAILS]

    @property
    def _in_summary(self) -> int:
        """The number of weaknesses that the run's own command prints. A scan has more to say."""
        return 1 if self.run.kind.command == "scan" else _IN_TERMINAL

    def format_lines(self) -> Iterator[str]:
        if len(self.confirmed) > self._in_summary:
            yield f"Confirmed weaknesses, the first of {len(self.confirmed)}:"
        elif self.confirmed:
            yield "Confirmed weaknesses:"
        yield from map(_format_weakness, self.confirmed[: self._in_summary])

    def format_details(self) -> Iterator[str]:
        yield from map(_format_weakness, self.confirmed[self._in_summary : _IN_TERMINAL])
        if any(weakness.is_of_field for weakness in self.confirmed[:_IN_TERMINAL]):
            yield "These rates are from the half of the photos that did not choose the weaknesses."
        largest = [f"{group.name} ({group.pair.images:,})" for group in self.groups[:_IN_TERMINAL]]
        if largest:
            yield f"The largest groups of finds: {'; '.join(largest)}."

    def list_highlights(self) -> Iterator[Candidate]:
        typical = (group.pair.typical for group in self.figures)
        yield from (self._by_id[ids[0]] for ids in typical if ids)
        yield from {find.label: find for find in reversed(self._finds)}.values()

    def add_cards(self, cards: RunCards) -> None:
        """Give each group a filter, which also selects its errors in the sample."""
        number = self.run.number
        prefix = f"{self.run.name}: " if self.run.runs_in_report > 1 else ""
        with_cards = {find.image_key for find in self.run.field_candidates}
        for place, group in enumerate(self.figures):
            text = prefix + group.name
            tag = cards.gallery.tag("weakness", f"{number}-{place}", text, (number, place))
            cards.linked.update(group.pair.typical)
            for name in group.finds:
                cards.tags[name].append(tag)
            for error in group.examples if isinstance(group, Confirmed) else []:
                if error.image not in with_cards:
                    self._get_card(cards, error).tags.append(tag)

    def _get_card(self, cards: RunCards, error: Example) -> Item:
        if error.image in cards.errors_by_image:
            return cards.errors_by_image[error.image]
        answer = self.run.name_answer(error.predicted, error.image)
        caption = self.report.source.sample_name
        return cards.add_error(error.image, error.image, error.label, answer, "sample", caption)


def _format_weakness(weakness: Confirmed) -> str:
    return f"  {weakness.description} {weakness.describe_real_check()}".rstrip()


def _sort_key(weakness: Confirmed) -> tuple[bool, bool, bool]:
    """Real errors lead: the field's, and then those of untouched photos.

    In the field the contents come first, since the classes have their own table.
    """
    is_of_field = weakness.is_of_field
    return not is_of_field, is_of_field and not weakness.contents, bool(weakness.conditions)


def _shrink(image: Image.Image) -> NDArray[np.float32]:
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32).ravel()
