"""Read runs for a report, and count what each arm did.

Runs can overlap. A seed that several hold counts in one of them, and is hidden in the others.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import computed_field

from gen_testing.config.resolving import list_arms
from gen_testing.config.result_settings import arm_result_settings
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.reports.figures import Figures, ratio
from gen_testing.reports.wording import format_number
from gen_testing.runs import report_queries
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.run import Candidate, Run, StoredArm
from gen_testing.runs.store import Store
from gen_testing.stats.costs import Trials
from gen_testing.utils.class_names import class_name
from gen_testing.utils.formatting import format_count
from gen_testing.utils.paths import name_apart


class Pair(NamedTuple):
    """A class, and a wrong answer. Outside the classes, only its name tells the answers apart."""

    label: int
    predicted: int
    answer: str

    @classmethod
    def of(cls, candidate: Candidate) -> "Pair":
        return cls(candidate.label, candidate.predicted, candidate.predicted_name)


class Counts(Figures):
    """The funnel from seeds to candidates, and what the search cost."""

    seeds: int = 0
    accepted: int = 0
    salvaged: int = 0
    renders: int = 0
    nudges: int = 0
    flips: int = 0
    failed_ssim: int = 0
    failed_l2: int = 0
    failed_referee: int = 0
    candidates: int = 0
    seconds: float = 0.0
    repeated_seeds: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def seeds_per_candidate(self) -> float | None:
        return ratio(self.seeds, self.candidates)

    def format_cost(self) -> str:
        """Format the seeds per candidate."""
        if self.repeated_seeds and not self.seeds:
            return "all repeated"
        if not self.candidates:
            return f"none in {format_count(self.seeds, 'seed')}"
        return format_number(self.seeds_per_candidate)


@dataclass(frozen=True, eq=False)
class Arm:
    """One arm of one run, with what it found."""

    run: "CountedRun"
    number: int
    stored: StoredArm
    counts: Counts
    candidates: list[Candidate]

    @cached_property
    def sort_key(self) -> tuple[Path, str]:
        """Random draws go to arms in this order, so the order of the runs changes no interval."""
        return self.run.path.resolve(), self.stored.name

    @cached_property
    def trials(self) -> Trials:
        """They are read block by block, so that votes and a search can be written in between."""
        blocks = [np.empty((0, 3))]
        for block in self.run.block_numbers:
            rows = report_queries.read_block_trials(self.run.store, block, self.number)
            blocks.append(np.array(rows).reshape(-1, 3))
        return Trials(*np.concatenate(blocks).T)


class CountedRun(Run):
    """One of a report's runs, with counts and candidates that were read at the same moment.

    Attributes:
        number: Its place among the report's runs.
        name: As much of its path as tells it from the other runs.
        flip_pairs: The flips by class and answer, whether or not they passed screening.
        counts: The sums over `counted_arms`.
    """

    def __init__(
        self, store: Store, names: Sequence[str], number: int, repeated: Mapping[int, int]
    ) -> None:
        """`names` are those of all runs, and `repeated` has each arm's number of hidden seeds."""
        with store.transaction():
            super().__init__(store)
            self.seeds_searched = store.count_seeds()
            self.block_numbers = list(store.blocks())
            flips = report_queries.count_flip_pairs(store)
            self.repeated_candidates = store.count_candidates() - len(self.candidates)
            self.preflight = store.optional_meta("preflight")
            totals = report_queries.read_arm_totals(store)
        self.flip_pairs: Counter[Pair] = Counter()
        for label, predicted, model_label, count in flips:
            answer = class_name(predicted, self.class_names, model_label)
            self.flip_pairs[Pair(label, predicted, answer)] += count
        self.kind = KINDS[self.settings.workload]
        self.candidate_pairs = Counter(map(Pair.of, self.candidates))
        self.number = number
        self.name = names[number]
        self.runs_in_report = len(names)
        self.counted_arms: list[Arm] = []
        for arm, stored in enumerate(self.arms):
            counts = Counts(**totals[arm], repeated_seeds=repeated.get(arm, 0))
            candidates = [candidate for candidate in self.candidates if candidate.arm == arm]
            self.counted_arms.append(Arm(self, arm, stored, counts, candidates))
        self.counts = sum_counts(self.counted_arms)

    @property
    def has_field(self) -> bool:
        """Whether the run has field photos."""
        return self.settings.has_field

    def is_of_field(self, candidate: Candidate) -> bool:
        return self.has_field and candidate.probe == FIELD_PROBE

    @cached_property
    def field_candidates(self) -> list[Candidate]:
        """The candidates that are field photos, as they were taken."""
        return list(filter(self.is_of_field, self.candidates))

    @cached_property
    def search_candidates(self) -> list[Candidate]:
        """All other candidates, which a probe has made."""
        return [c for c in self.candidates if not self.is_of_field(c)]

    @cached_property
    def search_pairs(self) -> Counter[Pair]:
        """Those candidates by class and answer."""
        return Counter(map(Pair.of, self.search_candidates))

    @property
    def search_flip_pairs(self) -> Counter[Pair]:
        """`flip_pairs` without the field photos."""
        return self.flip_pairs - (self.candidate_pairs - self.search_pairs)

    def count_estimated_valid(self, candidates: Iterable[Candidate]) -> int | None:
        """Count those that the referee accepts. Without a referee, return None."""
        return sum(c.is_estimated_valid for c in candidates) if self.has_referee else None


def count_runs(stores: Sequence[Store]) -> list[CountedRun]:
    names = name_apart([store.folder.resolve() for store in stores])
    repeated = _hide_repeats(stores)
    return [CountedRun(store, names, n, repeated[n]) for n, store in enumerate(stores)]


def sum_counts(arms: Sequence[Arm]) -> Counts:
    sums = {key: sum(getattr(arm.counts, key) for arm in arms) for key in Counts.model_fields}
    return Counts(**sums)


def _hide_repeats(stores: Sequence[Store]) -> list[Counter[int]]:
    """Return how many seeds that hides in each arm of each run. The files do not change.

    A seed repeats if the same search, with the same models and settings, found the same in it.
    """
    holders: dict[str, list[tuple[Store, int]]] = defaultdict(list)
    if len(stores) > 1:
        for store in sorted(stores, key=_precedence_key):
            for arm, search in enumerate(_iter_search_keys(store)):
                holders[search].append((store, arm))
    repeats: dict[Store, list[tuple[int, int, int]]] = defaultdict(list)
    for same_search in (arms for arms in holders.values() if len(arms) > 1):
        seen: set[report_queries.SeedResult] = set()
        for store, arm in same_search:
            results = report_queries.read_seed_results(store, arm)
            repeats[store] += [(arm, label, integer) for label, integer, _ in results & seen]
            seen |= results
    for store, seeds in repeats.items():
        if seeds:
            report_queries.hide_seeds(store, seeds)
    return [Counter(arm for arm, _, _ in repeats[store]) for store in stores]


def _precedence_key(store: Store) -> tuple[int, int, int, Path]:
    """Sort first the run that keeps a repeated seed, whatever the order in which they are named.

    A run with a judged sample goes first, as only there do its verdicts stand for the unjudged.
    """
    answered, sampled, seeds = report_queries.read_run_size(store)
    return -answered, -sampled, -seeds, store.folder.resolve()


def _iter_search_keys(store: Store) -> Iterator[str]:
    """For each arm, yield a text with all the models and settings that decide what it finds."""
    settings = store.settings()
    models = store.meta("models")
    for arm in list_arms(settings):
        roles = ["generator", "classifier"]
        if settings.options(arm.probe).needs_referee or settings.acceptance.by_referee:
            roles.append("referee")
        roles += [role for role in models if role == f"probe {arm.probe}"]
        hashes = [models[role]["sha256"] for role in roles]
        deciding = arm_result_settings(settings, arm.probe, arm.schedule)
        yield json.dumps([hashes, arm, deciding], sort_keys=True)
