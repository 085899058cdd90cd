"""The base class of what the public functions return."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from markupsafe import Markup

from gen_testing.images import Pixels
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.pictures import choose_display, encode_picture

Json = dict[str, Any]

MAX_PICTURES = 24
_TEXT = Markup('<pre style="white-space: pre-wrap">{}</pre>')
_GRID = Markup('<div style="display: flex; flex-wrap: wrap; gap: 8px">{}</div>')
_FIGURE = Markup(
    '<figure style="margin: 0; width: {side}px; font-size: 12px; overflow-wrap: anywhere">'
    '<img src="{uri}" width="{width}" alt="" style="image-rendering: pixelated">'
    "<figcaption>{caption}</figcaption></figure>"
)


class Picture(NamedTuple):
    pixels: Pixels
    caption: str
    side: int = 112  # the most that is shown of its width and its height


class Result(dict[str, Any]):
    """A dict in which `result.key` is `result["key"]`, and which prints as the terminal does.

    A subclass declares its keys as attributes, and overrides `_describe` and `_list_pictures`.
    """

    _lines: Iterable[str] = ()
    _pictures: Iterable[Picture] = ()

    def with_lines(self, lines: Iterable[str]) -> Self:
        """Keep lines to print that the keys do not lead to."""
        self._lines = list(lines)
        return self

    def with_pictures(self, pictures: Iterable[Picture]) -> Self:
        """Keep the first of some pictures that the keys do not lead to."""
        first = islice(pictures, MAX_PICTURES)
        self._pictures = [picture._replace(pixels=picture.pixels.copy()) for picture in first]
        return self

    def _describe(self) -> Iterable[str]:
        """Return the lines that the terminal shows."""
        return self._lines or [super().__repr__()]

    def _list_pictures(self) -> Iterable[Picture]:
        """Return what a notebook shows below those lines. Only the first few are taken."""
        return self._pictures

    def __repr__(self) -> str:
        return "\n".join(map(printable_line, self._describe()))

    def _repr_html_(self) -> str:
        try:
            pictures = list(islice(self._list_pictures(), MAX_PICTURES))
        except (OSError, ValueError):  # the files that hold them have been moved since
            pictures = []
        figures = Markup().join(map(_render_figure, pictures))
        return str(_TEXT.format(repr(self)) + _GRID.format(figures))

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt attribute

        def __getattr__(self, name: str) -> Any:
            try:
                return self[name]
            except KeyError:
                raise AttributeError(f"{type(self).__name__} has no {name!r}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def _render_figure(picture: Picture) -> Markup:
    return _FIGURE.format(
        side=picture.side,
        uri=encode_picture(picture.pixels, side=picture.side),
        width=choose_display(picture.pixels.shape, picture.side).width,
        caption=printable_line(picture.caption),
    )
