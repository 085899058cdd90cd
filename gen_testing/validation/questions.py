"""What a validator is offered beside each image. The panel and the pack both take it from here."""

import random
from collections import Counter, defaultdict
from collections.abc import Set
from typing import NamedTuple

from gen_testing.runs.votes import Item
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.short_list_groups import MAX_FULL_LIST, group_classes, group_neighbours
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.examples import SafeExamples

_LIST_LENGTH = 6


class Question(NamedTuple):
    options: tuple[int, ...] | None  # the short list; None for all classes, and then `other_labels`
    other_labels: dict[int, str]  # the names of the offered labels that are no class


class _ShortLists:
    """A list has the group of the intended class and the group of the prediction, shuffled.

    A list depends on those two groups, and never on which of their members are meant. So whoever
    has seen every list, but no image, cannot tell the intended class from the rest of its group.
    """

    def __init__(self, annotations: Annotations) -> None:
        self._searched = sorted(annotations.searched_classes)
        self._class_count = len(annotations.names)
        self._other_labels = annotations.other_labels
        self._groups = group_classes(self._class_count, annotations.searched_classes)
        self._groups |= group_neighbours(list(self._other_labels))
        self._needed: dict[str, set[int]] = defaultdict(set)  # by image
        self._predicted: Counter[tuple[int, ...]] = Counter()  # how often, for each group
        for image, label in annotations.checks.items():
            self._needed[image].add(label)
        for candidate in annotations.candidates:
            self._needed[candidate.image_key].add(candidate.label)
            predicted = annotations.get_predicted_answer(candidate)
            if predicted is not None:
                self._needed[candidate.image_key].add(predicted)
                self._predicted[self._groups[predicted]] += 1
        for agreement in annotations.agreements:
            if agreement.predicted != UNMAPPED:
                self._needed[agreement.image_key].add(agreement.predicted)

    def get_needed(self, item: Item) -> Set[int]:
        """Return the intended class and the prediction. Several runs may have several."""
        return self._needed[item.image]

    def choose(self, key: str, needed: Set[int]) -> tuple[int, ...]:
        """Return a list that holds `needed`. `key` seeds its order."""
        groups = {self._groups[label] for label in needed}
        chosen = {label for group in groups for label in group}
        if len(groups) == 1:
            chosen.update(self._draw_predicted_group(key, set(self._groups) - chosen))
        self._fill(chosen)
        options = sorted(chosen)
        random.Random(f"order {key}").shuffle(options)
        return tuple(options)

    def choose_other_labels(self, key: str, needed: Set[int]) -> list[int]:
        """Return a few of the model's labels outside the classes, with those in `needed`."""
        labels = self._other_labels.keys()
        chosen = {label for own in labels & needed for label in self._groups[own]}
        if not chosen:
            chosen.update(self._draw_predicted_group(key, labels))
        return [label for label in labels if label in chosen]

    def _draw_predicted_group(self, key: str, allowed: Set[int]) -> tuple[int, ...]:
        """Draw a group as often as it is predicted, so that a check looks like a candidate."""
        groups = sorted(group for group in self._predicted if group[0] in allowed)
        if not groups:
            return ()
        weights = [self._predicted[group] for group in groups]
        return random.Random(f"group {key}").choices(groups, weights)[0]

    def _fill(self, chosen: set[int]) -> None:
        """Add classes until the list is full. The same groups always get the same ones."""
        if len(chosen) < _LIST_LENGTH:
            pool = (
                self._searched if len(self._searched) >= _LIST_LENGTH else range(self._class_count)
            )
            spare = [label for label in pool if label not in chosen]
            chosen.update(
                random.Random(str(sorted(chosen))).sample(spare, _LIST_LENGTH - len(chosen))
            )


class Questions:
    """Follows the runs as they grow, whenever `update` is called."""

    def __init__(self, annotations: Annotations, *, full_list: bool = False) -> None:
        self._annotations = annotations
        self._full_list = full_list
        self._revision: int | None = None
        self._lists: _ShortLists | None = None
        self.has_short_lists = len(annotations.names) > MAX_FULL_LIST and not full_list
        self.examples = SafeExamples(annotations, has_short_lists=self.has_short_lists)
        self.update()

    def update(self) -> None:
        annotations = self._annotations
        if self._revision == annotations.revision:
            return
        answers = len(annotations.names) + len(annotations.other_labels)
        offers_all = self._full_list or answers <= MAX_FULL_LIST
        self._lists = None if offers_all else _ShortLists(annotations)
        self.examples.update()
        self._revision = annotations.revision

    def ask(self, item: Item) -> Question:
        """Return the question on a candidate, an agreement or an attention check."""
        needed = self._lists.get_needed(item) if self._lists else set()
        return self._build(item.blind_id, needed)

    def ask_practice(self, image: str) -> Question:
        return self._build(image, {self.examples.practice[image]})

    def _build(self, key: str, needed: Set[int]) -> Question:
        names = self._annotations.other_labels
        if self._lists is None:
            return Question(None, names)
        if self.has_short_lists:
            options = self._lists.choose(key, needed)
            return Question(options, {label: names[label] for label in options if label in names})
        labels = self._lists.choose_other_labels(key, needed)
        return Question(None, {label: names[label] for label in labels})
