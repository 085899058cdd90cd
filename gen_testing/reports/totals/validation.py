"""The figures that come from votes: verdicts, costs per valid input, and agreement."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from gen_testing.probes.field import FIELD_PROBE
from gen_testing.reports.counts import Arm
from gen_testing.reports.figures import Figures, Inline
from gen_testing.reports.verdicts import Basis, JudgedArm, Verdicts
from gen_testing.reports.wording import format_metric, format_number, format_schedule
from gen_testing.stats.costs import Bootstrap, Costs
from gen_testing.utils.formatting import format_count
from gen_testing.validation.agreement import compute_agreement
from gen_testing.validation.verdicts import OUTCOMES
from gen_testing.validation.votes import UNSURE

_CONTROL = "random"
_WEAKEST_FIRST: tuple[Basis, ...] = ("bound", "sample", "complete")
_SIGNS = {"sample": "≈ ", "bound": "≤ "}
_BASIS_NOTES = {
    None: "",
    "complete": "Every candidate is judged.",
    "sample": "Only a random sample is judged, and costs marked ≈ are estimated from it.",
    "bound": "Some candidates are not judged and count as not valid, so costs marked ≤ can fall.",
}
_ORIGINS = {
    "person": "people's votes",
    "model": "model-labelled votes",
    "simulated": "simulated votes",
}


class Judged(Figures, Costs):
    """The verdicts on some candidates, and what a valid one cost."""

    validated: int = 0
    answers: int = 0
    recognisable: int | None = None
    valid: int | None = None
    classifier_right: int | None = None
    relabelled: int | None = None
    unrecognisable: int | None = None
    disputed: int | None = None
    basis: Basis | None = None

    def format_seeds_per_valid(self, seeds: int, noun: str = "seed") -> str:
        if self.basis is None:
            return "not judged"
        if self.seeds_per_valid is not None:
            return _SIGNS.get(self.basis, "") + format_number(self.seeds_per_valid)
        if self.basis == "complete":
            return f"none in {format_count(seeds, noun)}"
        return f"none in {self.validated:,} judged"

    def describe_basis(self) -> str:
        return _BASIS_NOTES[self.basis]


class Agreement(Figures):
    agreement_images: int
    raw_agreement: float | None
    cohen_kappa: float | None
    fleiss_kappa: float | None
    krippendorff_alpha: float | None
    validator_pairs: list[dict[str, Any]]

    def describe(self) -> str:
        return (
            f"Agreement: raw {format_metric(self.raw_agreement)}, "
            f"Cohen's κ {format_metric(self.cohen_kappa)}, "
            f"Krippendorff's α {format_metric(self.krippendorff_alpha)}."
        )


class Guessing(Figures):
    """How many valid verdicts may be guesses, among the candidates that had a short list."""

    judged: int
    options: float
    valid: int
    on_fillers: int
    guessed: float
    valid_less_guessed: float

    def describe(self) -> str:
        return (
            f"{format_count(self.judged, 'candidate')} had a short list of about "
            f"{self.options:.0f} classes to choose from, where a guess can hit the right one. "
            f"For {self.on_fillers:,} the majority named a class that only filled the list. "
            f"So guessing may explain {format_number(self.guessed)} of their {self.valid:,} "
            f"valid ones, which leaves {format_number(self.valid_less_guessed)}. The other figures "
            "are not corrected. “None of these” can also mean a class that was not listed."
        )


class BreakdownRow(Figures):
    by: str
    group: str
    probe: str | None
    seeds: int
    candidates: int
    judged: Annotated[Judged, Inline()]


class Comparison(Figures):
    """The valid inputs per 1,000 shared seeds of one arm, minus those of another."""

    first: int  # an index of `arms`
    second: int
    seeds: int
    difference: float
    interval: list[float]


class Votes(Figures):
    """What the votes say of the whole report."""

    vote_origin: str | None = None
    valid_images: int | None = None
    answers_wanted: int | None = None
    uncounted_votes: dict[str, int] = Field(default_factory=dict)
    validators: list[dict[str, Any]] = Field(default_factory=list)
    short_list: Guessing | None = None
    breakdown: list[BreakdownRow] = Field(default_factory=list)
    comparisons: list[Comparison] = Field(default_factory=list)

    def describe_origin(self) -> str:
        if self.vote_origin is None:
            return (
                "No votes are counted yet. A candidate fooled the classifier, but it may show "
                "another class, or nothing."
            )
        text = f"Only {_ORIGINS[self.vote_origin]} are counted."
        for other, count in self.uncounted_votes.items():
            text += f" Left out: {_ORIGINS[other]} ({count:,})."
        return text if self.vote_origin == "person" else f"{text} These verdicts are not people's."

    def describe_valid(self, total: Judged) -> str:
        """Return what follows the number of valid inputs. Only people can confirm a fault."""
        valid = total.valid or 0
        noun = "fault" if self.vote_origin == "person" else "valid input"
        text = f"{noun}{'' if valid == 1 else 's'} among {total.validated:,} judged"
        different = self.valid_images or 0
        if different < valid:  # arms can find the same image, and each counts it
            text += f" ({format_count(different, 'different image')})"
        return text

    def list_warnings(self) -> list[str]:
        return [
            f"{record['name']} failed {record['checks'] - record['checks_passed']} of "
            f"{format_count(record['checks'], 'attention check')}, and still counts. To exclude "
            "them, use the lead's view of `gen-testing annotate`."
            for record in self.validators
            if record["inattentive"] and not record["excluded"]
        ]


class _Group(NamedTuple):
    """The key of a row of the breakdown."""

    by: str
    name: str
    probe: str | None = None
    label: int | None = None


class Validation:
    """Computes these figures for any arms, all under one resampling."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._verdicts = verdicts
        self._searched = self._select(list(verdicts.arms))
        self._bootstrap = Bootstrap([judged.data for judged in verdicts.arms.values()])

    def count_verdicts(self, arms: Sequence[Arm]) -> Judged:
        return self._count(self._select(arms))

    def measure_agreement(self, arms: Sequence[Arm]) -> Agreement:
        """Measure it before adjudication, and with identical images counted once."""
        ordered = sorted(self._select(arms), key=lambda judged: judged.arm.sort_key)
        images = {image: votes for judged in ordered for image, votes in judged.first_round.items()}
        names: dict[str, str] = {}  # the first spelling of each validator's name
        ratings = (
            {names.setdefault(vote.who, vote.validator): vote.answer for vote in votes}
            for votes in images.values()
        )
        return Agreement(**compute_agreement(ratings))

    def summarize_votes(self) -> Votes:
        verdicts = self._verdicts
        if verdicts.origin is None:
            return Votes()
        candidates = (candidate for arm in verdicts.arms for candidate in arm.candidates)
        return Votes(
            vote_origin=verdicts.origin,
            valid_images=len({c.image_key for c in candidates if verdicts.is_valid(c)}),
            answers_wanted=verdicts.answers_wanted,
            uncounted_votes=verdicts.uncounted,
            validators=verdicts.validators,
            short_list=_estimate_guessing(self._searched),
            breakdown=list(self._iter_breakdown()),
            comparisons=list(self._iter_comparisons()),
        )

    def _select(self, arms: Sequence[Arm]) -> list[JudgedArm]:
        """Return those that have searched any seed. Without votes there are none."""
        judged = self._verdicts.arms
        return [judged[arm] for arm in arms if arm in judged and arm.counts.seeds]

    def _count(self, arms: Sequence[JudgedArm], label: int | None = None) -> Judged:
        counts: Counter[str | None] = Counter()
        answers = 0
        for judged in arms:
            for candidate, outcome in zip(judged.arm.candidates, judged.outcomes, strict=True):
                if label in (None, candidate.label):
                    counts[outcome] += 1
                    answers += len(judged.votes[candidate.image_key])
        unjudged = counts.pop(None, 0)
        if not arms or (unjudged and not counts):
            return Judged(answers=answers)
        bases = {judged.basis for judged in arms} if unjudged else {"complete"}
        ordered = sorted(arms, key=lambda judged: judged.arm.sort_key)
        by_outcome: dict[str, Any] = {outcome: counts[outcome] for outcome in OUTCOMES}
        return Judged(
            **dict(self._bootstrap.costs([judged.data for judged in ordered], label)),
            **by_outcome,
            validated=counts.total(),
            answers=answers,
            recognisable=counts["valid"] + counts["classifier_right"] + counts["relabelled"],
            basis=next(basis for basis in _WEAKEST_FIRST if basis in bases),
        )

    def _iter_breakdown(self) -> Iterator[BreakdownRow]:
        groups: dict[_Group, list[JudgedArm]] = defaultdict(list)
        for judged in self._searched:
            probe = judged.arm.stored.probe
            groups[_Group("probe", probe, probe)].append(judged)
        groups |= _group_within_probes(self._searched, "schedule")
        groups |= _group_within_probes(self._searched, "psi")
        # A field photo's class may be only the referee's guess.
        for judged in (each for each in self._searched if each.arm.stored.probe != FIELD_PROBE):
            run = judged.arm.run
            for label in run.settings.labels:
                groups[_Group("class", run.class_names[label], label=label)].append(judged)

        for group, arms in groups.items():
            seeds = [judged.data.trials.label for judged in arms]
            candidates = [judged.data.candidates.label for judged in arms]
            if group.label is not None:
                seeds = [labels[labels == group.label] for labels in seeds]
                candidates = [labels[labels == group.label] for labels in candidates]
            yield BreakdownRow(
                by=group.by,
                group=group.name,
                probe=group.probe,
                seeds=sum(map(len, seeds)),
                candidates=sum(map(len, candidates)),
                judged=self._count(arms, group.label),
            )

    def _iter_comparisons(self) -> Iterator[Comparison]:
        """Compare every two arms that drew the same images, and are judged fully or by lot."""
        ready = [
            (index, judged)
            for index, judged in enumerate(self._verdicts.arms.values())
            if judged.arm.counts.seeds and judged.basis != "bound"
        ]
        for (first, a), (second, b) in combinations(ready, 2):
            if _seed_source_key(a.arm) != _seed_source_key(b.arm):
                continue
            if b.arm.sort_key < a.arm.sort_key:
                opposite = self._bootstrap.difference(b.data, a.data)
                difference = opposite.reverse() if opposite else None
            else:
                difference = self._bootstrap.difference(a.data, b.data)
            if difference:
                yield Comparison(first=first, second=second, **difference._asdict())


def _group_within_probes(arms: Sequence[JudgedArm], by: str) -> dict[_Group, list[JudgedArm]]:
    """Group by "schedule" or by "psi" within each probe, since probes differ far more.

    Only the probes that have several groups are kept, or all if none has. The control is left out
    if there is another probe.
    """
    probes: dict[str, dict[str, list[JudgedArm]]] = defaultdict(lambda: defaultdict(list))
    for judged in [judged for judged in arms if judged.arm.stored.probe != _CONTROL] or arms:
        stored = judged.arm.stored
        if by == "schedule":
            probes[stored.probe][stored.schedule].append(judged)
        elif stored.psi is not None:
            probes[stored.probe][format_schedule(stored.psi)].append(judged)
    compared = {probe: groups for probe, groups in probes.items() if len(groups) > 1}
    return {
        _Group(by, name, probe): members
        for probe, groups in (compared or probes).items()
        for name, members in groups.items()
    }


def _estimate_guessing(arms: Sequence[JudgedArm]) -> Guessing | None:
    """Guesses land on a class that only fills a short list as often as on the seed's."""
    sizes = []
    outcomes: Counter[str] = Counter()
    guessed = 0.0
    for judged in arms:
        classes = range(len(judged.arm.run.class_names))
        for candidate, outcome in zip(judged.arm.candidates, judged.outcomes, strict=True):
            votes = judged.votes[candidate.image_key]
            options = next((vote.options for vote in votes if vote.options), None)
            if not outcome or not options:
                continue
            sizes.append(len(options))
            outcomes[outcome] += 1
            # A model's label outside the classes may look unlike them, and draw fewer guesses.
            answers = Counter(vote.answer for vote in votes if vote.answer != UNSURE)
            if outcome == "relabelled" and answers.most_common(1)[0][0] in classes:
                listed = {option for option in options if option in classes}
                fillers = listed - {candidate.label, candidate.predicted}
                guessed += 1 / max(len(fillers), 1)
    if not sizes:
        return None
    guessed = min(guessed, outcomes["valid"])
    return Guessing(
        judged=len(sizes),
        options=sum(sizes) / len(sizes),
        valid=outcomes["valid"],
        on_fillers=outcomes["relabelled"],
        guessed=guessed,
        valid_less_guessed=outcomes["valid"] - guessed,
    )


def _seed_source_key(arm: Arm) -> tuple[str, list[int]]:
    return arm.run.models["generator"]["sha256"], arm.run.settings.labels
