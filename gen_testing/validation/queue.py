"""Which image each validator sees next. Not thread-safe: the panel takes turns."""

import hashlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gen_testing.errors import InputError
from gen_testing.runs import analyses
from gen_testing.runs.agreements import read_suspect_ids
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.run import Run
from gen_testing.runs.votes import Item, Vote
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.questions import Questions
from gen_testing.validation.votes import NONE, UNSURE

CHECK_EVERY = 10
_LEASE_SECONDS = 120  # for this long, an image on someone's screen counts as being answered
_GROUP_SIZE = 100


class Turn(NamedTuple):
    item: Item | None  # None if nothing needs this validator now
    previous: Item | None  # what undo would take back
    answered: int
    left: int  # at most: others may get there first


def _hash32(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=4).digest())


def _read_priorities(annotations: Annotations, order: str) -> dict[str, float]:
    """Return a priority for each image that has one. The highest is served first."""
    priorities: dict[str, float] = {}
    for run in annotations.runs:
        if order != "random" and run.candidates:
            for image, value in _read_ranks(run) if order == "rank" else _read_scores(run):
                priorities[image] = max(value, priorities.get(image, value))
            _mix_in_agreements(annotations, run, priorities)
    return priorities


def _mix_in_agreements(annotations: Annotations, run: Run, priorities: dict[str, float]) -> None:
    """Give each agreement a random suspect's priority, or coming last would give it away."""
    suspects = set(read_suspect_ids(run.store).values())
    images = [candidate.image_key for candidate in run.candidates if candidate.id in suspects]
    values = [priorities[image] for image in images if image in priorities]
    if not values:
        return
    for agreement in annotations.get_agreements(run):
        value = values[_hash32(agreement.image_key) % len(values)]
        priorities.setdefault(agreement.image_key, value)


def _read_ranks(run: Run) -> list[tuple[str, float]]:
    result = analyses.read(analyses.place(run.path, analyses.Ranking), analyses.Ranking)
    if result is None:
        raise InputError(f"{run.path} is not ranked. Run `gen-testing rank` on it first.")
    return [(row.image, -place / len(result.ranking)) for place, row in enumerate(result.ranking)]


def _read_scores(run: Run) -> list[tuple[str, float]]:
    scores = [(c.image_key, c.score) for c in run.candidates if c.score is not None]
    if not scores:
        message = f"{run.path} has no referee's scores. Choose another --order."
        if KINDS[run.settings.workload].command == "generate":
            message += " `gen-testing generate` adds them when it resumes a run with a referee."
        raise InputError(message)
    return scores


class Queue:
    """Everyone goes through the same random groups of 100 to 200 images, each in their own order.

    The groups see to it that a study which stops early has verdicts, not single answers. The
    order follows from hashes, so it needs no storing and survives a restart. Under another
    `order` than "random", everyone takes the images by priority instead.

    Images whose answers a validator has undone come before all others, even if other validators
    have settled them meanwhile.
    """

    def __init__(
        self,
        annotations: Annotations,
        origin: str = "person",
        order: str = "random",
        *,
        full_list: bool = False,
    ) -> None:
        self.annotations = annotations
        self.origin = origin
        self.order = order
        self._priorities = _read_priorities(annotations, order)
        self._served = None if order == "random" else order
        self.questions = Questions(annotations, full_list=full_list)
        if self._served or self.questions.has_short_lists:
            annotations.upgrade()
        self._items: dict[str, Item] = {}  # by blind id
        self._indexed_revision: int | None = None  # when `_items` last had every candidate
        self._wanted: dict[str, int] = {}  # by image
        self._groups: list[set[str]] = [set()]
        self._judged: dict[str, dict[str, float]] = defaultdict(dict)  # who -> image -> when
        self._checked: dict[str, dict[Item, float]] = defaultdict(dict)
        self._voters: dict[Item, set[str]] = {}
        self._on_screen: dict[str, tuple[Item, float]] = {}
        self._undone: dict[str, list[Item]] = defaultdict(list)  # by validator, latest last
        self._sync()
        self._read_undone()

    def turn(self, validator: str) -> Turn:
        self._sync()
        who = validator.casefold()
        item = None if who in self.annotations.excluded else self._choose_next(who)
        if item:
            self._on_screen[who] = (item, time.monotonic())
            self._items[item.blind_id] = item
        judged = self._judged[who]
        answered = len(judged) + len(self._checked[who])
        remaining = len(self._wanted) - len(self._wanted.keys() & judged.keys())
        remaining += sum(
            i.repeat is None and i.image not in self._wanted for i in self._undone[who]
        )
        total = answered + remaining
        if self.questions.examples.checks:
            # The total does not move when a check is answered, or that would give checks away.
            total = round((len(judged) + remaining) * CHECK_EVERY / (CHECK_EVERY - 1))
        left = max(total - answered, 1) if item else 0
        return Turn(item, self._find_previous(who), answered, left)

    def answer(
        self,
        validator: str,
        blind_id: str,
        answer: int,
        seconds: float | None,
        options: Sequence[int] | None = None,
    ) -> bool:
        """Record an answer on the image that it names. False if it has another one already.

        The same answer twice is stored once, so a client may repeat a request that got no reply.
        `options` is the short list that the validator saw, if any.
        """
        self._check_answer(answer, options)
        who = validator.casefold()
        with self.annotations.writing():
            self._sync()
            item = self._find_item(who, blind_id)
            earlier = self.annotations.get_vote(item, who, self.origin)
            if earlier:
                return earlier.answer == answer
            given = len(self.annotations.get_counted_votes(item.image, self.origin))
            settles_dispute = item.repeat is None and given >= self.annotations.validators
            vote = Vote(
                *item,
                validator,
                self.origin,
                answer,
                round=2 if settles_dispute else 1,
                seconds=seconds,
                served=self._served,
                options=tuple(options) if options else None,
                other_label=self.annotations.other_labels.get(answer),
            )
            self.annotations.record([vote])
        return True

    def undo(self, validator: str, blind_id: str) -> bool:
        """Take back the validator's last answer, if that is the one named, and show its image.

        Repeating an undo whose reply was lost changes nothing, and succeeds again.
        """
        who = validator.casefold()
        with self.annotations.writing():
            self._sync()
            if self._undone[who] and self._undone[who][-1].blind_id == blind_id:
                return True
            item = self._find_previous(who)
            if item is None or item.blind_id != blind_id:
                return False
            self.annotations.record([Vote(*item, validator, self.origin, None)])
        # The answer stays if no run has the image.
        if not self.annotations.get_vote(item, who, self.origin):
            self._undone[who].append(item)
        self._on_screen[who] = (item, time.monotonic())
        return True

    def leave(self, validator: str) -> None:
        """Free the image on the screen of someone who signs out."""
        self._on_screen.pop(validator.casefold(), None)

    def _check_answer(self, answer: int, options: Sequence[int] | None) -> None:
        known = {*range(len(self.annotations.names)), *self.annotations.other_labels}
        is_listed = not options or (self.questions.has_short_lists and known >= set(options))
        if not is_listed or answer not in (NONE, UNSURE, *(options or known)):
            raise InputError("That is no answer to this question. Reload the page.")

    def _read_undone(self) -> None:
        """Find the answers that were undone before a restart and not given again."""
        for vote in sorted(self.annotations.iter_undos(), key=lambda vote: vote.at):
            if vote.origin == self.origin and self.annotations.list_holders(vote.item):
                self._undone[vote.who].append(vote.item)

    def _find_previous(self, who: str) -> Item | None:
        judged = self._judged[who]
        times = dict(self._checked[who])
        if judged:
            image = max(judged, key=judged.__getitem__)
            times[Item(image)] = judged[image]
        return max(times, key=times.__getitem__, default=None)

    def _choose_next(self, who: str) -> Item | None:
        if self._undone[who]:
            return self._undone[who][-1]
        now = time.monotonic()
        if who in self._on_screen:
            item, since = self._on_screen[who]
            is_wanted = now - since < _LEASE_SECONDS or item.image in self._wanted
            if is_wanted and not self.annotations.get_vote(item, who, self.origin):
                return item
            del self._on_screen[who]

        leased = Counter(
            item.image
            for other, (on_screen, since) in self._on_screen.items()
            if now - since < _LEASE_SECONDS
            for item in {on_screen, *self._undone[other]}
            if other not in self._voters.get(item, ())
        )
        judged = self._judged[who]
        groups = [set(self._wanted)] if self._served else self._groups
        for group in groups:
            free = [i for i in group if i not in judged and self._wanted[i] > leased[i]]
            if free:
                return self._find_due_check(who) or Item(self._choose_first(who, free))
        return None

    def _choose_first(self, who: str, images: list[str]) -> str:
        if self._served:
            return max(images, key=lambda image: (self._priorities.get(image, -math.inf), image))
        return min(images, key=lambda image: _hash32(who, image))

    def _find_due_check(self, who: str) -> Item | None:
        """Put one attention check at a random position in every ten images."""
        ten, place = divmod(len(self._judged[who]) + len(self._checked[who]), CHECK_EVERY)
        if not self.questions.examples.checks or place != _hash32(who, ten) % CHECK_EVERY:
            return None
        return next(item for item in self._list_checks(who) if item not in self._checked[who])

    def _list_checks(self, who: str) -> list[Item]:
        order = sorted(self.questions.examples.checks, key=lambda image: _hash32(who, image))
        repeats = len(self._checked[who]) // max(len(order), 1) + 1
        return [Item(image, repeat) for repeat in range(repeats) for image in order]

    def _find_item(self, who: str, blind_id: str) -> Item:
        """Return the item with this id, also if it was handed out before a restart."""
        if blind_id not in self._items and self._indexed_revision != self.annotations.revision:
            self._indexed_revision = self.annotations.revision
            items = map(Item, self.annotations.images_by_id.values())
            self._items |= {item.blind_id: item for item in items}
        if blind_id in self._items:
            return self._items[blind_id]
        for item in self._list_checks(who):
            if item.blind_id == blind_id:
                return item
        raise InputError("That image is not in this queue. Reload the page.")

    def _sync(self) -> None:
        """Update the queue with the candidates and votes that have changed."""
        annotations = self.annotations
        annotations.refresh()
        self.questions.update()
        count = 1 << max((len(annotations.asked) // _GROUP_SIZE).bit_length() - 1, 0)
        if count != len(self._groups):
            self._groups = [set() for _ in range(count)]
            for image in self._wanted:
                self._get_group(image).add(image)
        while annotations.changed:
            item = annotations.changed.pop()
            self._update_voters(item)
            if item.repeat is None:
                self._update_wanted(item.image)

    def _update_voters(self, item: Item) -> None:
        times = {vote.who: vote.at for vote in self.annotations.get_votes(item, self.origin)}
        for who in self._voters.pop(item, ()):
            if item.repeat is None:
                del self._judged[who][item.image]
            else:
                del self._checked[who][item]
        for who, at in times.items():
            if item in self._undone[who]:
                self._undone[who].remove(item)
            if item.repeat is None:
                self._judged[who][item.image] = at
            else:
                self._checked[who][item] = at
        if times:
            self._voters[item] = set(times)

    def _update_wanted(self, image: str) -> None:
        annotations = self.annotations
        wanted = annotations.count_wanted(image, self.origin)
        if wanted and image in annotations.asked:
            self._wanted[image] = wanted
            self._get_group(image).add(image)
        elif self._wanted.pop(image, None):
            self._get_group(image).discard(image)

    def _get_group(self, image: str) -> set[str]:
        # By the leading bits, so that doubling the number of groups keeps their order.
        return self._groups[_hash32(image) * len(self._groups) >> 32]
