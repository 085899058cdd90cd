"""The data of a page's gallery, which templates/gallery.js filters and shows."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gen_testing.images import data_uri
from gen_testing.reports.counts import CountedRun
from gen_testing.utils.class_names import class_name
from gen_testing.utils.pictures import SMALL_SIDE, encode_picture

MAX_BYTES = 16 * 10**6  # so that a page stays under 20 MB
_ORIGINS = {
    "field": "from the field",
    "untouched": "labelled, untouched",
    "changed": "labelled, under conditions",
}


@dataclass
class Item:
    """One card. All of its strings are shown as text."""

    id: str
    title: tuple[str, str]  # the class, and what the image is read as
    shape: Sequence[int]  # height and width
    pictures: list[tuple[int, str]]  # from `Gallery.add_picture`, with captions; the image is last
    tags: list[str] = field(default_factory=list)  # from `Gallery.tag`
    badge: tuple[str, str] | None = None  # a CSS class and a text
    bars: list[tuple[str, float]] = field(default_factory=list)  # probabilities
    facts: list[tuple[str, str]] = field(default_factory=list)
    explanation: list[tuple[int, str]] = field(default_factory=list)  # more pictures
    subtitle: str = ""  # such as the conditions
    is_extra: bool = False  # no candidate: shown only under a filter that asks for it


class Gallery:
    def __init__(self, filters: Mapping[str, str]) -> None:
        """`filters` holds the heading of each filter by its key, in the order of the page."""
        self._headings = filters
        self._options: dict[str, dict[str, tuple[Any, str]]] = defaultdict(dict)
        self._numbers: dict[object, int] = {}
        self._pictures: list[str] = []
        self.items: list[Item] = []
        self.size = 0  # in bytes

    @property
    def is_full(self) -> bool:
        return not self.has_room(0)

    def has_room(self, size: float) -> bool:
        return self.size + size < MAX_BYTES

    def add_picture(self, key: object, encode: Callable[[], str]) -> int:
        """Return the number of a picture. `encode` gives its data URI, if the key is new."""
        if key not in self._numbers:
            self._numbers[key] = len(self._pictures)
            self._pictures.append(encode())
            self.size += len(self._pictures[-1])
        return self._numbers[key]

    def tag(self, key: str, value: object, text: str | None = None, order: Any = 0) -> str:
        """Add an option to a filter, and return the tag of the items that it selects."""
        self._options[key].setdefault(str(value), (order, text or str(value)))
        return f"{key}={value}"

    def add(self, item: Item) -> None:
        self.items.append(item)
        self.size += len(json.dumps(vars(item)))

    @property
    def filters(self) -> list[dict[str, Any]]:
        filters = []
        for key, heading in self._headings.items():
            ordered = sorted(self._options[key].items(), key=lambda pair: pair[1][0])
            options = [(value, text) for value, (_, text) in ordered]
            if options:
                filters.append({"key": key, "heading": heading, "options": options})
        return filters

    @property
    def data(self) -> dict[str, Any]:
        return {"pictures": self._pictures, "items": list(map(vars, self.items))}


class RunCards:
    """One run's share of the report's gallery, to which its sections can add.

    Attributes:
        errors: The cards of misread images that are no candidates, by the image's key.
        tags: Further tags for the cards of candidates, by id.
        linked: The ids of the candidates that the page shows elsewhere. A sample keeps them.
    """

    def __init__(self, gallery: Gallery, run: CountedRun, *, is_exact: bool) -> None:
        self.gallery = gallery
        self.is_exact = is_exact
        self.shape = run.domain.shape[:2]
        self.errors: dict[str, Item] = {}
        self.tags: dict[str, list[str]] = defaultdict(list)
        self.linked: set[str] = set()
        self._run = run
        self._run_tags = []
        if run.runs_in_report > 1:
            self._run_tags.append(gallery.tag("run", run.number, run.name, run.number))

    def add_error(self, image: str, label: int, predicted: int, caption: str) -> Item:
        """Return the card of a misread image that is no candidate, and make it if it is new."""
        if image not in self.errors:
            names = self._run.class_names
            origin = "No probe found it, so it is no candidate and nobody has judged it."
            self.errors[image] = Item(
                id=image,
                title=(names[label], class_name(predicted, names)),
                shape=self.shape,
                pictures=[(self.add_picture(image), caption)],
                tags=self.tag_classes(label, predicted),
                badge=("plain", caption),
                facts=[("Origin", origin)],
                is_extra=True,
            )
        return self.errors[image]

    def tag_classes(self, label: int, predicted: int) -> list[str]:
        names = self._run.class_names
        return [
            *self._run_tags,
            self.gallery.tag("class", names[label], order=label),
            self.gallery.tag("predicted", class_name(predicted, names), order=predicted),
        ]

    def tag_origin(self, origin: str) -> str:
        """Return the tag that tells the photos of a scan with field photos apart."""
        return self.gallery.tag("origin", origin, _ORIGINS[origin], list(_ORIGINS).index(origin))

    def add_picture(self, image: str) -> int:
        def encode() -> str:
            if self.is_exact and max(self.shape) <= SMALL_SIDE:
                return data_uri(self._run.png(image))
            return encode_picture(self._run.pixels(image), is_exact=False)

        return self.gallery.add_picture(image, encode)
