"""With many classes, the few that a validator chooses from for one image."""

import hashlib
from collections import defaultdict

from gen_testing.store.reader import Store
from gen_testing.store.validation_queries import read_safe_examples
from gen_testing.store.votes import Item
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.pictures import encode_picture
from gen_testing.validation.annotations import Annotations

MAX_FULL_LIST = 30  # classes
LENGTH = 6
_CONFUSED, _NEIGHBOURS = 2, 10
EXAMPLE_PIXELS = 128


class ShortLists:
    """A list has the seed's class, the prediction and plausible others, in an order by chance.

    The others are classes that the classifier confuses with those two elsewhere, and then
    neighbours in the list of classes, which in ImageNet and in sorted names are often related.
    """

    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations
        self._needed: dict[str, set[int]] = defaultdict(set)  # by image
        self._confused: dict[int, set[int]] = defaultdict(set)
        self._examples: dict[int, tuple[Store, str]] = {}
        self._pictures: dict[int, str] = {}

    def choose(self, item: Item) -> tuple[int, ...]:
        if item.image not in self._needed:
            self._read_runs()
        return self.fill(item.blind_id, self._needed[item.image])

    def fill(self, key: str, needed: set[int]) -> tuple[int, ...]:
        """Add other classes to those that are `needed`. `key` seeds the choice and the order."""

        def shuffled(labels: set[int], purpose: str) -> list[int]:
            return sorted(
                labels, key=lambda n: hashlib.sha256(f"{key} {purpose} {n}".encode()).digest()
            )

        if not self._needed:
            self._read_runs()
        known = set(
            self._examples if len(self._examples) >= LENGTH else range(len(self._annotations.names))
        )
        confused = {other for label in needed for other in self._confused[label]} & known
        chosen = needed | set(shuffled(confused - needed, "confused")[:_CONFUSED])
        nearest = sorted(known - chosen, key=lambda n: (min(abs(n - label) for label in needed), n))
        chosen |= set(shuffled(set(nearest[:_NEIGHBOURS]), "near")[: max(LENGTH - len(chosen), 0)])
        return tuple(shuffled(chosen, "order"))

    def get_pictures(self, labels: tuple[int, ...]) -> list[str | None]:
        """Return an example of each class, or none at all, lest a class without one stand out."""
        if not self._examples.keys() >= set(labels):
            return [None] * len(labels)
        for label in set(labels) - self._pictures.keys():
            store, image = self._examples[label]
            self._pictures[label] = encode_picture(store.pixels(image), side=EXAMPLE_PIXELS)
        return [self._pictures[label] for label in labels]

    def _read_runs(self) -> None:
        for image, label in self._annotations.checks.items():
            self._needed[image].add(label)
        for run in self._annotations.runs:
            for row in read_safe_examples(run.store):
                self._examples.setdefault(row.label, (run.store, row.image))
            for candidate in run.candidates:
                pair = {candidate.label, candidate.predicted} - {UNMAPPED}
                self._needed[candidate.image] |= pair
                for label in pair:
                    self._confused[label] |= pair
