"""The candidates and votes of one or more runs, as one body.

Identical images are judged once: a vote belongs to an image, and is written to every run that
holds it. `Annotations` follows what other processes commit, such as `generate` or an import.

Agreements are field photos that are no candidates. A sample draws from them too, and they are
judged in the same way, but they are never among `candidates`.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import reduce

from gen_testing.errors import InputError
from gen_testing.runs import votes as vote_queries
from gen_testing.runs.agreements import FieldAgreement, read_agreements
from gen_testing.runs.examples import read_examples
from gen_testing.runs.run import Candidate, Run, reading_runs
from gen_testing.runs.schema import upgrade
from gen_testing.runs.votes import Item, Vote
from gen_testing.utils import class_names
from gen_testing.utils.paths import PathLike
from gen_testing.validation.verdicts import count_answers_wanted, decide_outcome, find_majority
from gen_testing.validation.votes import name_other_label

DEFAULT_VALIDATORS = 2


@dataclass
class _RunState:
    """What has been read of one run so far."""

    checks: dict[str, int]  # the class of each attention check, by its image
    blocks: dict[int, list[Candidate]] = field(default_factory=dict)
    agreements: list[FieldAgreement] = field(default_factory=list)
    images: set[str] = field(default_factory=set)  # of the candidates and the agreements
    sample: dict[str, float] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)
    validators: int | None = None
    last_vote: int = 0
    data_version: int | None = None

    def holds(self, item: Item) -> bool:
        return item.image in (self.images if item.repeat is None else self.checks)


class Annotations:
    """The votes on the candidates of runs that have the same classes and image size.

    Attributes:
        asked: The images that are to be judged.
        changed: The items that have changed since the queue last cleared this set.
        is_rehearsal: If set, changes to the sample, the number of validators and the exclusions
            stay in memory, so that the real study starts as if there had been none.
        other_labels: The name of each prediction outside the classes, by the answer that stands
            for it.
        revision: Rises when a run may have gained candidates or examples.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = list(runs)
        self.names = self.runs[0].settings.readable_names
        self.data_names = self.runs[0].settings.names
        self.searched_classes = {label for run in self.runs for label in run.settings.labels}
        self.other_labels: dict[int, str] = {}
        self.is_rehearsal = False
        self.revision = 0
        self.validators = DEFAULT_VALIDATORS
        self.excluded: set[str] = set()
        self.asked: set[str] = set()
        self.changed: set[Item] = set()
        self._states = {
            run: _RunState({row.image: row.label for row in read_examples(run.store, "check")})
            for run in self.runs
        }
        self._other_answers: dict[str, int] = {}  # by the model's own name for the label
        self._latest: dict[Item, dict[tuple[str, str], Vote]] = defaultdict(dict)
        # Every vote by its time, where a validator has undone or replaced an answer.
        self._histories: dict[tuple[Item, str, str], dict[float, Vote]] = {}
        self.refresh()

    @property
    def candidates(self) -> Iterator[Candidate]:
        """Those of all runs, as of the last `refresh`."""
        for state in self._states.values():
            for candidates in state.blocks.values():
                yield from candidates

    @property
    def agreements(self) -> Iterator[FieldAgreement]:
        """Those of all runs that a sample can draw."""
        for state in self._states.values():
            yield from state.agreements

    @property
    def sampled_agreements(self) -> Iterator[FieldAgreement]:
        for state in self._states.values():
            yield from (agreement for agreement in state.agreements if agreement.id in state.sample)

    @property
    def images_by_id(self) -> dict[str, str]:
        """The image of every candidate and every agreement."""
        images = {candidate.id: candidate.image_key for candidate in self.candidates}
        return images | {agreement.id: agreement.image_key for agreement in self.agreements}

    @property
    def checks(self) -> dict[str, int]:
        """The class of each stored attention check, also of those that must not be shown."""
        states = self._states.values()
        return {image: label for state in states for image, label in state.checks.items()}

    @property
    def is_sample(self) -> bool:
        states = self._states.values()
        return any(state.sample and not state.images <= self.asked for state in states)

    def get_agreements(self, run: Run) -> list[FieldAgreement]:
        return self._states[run].agreements

    def get_sample(self, run: Run) -> dict[str, float]:
        """Return the probability of each sampled image, by id. Empty if all are judged."""
        return self._states[run].sample

    def is_selected(self, candidate: Candidate) -> bool:
        """Whether it is in its run's sample, or the run has none."""
        sample = self.get_sample(candidate.run)
        return not sample or candidate.id in sample

    def list_holders(self, item: Item) -> list[Run]:
        return [run for run, state in self._states.items() if state.holds(item)]

    def read_png(self, item: Item) -> bytes:
        return self.list_holders(item)[0].png(item.image)

    def iter_votes(self) -> Iterator[Vote]:
        """Yield all standing votes: those that are not undone or replaced."""
        for votes in self._latest.values():
            yield from (vote for vote in votes.values() if vote.answer is not None)

    def iter_undos(self) -> Iterator[Vote]:
        """Yield the votes that took an answer back which has not been given again."""
        for votes in self._latest.values():
            yield from (vote for vote in votes.values() if vote.answer is None)

    def get_vote(self, item: Item, who: str, origin: str) -> Vote | None:
        vote = self._latest.get(item, {}).get((who, origin))
        return vote if vote and vote.answer is not None else None

    def get_votes(self, item: Item, origin: str) -> list[Vote]:
        """Return the standing votes, also those of excluded validators."""
        latest = self._latest.get(item, {}).values()
        return [vote for vote in latest if vote.origin == origin and vote.answer is not None]

    def get_counted_votes(self, image: str, origin: str) -> list[Vote]:
        votes = self.get_votes(Item(image), origin)
        return [vote for vote in votes if vote.who not in self.excluded]

    def get_answers(self, image: str, origin: str) -> list[int]:
        votes = self.get_counted_votes(image, origin)
        return [vote.answer for vote in votes if vote.answer is not None]

    def get_first_round(self, image: str, origin: str) -> list[Vote]:
        """Return the votes before adjudication. A later one replaces an excluded validator's."""
        votes = sorted(self.get_counted_votes(image, origin), key=self.answer_order)
        return [v for place, v in enumerate(votes) if v.round == 1 or place < self.validators]

    def answer_order(self, vote: Vote) -> tuple[int, float]:
        """A sort key: the round, then when the validator first answered on this image."""
        times = self._histories.get((vote.item, vote.who, vote.origin), [vote.at])
        return vote.round, min(times)

    def count_wanted(self, image: str, origin: str) -> int:
        if Item(image) not in self._latest:  # a shortcut for most images of a large run
            return self.validators
        return count_answers_wanted(self.get_answers(image, origin), self.validators)

    def get_majority(self, image: str, origin: str = "person") -> int | None:
        return find_majority(self.get_answers(image, origin), self.validators)

    def get_verdict(self, candidate: Candidate, origin: str = "person") -> str | None:
        """Return one of `OUTCOMES`, or None while too few have answered."""
        answers = self.get_answers(candidate.image_key, origin)
        if not answers:
            return None
        predicted = self.get_predicted_answer(candidate)
        return decide_outcome(answers, self.validators, candidate.label, predicted)

    def get_missed_class(self, agreement: FieldAgreement, origin: str = "person") -> int | None:
        """Return the class that a majority named, if it is not the classifier's."""
        majority = self.get_majority(agreement.image_key, origin)
        is_class = majority is not None and 0 <= majority < len(self.names)
        return majority if is_class and majority not in agreement.answers else None

    def get_predicted_answer(self, candidate: Candidate) -> int | None:
        """Return the answer that agrees with the classifier, or None if it has no name."""
        if candidate.predicted != class_names.UNMAPPED:
            return candidate.predicted
        return self._other_answers.get(candidate.model_label or "")

    def list_other_labels(self) -> dict[int, str]:
        """Return `other_labels`, and those that were chosen while more runs were being judged."""
        chosen = {vote.other_label for vote in self.iter_votes() if vote.other_label}
        return self.other_labels | {vote_queries.encode_other_label(n): n for n in sorted(chosen)}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold one transaction in every run. All is up to date inside it and after it."""
        with ExitStack() as stack:
            # In one order for every process, so that two writers cannot deadlock.
            for run in sorted(self.runs, key=lambda run: run.path.resolve()):
                stack.enter_context(run.store.transaction(write=True))
            self.refresh()
            yield
        for run in self.runs:
            self._read_votes(run)

    def record(self, votes: Iterable[Vote]) -> None:
        """Call within `writing`. An answer after an undo keeps the round of the undone one."""
        for vote in votes:
            at = time.time()
            before = self._latest.get(vote.item, {}).get((vote.who, vote.origin))
            if before:
                vote = _keep_round(before, vote)
                at = max(at, math.nextafter(before.at, math.inf))  # a clock may have been put back
            if vote.answer is None:
                vote = vote._replace(other_label=None)
            for run in self.list_holders(vote.item):
                vote_queries.insert_vote(run.store, vote._replace(at=at))

    def share_votes(self) -> None:
        """Give each run the votes that its images got through another, so it stands alone.

        This also completes a vote that a killed process had stored in only some of the runs.
        """
        if self.is_rehearsal:
            return
        if any(vote.served or vote.options for vote in self._iter_stored_votes()):
            self.upgrade()
        with self.writing():
            if len(self.runs) > 1:
                for run in self.runs:
                    self._copy_votes_to(run)
            self.mark_excluded(self.excluded, True)

    def upgrade(self) -> None:
        """Migrate the runs to the newest format, which can store a vote's order and short list."""
        for run in self.runs:
            upgrade(run.store.db)

    def set_validators(self, validators: int) -> None:
        with self.writing():
            for run, state in self._states.items():
                state.validators = validators
                if not self.is_rehearsal:
                    vote_queries.write_validator_count(run.store, validators)
        self.refresh(force=True)

    def add_to_sample(self, run: Run, probabilities: dict[str, float]) -> None:
        """Call within `writing`, and force a `refresh` after it."""
        self._states[run].sample |= probabilities
        if not self.is_rehearsal:
            vote_queries.add_to_sample(run.store, probabilities)

    def mark_excluded(self, names: Iterable[str], excluded: bool) -> None:
        """Call within `writing`."""
        keys = {name.casefold() for name in names}
        for run, state in self._states.items():
            state.excluded = state.excluded | keys if excluded else state.excluded - keys
            if not self.is_rehearsal:
                vote_queries.write_excluded(run.store, keys, excluded=excluded)
            state.data_version = None  # our own commits do not move SQLite's data_version

    def refresh(self, *, force: bool = False) -> None:
        """Read what has been committed since the last call."""
        has_new_sample = force
        for run, state in self._states.items():
            version = vote_queries.read_data_version(run.store)
            if version == state.data_version and not force:
                continue
            state.data_version = version
            self.revision += 1
            if not self.is_rehearsal:
                sample = vote_queries.read_sample(run.store)
                has_new_sample |= sample != state.sample
                state.sample = sample
                state.excluded = vote_queries.read_excluded(run.store)
                state.validators = vote_queries.read_validator_count(run.store)
            self._read_blocks(run)
            self._read_agreements(run)
            self._read_votes(run)

        states = self._states.values()
        validators = max(state.validators or 0 for state in states) or DEFAULT_VALIDATORS
        excluded = {name for state in states for name in state.excluded}
        if has_new_sample or validators != self.validators or excluded != self.excluded:
            self.validators = validators
            self.excluded = excluded
            self.asked = {c.image_key for c in self.candidates if self.is_selected(c)}
            self.asked.update(agreement.image_key for agreement in self.sampled_agreements)
            self.changed.update(Item(image) for state in states for image in state.images)

    def _read_blocks(self, run: Run) -> None:
        state = self._states[run]
        for number, candidates in run.read_blocks().items():
            if state.blocks.get(number) is candidates:
                continue
            state.blocks[number] = candidates
            for candidate in candidates:
                self.searched_classes.add(candidate.label)
                state.images.add(candidate.image_key)
                self.changed.add(Item(candidate.image_key))
                if not state.sample or candidate.id in state.sample:
                    self.asked.add(candidate.image_key)
                if candidate.model_label and candidate.predicted == class_names.UNMAPPED:
                    self._add_other_label(candidate.model_label)

    def _read_agreements(self, run: Run) -> None:
        state = self._states[run]
        state.agreements = read_agreements(run.store)
        for agreement in state.agreements:
            state.images.add(agreement.image_key)
            if agreement.predicted != class_names.UNMAPPED:
                self.searched_classes.add(agreement.predicted)

    def _add_other_label(self, model_label: str) -> None:
        """Name a prediction outside the classes as validators will see it."""
        if model_label in self._other_answers:
            return
        name = name_other_label(
            model_label, set(map(class_names.normalize_name, self.names + self.data_names))
        )
        answer = vote_queries.encode_other_label(name)
        self._other_answers[model_label] = answer
        labels = self.other_labels | {answer: name}
        by_name = sorted(labels.items(), key=lambda pair: (pair[1].casefold(), pair[1]))
        self.other_labels = dict(by_name)

    def _read_votes(self, run: Run) -> None:
        state = self._states[run]
        revised = set()
        for number, vote in vote_queries.read_votes(run.store, after=state.last_vote):
            state.last_vote = number
            known = self._latest[vote.item].setdefault((vote.who, vote.origin), vote)
            if known.at != vote.at:
                key = (vote.item, vote.who, vote.origin)
                self._histories.setdefault(key, {known.at: known}).setdefault(vote.at, vote)
                revised.add(key)
            self.changed.add(vote.item)
        # The rule is applied on reading too, since stored runs may hold votes that break it.
        for item, who, origin in revised:
            history = self._histories[item, who, origin]
            votes = [history[at] for at in sorted(history)]
            self._latest[item][who, origin] = reduce(_keep_round, votes)

    def _iter_stored_votes(self) -> Iterator[Vote]:
        """Yield every vote as it is stored, undone and replaced ones included."""
        for item, votes in self._latest.items():
            for key, vote in votes.items():
                yield from self._histories.get((item, *key), {vote.at: vote}).values()

    def _copy_votes_to(self, run: Run) -> None:
        own = {vote for _, vote in vote_queries.read_votes(run.store, after=0)}
        for vote in self._iter_stored_votes():
            if self._states[run].holds(vote.item) and vote not in own:
                vote_queries.insert_vote(run.store, vote)


def _keep_round(before: Vote, vote: Vote) -> Vote:
    """An undo, and the answer after it, are in the round of the answer that was undone."""
    return vote._replace(round=before.round) if None in (before.answer, vote.answer) else vote


def read_verdicts(run: Run) -> dict[str, str]:
    """Return people's verdict on each candidate that has one, by its id."""
    if not vote_queries.has_votes(run.store):
        return {}
    annotations = Annotations([run])
    verdicts = {c.id: annotations.get_verdict(c) for c in annotations.candidates}
    return {name: verdict for name, verdict in verdicts.items() if verdict}


@contextmanager
def open_annotations(folders: Iterable[PathLike]) -> Iterator[Annotations]:
    """Open runs that can be judged together."""
    with reading_runs(folders) as runs:
        for run in runs[1:]:
            if run.domain != runs[0].domain:
                raise InputError(
                    f"{runs[0].path} and {run.path} differ in their class names or image "
                    "size, so they cannot be judged together. Take them one at a time."
                )
        yield Annotations(runs)
