"""The data of a page's gallery, which templates/gallery.js filters and shows."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_BYTES = 16 * 10**6  # so that a page stays under 20 MB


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
        return self.size >= MAX_BYTES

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
        return [
            {
                "key": key,
                "heading": heading,
                "options": [(value, text) for value, (_, text) in options],
            }
            for key, heading in self._headings.items()
            if (options := sorted(self._options[key].items(), key=lambda pair: pair[1][0]))
        ]

    @property
    def data(self) -> dict[str, Any]:
        return {"pictures": self._pictures, "items": list(map(vars, self.items))}
