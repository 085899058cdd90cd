"""The data of a page's gallery, which templates/gallery.js filters and shows."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gen_testing.images import data_uri
from gen_testing.reports.counts import CountedRun
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.pictures import SMALL_SIDE, encode_picture

MAX_BYTES = 16 * 10**6  # so that a page stays under 20 MB
ORIGINS = {  # in the order of the cards: real errors come first
    "field": "field photos, misread",
    "suspect": "field photos, suspects",
    "untouched": "labelled photos, misread untouched",
    "search": "found by the search",
    "cleared": "field photos, not confirmed as errors",
    "sample": "errors of the unbiased sample",
}


class Selection(NamedTuple):
    """The address of some filters, and how many images they show."""

    address: str
    images: int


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
    is_extra: bool = False  # an error that is no candidate
    origin: str = ""  # in a report, a key of ORIGINS


class Gallery:
    def __init__(self, filters: Mapping[str, str]) -> None:
        """`filters` holds the heading of each filter by its key, in the order of the page."""
        self._headings = filters
        self._options: dict[str, dict[str, tuple[Any, str]]] = defaultdict(dict)
        self._numbers: dict[object, int] = {}
        self.pictures: list[str] = []
        self.items: list[Item] = []
        self.size = 0  # in bytes
        self.is_sample = False  # whether images were left out for lack of room
        self._places: dict[str, set[int]] = defaultdict(set)  # by tag, in the order of adding
        self._ids: set[str] = set()

    @property
    def is_full(self) -> bool:
        return not self.has_room(0)

    def has_room(self, size: float) -> bool:
        return self.size + size < MAX_BYTES

    def add_picture(self, key: object, encode: Callable[[], str]) -> int:
        """Return the number of a picture. `encode` gives its data URI, if the key is new."""
        if key not in self._numbers:
            self._numbers[key] = len(self.pictures)
            self.pictures.append(encode())
            self.size += len(self.pictures[-1])
        return self._numbers[key]

    def tag(self, key: str, value: object, text: str | None = None, order: Any = 0) -> str:
        """Add an option to a filter, and return the tag of the items that it selects."""
        shown = _make_printable(str(value))
        self._options[key].setdefault(shown, (order, text or shown))
        return f"{key}={shown}"

    def add(self, item: Item) -> None:
        """Add a finished card."""
        if item.origin:
            order = list(ORIGINS).index(item.origin)
            item.tags.append(self.tag("origin", item.origin, ORIGINS[item.origin], order))
        for tag in item.tags:
            self._places[tag].add(len(self.items))
        self._ids.add(item.id)
        self.items.append(item)
        self.size += len(json.dumps(vars(item)))

    def has_card(self, name: str) -> bool:
        return name in self._ids

    def select(self, **filters: object) -> Selection:
        """Count the cards that a link with these filters opens. None stands for any value."""
        chosen = {key: _make_printable(str(v)) for key, v in filters.items() if v is not None}
        places = [self._places[f"{key}={value}"] for key, value in chosen.items()]
        count = len(set.intersection(*places)) if places else len(self.items)
        return Selection(f"#gallery?{urlencode(chosen)}", count)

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
        return {"pictures": self.pictures, "items": [_describe(item) for item in self.items]}


def _sort_key(name: str) -> str:
    """Sort names by the alphabet, and numbers by their value."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(9), name.casefold())


def _describe(item: Item) -> dict[str, Any]:
    return {key: _make_printable(value) for key, value in vars(item).items() if key != "origin"}


def _make_printable(value: Any) -> Any:
    """Write control characters as escapes, in a text or in lists of them."""
    if isinstance(value, list | tuple):
        return list(map(_make_printable, value))
    return printable_line(value) if isinstance(value, str) else value


class RunCards:
    """One run's share of the report's gallery, to which its sections can add.

    Attributes:
        errors: The cards of misread images that are no candidates, by origin and id.
        errors_by_image: The same by the key of their image.
        tags: Further tags for the cards of candidates, by id.
        linked: The ids of the candidates that the page shows elsewhere. A sample keeps them.
    """

    def __init__(self, gallery: Gallery, run: CountedRun, *, is_exact: bool) -> None:
        self.gallery = gallery
        self.is_exact = is_exact
        self.shape = run.domain.shape[:2]
        self.errors: dict[tuple[str, str], Item] = {}
        self.errors_by_image: dict[str, Item] = {}
        self.tags: dict[str, list[str]] = defaultdict(list)
        self.linked: set[str] = set()
        self._run = run
        self._run_tags = []
        if run.runs_in_report > 1:
            self._run_tags.append(gallery.tag("run", run.number, run.name, run.number))

    def add_error(
        self, name: str, image: str, label: int, answer: str, origin: str, caption: str
    ) -> Item:
        """Return the card of a misread image that is no candidate, and make it if it is new."""
        if (origin, name) not in self.errors:
            remark = "It was misread as it is, without any search. Nobody has judged it."
            self.errors[origin, name] = Item(
                id=name,
                title=(self._run.class_names[label], answer),
                shape=self.shape,
                pictures=[(self.add_picture(image), caption)],
                tags=self.tag_classes(label, answer),
                badge=("plain", caption),
                facts=[("Origin", remark)],
                is_extra=True,
                origin=origin,
            )
            self.errors_by_image[image] = self.errors[origin, name]
        return self.errors[origin, name]

    def tag_classes(self, label: int, answer: str) -> list[str]:
        name = self._run.class_names[label]
        return [
            *self._run_tags,
            self.gallery.tag("class", name, order=_sort_key(name)),
            self.gallery.tag("predicted", answer, order=_sort_key(answer)),
        ]

    def add_picture(self, image: str) -> int:
        def encode() -> str:
            if self.is_exact and max(self.shape) <= SMALL_SIDE:
                return data_uri(self._run.png(image))
            return encode_picture(self._run.pixels(image), is_exact=False)

        return self.gallery.add_picture(image, encode)
