"""Choose the examples, practice images and attention checks that give no candidate away."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from PIL import Image

from gen_testing.images import without_grey_axis
from gen_testing.runs.examples import ExampleRow, read_examples
from gen_testing.runs.run import Run
from gen_testing.runs.votes import FIRST_OTHER_LABEL, Item
from gen_testing.utils.pictures import encode_picture
from gen_testing.validation.annotations import Annotations

_PICTURE_SIDE = 128
_ROLES = ("example", "practice", "check")  # in the order in which they are taken as examples


class SafeExamples:
    """The runs' plain images, without those that are a candidate, its source, or a copy of that.

    The classes on one screen have equally many examples, or a lack would mark the classes that
    have candidates. Where a class has lost an example, a practice image or a check stands in,
    except for short lists.

    Attributes:
        by_class: The keys of each class's examples.
        practice: The class of each practice image, by its key.
        checks: The class of each attention check, by its key.
    """

    def __init__(self, annotations: Annotations, *, has_short_lists: bool) -> None:
        self._annotations = annotations
        self._has_short_lists = has_short_lists
        self._holders: dict[str, Run] = {}  # a run that holds each image
        self._fingerprints: dict[str, bytes] = {}
        self._copies: set[str] = set()  # the real images that are copies of a source
        self._compared_images: set[str] = set()
        self._compared_sources: set[str] = set()
        self._pictures: dict[str, str] = {}
        self.by_class: dict[int, list[str]] = {}
        self.practice: dict[str, int] = {}
        self.checks: dict[str, int] = {}

    def update(self) -> None:
        """Choose again, from what the runs hold now."""
        rows: dict[str, ExampleRow] = {}
        per_class = 1
        for run in self._annotations.runs:
            stored = read_examples(run.store) if run.has_true_examples else []
            for row in stored:
                if row.image not in rows or (self._has_short_lists and row.role != "example"):
                    rows[row.image] = row
                self._holders.setdefault(row.image, run)
            counts = Counter(row.label for row in stored if row.role == "example")
            per_class = max([per_class, *counts.values()])
        unsafe = self._find_unsafe(rows.values())
        safe = [row for row in rows.values() if row.image not in unsafe]

        self.by_class = self._choose_examples(safe, per_class)
        taken = {image for images in self.by_class.values() for image in images}
        rest = [row for row in safe if row.image not in taken]
        self.practice = {row.image: row.label for row in rest if row.role == "practice"}
        self.checks = {row.image: row.label for row in rest if row.role == "check"}

    def read_png(self, image: str) -> bytes:
        return self._holders[image].png(image)

    def list_pictures(self) -> list[tuple[int, str]]:
        """Return the class and a data URI of every example."""
        return [
            (label, self._encode(image))
            for label, images in self.by_class.items()
            for image in images
        ]

    def get_pictures(self, labels: Sequence[int]) -> list[str | None]:
        """Return a data URI for each class of a short list, or for none if one has no example.

        A model's label outside the classes never has one.
        """
        classes = {label for label in labels if label < FIRST_OTHER_LABEL}
        if not self.by_class.keys() >= classes:
            return [None] * len(labels)
        return [self._encode(self.by_class[n][0]) if n in classes else None for n in labels]

    def _choose_examples(self, safe: list[ExampleRow], per_class: int) -> dict[int, list[str]]:
        pools: dict[int, list[str]] = defaultdict(list)
        for row in sorted(safe, key=lambda row: _ROLES.index(row.role)):
            if row.role == "example" or not self._has_short_lists:  # or no check would be left
                pools[row.label].append(row.image)
        count = 1
        if not self._has_short_lists:
            available = [len(pools.get(label, ())) for label in self._annotations.searched_classes]
            count = min([per_class, *available])
        if not count:
            return {}
        return {label: pool[:count] for label, pool in sorted(pools.items()) if len(pool) >= count}

    def _find_unsafe(self, rows: Iterable[ExampleRow]) -> set[str]:
        """Return the keys of the candidates, of their sources, and of the copies among `rows`.

        A generated example has a seed of its own, so it is a copy only if its pixels are the same.
        """
        candidates = set()
        sources = set()
        for candidate in self._annotations.candidates:
            candidates.add(candidate.image_key)
            source = candidate.source_key or candidate.image_key  # not all have a source
            sources.add(source)
            self._holders.setdefault(source, candidate.run)
            original = candidate.original_key
            if original:
                sources.add(original)
                self._holders.setdefault(original, candidate.run)
        for agreement in self._annotations.sampled_agreements:  # each is its own source
            sources.add(agreement.image_key)
            (holder, *_) = self._annotations.list_holders(Item(agreement.image_key))
            self._holders.setdefault(agreement.image_key, holder)
        real = {row.image for row in rows if row.origin == "real"}
        # While a search goes on, only its new sources need comparing.
        unseen = sources - self._compared_sources if real == self._compared_images else sources
        if real and unseen:
            self._copies |= self._find_copies(sorted(real), sorted(unseen))
        self._compared_images = real
        self._compared_sources = sources
        return candidates | sources | self._copies

    def _find_copies(self, images: list[str], sources: list[str]) -> set[str]:
        """Return those of `images` that are in one unit with a source."""
        from gen_testing.data.duplicates import find_units, fingerprint  # imports torch

        keys = [*images, *sources]
        for key in set(keys) - self._fingerprints.keys():
            pixels = without_grey_axis(self._holders[key].pixels(key))
            self._fingerprints[key] = fingerprint(Image.fromarray(pixels))
        units = find_units([self._fingerprints[key] for key in keys]).tolist()
        of_sources = set(units[len(images) :])
        return {image for image, unit in zip(images, units, strict=False) if unit in of_sources}

    def _encode(self, image: str) -> str:
        if image not in self._pictures:
            pixels = self._holders[image].pixels(image)
            self._pictures[image] = encode_picture(pixels, side=_PICTURE_SIDE)
        return self._pictures[image]
